"""What only the whole dataset shows of its classes: one that lost every object, and two that look like one."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.classes import DROPPED, UNKNOWN
from yoloprep.building.instances import JudgedLabels
from yoloprep.findings import Finding

_LEFT_OUT_BY_THEIR_FORMAT = pa.array(["box-crowd", "box-difficult"])  # their `before` is "class NAME"


class ClassesSeen(NamedTuple):
    stated: dict[str, str]  # by name, a label file that has the class
    kept: set[str]

    @classmethod
    def of(cls, labels: JudgedLabels, kept_classes: pa.Array) -> Self:
        names = labels.part.facts.names or []
        instances = labels.instances
        classes, firsts = np.unique(instances.classes, return_index=True)
        rows = {names[each]: row for each, row in zip(classes, instances.rows[firsts], strict=True) if each >= 0}

        by_sample = labels.part.column("labels.findings")
        found = by_sample.flatten()
        is_left_out = pc.is_in(found.field("code"), _LEFT_OUT_BY_THEIR_FORMAT)
        texts = found.field("before").filter(is_left_out).to_pylist()
        sources = labels.part.numbers("source")
        for text, row in zip(texts, by_sample.value_parent_indices().filter(is_left_out).to_pylist(), strict=True):
            name = text.removeprefix("class ")
            number = labels.class_map.sources[sources[row]].known_class(name)
            if number != DROPPED:
                rows.setdefault(name if number == UNKNOWN else names[number], row)

        paths = labels.part.paths("label_path")
        kept = {names[each] for each in pc.unique(kept_classes).to_pylist()}
        return cls({name: str(paths[row]) for name, row in rows.items()}, kept)


def class_findings(of_parts: Iterable[ClassesSeen]) -> list[Finding]:
    stated: dict[str, str] = {}
    kept: set[str] = set()
    for part in of_parts:
        stated = part.stated | stated
        kept |= part.kept
    findings = [Finding("class-emptied", f"class {name}", file=stated[name]) for name in sorted(stated.keys() - kept)]
    by_look: dict[str, str] = {}
    for name in sorted(kept):
        look = " ".join(unicodedata.normalize("NFKC", name).casefold().strip(" .\0").split())
        first = by_look.setdefault(look, name)
        if first != name and len(look) > 1:  # a and A may well be two
            findings.append(Finding("class-lookalike", f"{first!r} and {name!r}", file=stated[name]))
    return findings
