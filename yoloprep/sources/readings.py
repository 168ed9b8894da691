"""The ways in which a folder can be read, and the choice among them."""

import re
from dataclasses import dataclass
from functools import cached_property

from yoloprep.errors import DataError
from yoloprep.formats import format_named
from yoloprep.sources.dataset import Dataset, Reference
from yoloprep.sources.search import Search
from yoloprep.storage import files

_ROBOFLOW_NAME = re.compile(r"(.*)\.rf\.[0-9a-f]+\.\w+")  # each export gives a picture another hash, and other bytes
Likeness = tuple[str, int | None]  # what the copies of an image share: its name and its size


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
        return sum(bool(each.label and not each.places_tried) for each in self.dataset.references())

    @cached_property
    def paths(self) -> set[str]:
        return {each.image for each in self.dataset.references() if not each.places_tried}

    @cached_property
    def likenesses(self) -> dict[Likeness, str]:
        return {self._likeness(each): each.image for each in self.dataset.references() if not each.places_tried}

    def _likeness(self, reference: Reference) -> Likeness:
        exported = _ROBOFLOW_NAME.fullmatch(reference.name)
        if exported:
            return exported[1], None
        stat = self.search.tree.stat(reference.image)
        return reference.name, stat and stat.size

    def __str__(self) -> str:
        return f"{self.place} ({', '.join(format_named(name).title for name in sorted(self.dataset.formats()))})"


def choose(readings: list[Reading]) -> list[Reading]:
    """The best, and those that add other images to it. Of equals, the earlier is better."""
    ranked = sorted(readings, key=_rank, reverse=True)
    chosen = ranked[:1]
    by_path = {path: each for each in chosen for path in each.paths} if len(ranked) > 1 else {}
    by_likeness: dict[Likeness, Reading] = {}  # filled only when it is needed, since that takes every file's size
    for reading in ranked[1:]:
        shared = reading.paths & by_path.keys()
        if shared:
            _refuse_two_labellings(by_path[min(shared)], reading)
            continue
        if (chosen[0].has_splits or chosen[0].is_listed) and not (reading.named_splits or reading.is_listed):
            continue  # it may hold the validation images again, under other names
        by_likeness = by_likeness or dict.fromkeys(chosen[0].likenesses, chosen[0])
        original = _original_of(reading, by_likeness)
        if original is None:
            chosen.append(reading)
            by_path |= dict.fromkeys(reading.paths, reading)
            by_likeness |= dict.fromkeys(reading.likenesses, reading)
        elif original.has_splits and reading.has_splits:
            raise _question(original, reading, "hold copies of the same images, and each has its own splits")
    return chosen


def _rank(reading: Reading) -> tuple[bool, bool, bool, int]:
    lists_train = reading.is_listed and "train" in reading.named_splits
    return reading.has_splits or lists_train, lists_train, reading.has_splits, reading.labelled


def _original_of(reading: Reading, by_likeness: dict[Likeness, Reading]) -> Reading | None:
    """The reading that most of this one's images are copies from."""
    shared = [likeness for likeness in reading.likenesses if likeness in by_likeness]
    if 2 * len(shared) <= len(reading.likenesses):
        return None
    likeness = shared[0]
    original = by_likeness[likeness]
    _, size = likeness
    # Two cameras' uncompressed frames have equal names and sizes too.
    paths = reading.likenesses[likeness], original.likenesses[likeness]
    pieces = {files.read_range(path, size // 2, 2**16) for path in paths} if size else set()
    return original if len(pieces) <= 1 else None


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
