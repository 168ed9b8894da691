"""Counts that add up across parts, and the verdict on a whole build."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from yoloprep.building.objects import Objects
from yoloprep.findings import CAUSES, Finding, describe, rejects
from yoloprep.settings import Settings
from yoloprep.text import counted


@dataclass
class Tally:
    """Of one split."""

    listed: int = 0
    rejected: int = 0
    boxes: int = 0
    backgrounds: int = 0
    findings: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Finding] = field(default_factory=dict)
    stated_numbers: set[int] = field(default_factory=set)  # the lowest and highest class numbers in the labels

    @classmethod
    def of(cls, objects: Objects, kept: np.ndarray) -> Self:
        """`kept` says which objects count as boxes."""
        accepted = ~objects.rejected
        counts = np.bincount(objects.rows[kept], minlength=len(accepted))[accepted]
        tally = cls(len(accepted), len(accepted) - len(counts), int(counts.sum()), int((counts == 0).sum()))
        tally.findings, tally.examples = objects.ledger.summary()
        numbers = np.asarray(objects.fields.field("class_id").drop_null())
        tally.stated_numbers = {int(numbers.min()), int(numbers.max())} if len(numbers) else set()
        return tally

    def add(self, later: "Tally") -> None:
        self.listed += later.listed
        self.rejected += later.rejected
        self.boxes += later.boxes
        self.backgrounds += later.backgrounds
        self.findings += later.findings
        self.examples = later.examples | self.examples
        self.stated_numbers |= later.stated_numbers


def by_split(tallies: Iterable[tuple[str, Tally]]) -> dict[str, Tally]:
    totals: dict[str, Tally] = {}
    for split, tally in tallies:
        totals.setdefault(split, Tally()).add(tally)
    return totals


def failure(
    tallies: dict[str, Tally], general: list[Finding], names: list[str] | None, settings: Settings
) -> str | None:
    """Why this dataset must not become a cache, if it must not. `general` are findings about no one sample."""
    for split, tally in tallies.items():
        if tally.rejected > settings.rejection_limit(tally.listed):
            problem = f"{tally.rejected:,} of {counted(tally.listed, 'image')} in {split} are rejected."
            return f"{problem} {_commonest_cause(tally, names)}\nTo go on without them, raise --max-rejected."
        if not tally.boxes and split != "test":
            return f"The {split} split has no labels at all. {_why_no_labels(tally, names)}"
    if settings.strict:
        examples = [*general, *(example for tally in tallies.values() for example in tally.examples.values())]
        for example in examples:
            if CAUSES[example.code].severity != "note":
                return f"--strict allows no warning or error, and there is {_explain(example)}"
    return None


def _explain(example: Finding) -> str:
    cause = CAUSES[example.code]
    return f"{example.code} ({cause.meaning}), as in\n  {describe(example)}\n{cause.remedy}"


def _commonest_cause(tally: Tally, names: list[str] | None) -> str:
    code = max(filter(rejects, tally.findings), key=tally.findings.__getitem__)
    text, numbers = f"The commonest cause is {_explain(tally.examples[code])}", tally.stated_numbers
    if code != "class-unknown" or not (names and numbers):
        return text
    text += f"\nThe labels use classes {min(numbers)} to {max(numbers)}, and there are {counted(len(names), 'name')}."
    if min(numbers) >= 1 and max(numbers) == len(names):
        text += " They seem to be numbered from 1: pass --first-class 1."
    return text


def _why_no_labels(tally: Tally, names: list[str] | None) -> str:
    if tally.rejected and tally.rejected >= tally.findings["label-missing"]:
        return _commonest_cause(tally, names)
    if "label-missing" in tally.examples:
        return (
            f"No label file was found for {counted(tally.findings['label-missing'], 'image')}, such as\n"
            f"  {tally.examples['label-missing'].file}\n"
            "The label of images/a.jpg is labels/a.txt, or a.txt beside it. --labels names any other folder."
        )
    if tally.examples:
        return f"The commonest finding is {_explain(tally.examples[tally.findings.most_common(1)[0][0]])}"
    return "Every label is empty."
