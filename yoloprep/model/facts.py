"""What holds for a whole dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from yoloprep.settings import NO_KEYPOINTS, KptShape, ValueRange

Task = Literal["detect", "segment", "pose", "obb"]
SourceId = int | str


@dataclass(frozen=True)
class Origin:
    """What was read, to be shown to the user."""

    formats: dict[str, int] = field(default_factory=dict)  # how many images each one labels
    splits_from: dict[str, list[str]] = field(default_factory=dict)  # the files or folders that gave each split
    names_from: str | None = None  # a file or an option; None if the labels alone gave the names


@dataclass(frozen=True)
class SourceClasses:
    """How one source's classes relate to the whole dataset's."""

    names: list[str] = field(default_factory=list)  # its own, by its own numbers
    renames: dict[str, str] = field(default_factory=dict)  # by --names
    has_final_numbers: bool = True  # a number beyond its own names is the dataset's
    adds_names: bool = False  # the names in its labels are yet to join the dataset's
    category_ids: dict[str, SourceId] = field(default_factory=dict)  # by its own names

    def target_in(self, remap: dict[str, str], number: int, name: str | None) -> str | None:
        """What --remap says of a class. A name comes before a number that is spelled the same."""
        if name in remap:
            return remap[name]
        return remap[str(number)] if str(number) in remap and str(number) not in self.names else None


@dataclass(frozen=True)
class DatasetFacts:
    """A source states some of them, and planning settles the rest from the labels. None is "not known"."""

    names: list[str] | None = None
    task: Task | None = None  # unless it is asked for, the richest that every object can serve
    kpt_shape: KptShape | None = None  # NO_KEYPOINTS if the user says that there are none
    flip_idx: list[int] | None = None  # which keypoint each one becomes in a mirror
    category_ids: dict[str, SourceId] = field(default_factory=dict)  # the source's own, by class name
    keypoint_names: list[str] | None = None  # in their order, where labels name their points
    has_track_ids: bool | None = None  # whether the extra column of YOLO rows is that, or a confidence
    channels: int | None = None
    value_range: ValueRange | None = None  # None if no deep image was seen
    is_mostly_outlined: bool = False  # a segmentation set, but for some plain boxes
    sources: list[SourceClasses] = field(default_factory=lambda: [SourceClasses()])
    origin: Origin = field(default_factory=Origin, compare=False)

    @property
    def keypoints(self) -> KptShape | None:
        """`kpt_shape`, if there are any."""
        return None if self.kpt_shape == NO_KEYPOINTS else self.kpt_shape


def is_permutation(flip_idx: Sequence[int], count: int) -> bool:
    return sorted(flip_idx) == list(range(count))


def are_stand_ins(names: list[str]) -> bool:
    """Whether these are the names that classes get when they have only numbers."""
    return all(name == f"class{number}" for number, name in enumerate(names))
