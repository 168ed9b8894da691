"""What every source reader gives: references to images and their labels, by split."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from yoloprep.findings import Finding
from yoloprep.formats import format_named
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.image_names import frame_path


class InClip(NamedTuple):
    """How to find a frame in its video."""

    identity: int  # of the video's content
    time: int | None  # None if its frames must be counted from the start
    run: int  # the frames of one run are decoded together
    height: int
    width: int


class Reference(NamedTuple):
    image: str
    label: str | None = None
    label_format: str | None = None  # None if the label is not to be parsed
    label_data: bytes | None = None  # the image's share of `label`, if that labels many images
    guessed_from: str | None = None  # the path as written, if the image was found somewhere else
    places_tried: str | None = None  # if it was found nowhere
    # With `image`, the sample's key: see model/samples.py.
    frame: int | None = None
    crop: tuple[int, int, int, int] | None = None
    group: str | None = None
    source: int = 0  # which of the build's sources it is from
    in_clip: InClip | None = None

    @property
    def path(self) -> str:
        """The sample's: its image's, or a name for its frame."""
        return self.image if self.frame is None else frame_path(self.image, self.frame)

    @property
    def folder(self) -> str:
        return self.image.rpartition("/")[0] or "/"

    @property
    def name(self) -> str:
        return self.image.rpartition("/")[2]


@dataclass
class Dataset:
    splits: dict[str, list[Reference]]
    facts: DatasetFacts = field(default_factory=DatasetFacts)
    findings: list[Finding] = field(default_factory=list)
    splits_from: dict[str, list[str]] = field(default_factory=dict)  # the files or folders that gave each split
    names_from: str | None = None

    @property
    def names(self) -> list[str] | None:
        return self.facts.names

    def state(self, **facts: Any) -> None:
        self.facts = replace(self.facts, **facts)

    def add(self, split: str, references: list[Reference], given_by: str) -> None:
        self.splits.setdefault(split, []).extend(references)
        if given_by not in self.splits_from.setdefault(split, [])[-1:]:
            self.splits_from[split].append(given_by)

    def references(self) -> Iterator[Reference]:
        return (reference for part in self.splits.values() for reference in part)

    def formats(self) -> set[str]:
        return {reference.label_format for reference in self.references() if reference.label_format}

    def goes_by_number(self) -> bool:
        """Whether any labels state classes as numbers. Most formats state names."""
        return any(format_named(name).by_number for name in self.formats())

    def hold_out_val(self) -> None:
        """For a train that came from a `trainval`."""
        held_out = {reference.image for reference in self.splits.get("val", [])}
        self.splits["train"] = [each for each in self.splits["train"] if each.image not in held_out]
