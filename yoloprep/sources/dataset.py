"""What every source reader gives: references to images and their labels, by split."""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from yoloprep.findings import Finding
from yoloprep.formats import format_named
from yoloprep.model.facts import DatasetFacts
from yoloprep.settings import SPLITS

_SPLIT_WORD = re.compile(r"(?:(train(?:ing|val)?)|(val(?:id|idation)?)|(test(?:ing)?))(?:[-_ ]?set)?\d*", re.IGNORECASE)


class Reference(NamedTuple):
    image: str
    label: str | None = None
    label_format: str = "yolo"
    label_data: bytes | None = None  # the image's share of `label`, if that labels many images
    guessed_from: str | None = None  # the path as written, if the image was found somewhere else
    places_tried: str | None = None  # if it was found nowhere
    # With `image`, the sample's key: see model/samples.py.
    frame: int | None = None
    crop: tuple[int, int, int, int] | None = None
    group: str | None = None


@dataclass
class Dataset:
    splits: dict[str, list[Reference]]
    facts: DatasetFacts = field(default_factory=DatasetFacts)
    findings: list[Finding] = field(default_factory=list)

    @property
    def names(self) -> list[str] | None:
        return self.facts.names

    def state(self, **facts: Any) -> None:
        self.facts = replace(self.facts, **facts)

    def goes_by_number(self) -> bool:
        """Whether the labels state classes as numbers. VOC and COCO state names."""
        return any(format_named(part[0].label_format).by_number for part in self.splits.values() if part)


def split_named(word: str) -> str | None:
    """The split that a key or folder name, such as `valid` or `train2017`, stands for."""
    found = _SPLIT_WORD.fullmatch(word)
    return SPLITS[found.lastindex - 1] if found and found.lastindex else None


def split_of_folder(folder: str, root: str) -> str | None:
    return next(filter(None, map(split_named, os.path.relpath(folder, root).split(os.sep))), None)


def split_of_file(path: str, root: str) -> str | None:
    """From a word of its name, as in `instances_val2017.json`, or else from its folders."""
    folder, name = os.path.split(path)
    return next(filter(None, map(split_named, re.split(r"[\W_]", name))), None) or split_of_folder(folder, root)
