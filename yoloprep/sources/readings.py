"""The ways in which a folder can be read, and the choice among them."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from yoloprep.errors import DataError
from yoloprep.formats import format_named
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.path_columns import are_among
from yoloprep.sources.references import Reference, References
from yoloprep.sources.search import Search
from yoloprep.storage import files, pathnames

_ROBOFLOW_NAME = re.compile(r"(.*)\.rf\.[0-9a-f]+\.\w+")  # each export gives a picture another hash, and other bytes


@dataclass
class Reading:
    place: str  # a file or a folder that stands for it in a message
    dataset: Dataset
    search: Search  # with what was found in reading it
    named_splits: set[str]  # as opposed to a train that is only the default
    is_listed: bool = False  # somebody wrote down which images to use
    is_one_file_for_many: bool = False

    @property
    def has_splits(self) -> bool:
        return "train" in self.named_splits and len(self.named_splits) > 1

    @cached_property
    def labelled(self) -> int:
        return sum(int((part.has("label") & ~part.has("places_tried")).sum()) for part in self.dataset.splits.values())

    @cached_property
    def found(self) -> References:
        references = self.dataset.references()
        return references.where(~references.has("places_tried"))

    @cached_property
    def names_by_folder(self) -> dict[str, pa.Array]:
        return self.found.images.names_by_folder()

    @cached_property
    def likenesses(self) -> np.ndarray:
        """For each image that was found, a digest of what its copies share."""
        return np.fromiter((hash(self.name_and_size(each)) for each in self.found), np.int64, len(self.found))

    def name_and_size(self, reference: Reference) -> tuple[str, int | None]:
        name = pathnames.basename(reference.image)
        exported = _ROBOFLOW_NAME.fullmatch(name)
        if exported:
            return exported[1], None
        stat = self.search.tree.stat(reference.image)
        return name, stat and stat.size

    def __str__(self) -> str:
        return f"{self.place} ({', '.join(format_named(name).title for name in sorted(self.dataset.formats()))})"


def choose(readings: list[Reading]) -> list[Reading]:
    """The best, and those that add other images to it. Of equals, the earlier is better."""
    ranked = sorted(readings, key=_rank, reverse=True)
    chosen = _Chosen(ranked[0])
    for reading in ranked[1:]:
        if better := chosen.with_the_same_images(reading):
            _refuse_two_labellings(better, reading)
            continue
        if (ranked[0].has_splits or ranked[0].is_listed) and not (reading.named_splits or reading.is_listed):
            continue  # it may hold the validation images again, under other names
        original = chosen.original_of(reading)
        if original is None:
            chosen.add(reading)
        elif original.has_splits and reading.has_splits:
            raise _question(original, reading, "hold copies of the same images, and each has its own splits")
    return chosen.readings


class _Chosen:
    def __init__(self, best: Reading) -> None:
        self.readings: list[Reading] = []
        self._by_folder: dict[str, list[Reading]] = {}
        self._by_likeness: dict[int, Reading] = {}  # filled only when it is needed, since that takes every file's size
        self._likenesses_of = 0  # this many readings
        self.add(best)

    def add(self, reading: Reading) -> None:
        self.readings.append(reading)
        for folder in reading.dataset.image_folders():
            self._by_folder.setdefault(folder, []).append(reading)

    def with_the_same_images(self, reading: Reading) -> Reading | None:
        for folder, names in sorted(reading.names_by_folder.items()):
            for other in self._by_folder.get(folder, []):
                if folder in other.names_by_folder and are_among(names, other.names_by_folder[folder]).any():
                    return other
        return None

    def original_of(self, reading: Reading) -> Reading | None:
        """The reading that most of this one's images are copies from."""
        for each in self.readings[self._likenesses_of :]:
            self._by_likeness |= dict.fromkeys(each.likenesses.tolist(), each)
        self._likenesses_of = len(self.readings)
        distinct = dict.fromkeys(reading.likenesses.tolist())
        shared = [likeness for likeness in distinct if likeness in self._by_likeness]
        if 2 * len(shared) <= len(distinct):
            return None
        original = self._by_likeness[shared[0]]
        # Two cameras' uncompressed frames have equal names and sizes too.
        pair = [each.found[np.flatnonzero(each.likenesses == shared[0])[-1]] for each in (reading, original)]
        _, size = reading.name_and_size(pair[0])
        pieces = {files.read_range(each.image, size // 2, 2**16) for each in pair} if size else set()
        return original if len(pieces) <= 1 else None


def _rank(reading: Reading) -> tuple[bool, bool, bool, int]:
    lists_train = reading.is_listed and "train" in reading.named_splits
    return reading.has_splits or lists_train, lists_train, reading.has_splits, reading.labelled


def _refuse_two_labellings(better: Reading, other: Reading) -> None:
    """A set in two formats is one set. Two files of one format are two versions of it."""
    are_alike = better.dataset.formats() == other.dataset.formats() and _rank(better)[:3] == _rank(other)[:3]
    if are_alike and better.is_one_file_for_many and other.is_one_file_for_many:
        raise _question(better, other, "label the same images")


def _question(first: Reading, second: Reading, problem: str) -> DataError:
    differ = first.dataset.formats() != second.dataset.formats()
    options = " or ".join(min(each.dataset.formats()) for each in (first, second))
    remedy = f"Choose with --label-format {options}, or give" if differ else "Give"
    return DataError(f"Both {first} and {second} {problem}. {remedy} one as the source.")
