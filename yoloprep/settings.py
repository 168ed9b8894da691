"""What a build can be told. Each field is a keyword of `yoloprep.build` and an option of the command line."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from yoloprep.errors import UsageError, require_whole
from yoloprep.storage.files import absolute

PathLike = str | os.PathLike[str]
Sources = PathLike | Sequence[PathLike] | None
MIN_IMG_SIZE, MAX_IMG_SIZE = 16, 8192
MAX_CLASSES = 100_000  # a stray number must not conjure up millions of classes
DROP = "drop"
LOCAL_RUNNER, *_ = OWN_RUNNERS = "DirectRunner", "DaskRunner", "DataflowRunner"


def option(default: Any, group: str, description: str, **argparse_keywords: Any) -> Any:
    return field(default=default, metadata={"group": group, "help": description, **argparse_keywords})


@dataclass(frozen=True)
class Settings:
    train: Sources = option(None, "source", "the training images; may be repeated", metavar="SOURCE", action="append")
    val: Sources = option(None, "source", "the validation images", metavar="SOURCE", action="append")
    test: Sources = option(None, "source", "the test images", metavar="SOURCE", action="append")
    images: PathLike | None = option(
        None, "source", "the folder of a COCO JSON's images", metavar="FOLDER", action="once"
    )
    labels: PathLike | None = option(None, "source", "the folder of the label files", metavar="FOLDER", action="once")
    label_format: str | None = option(
        None, "source", "which to read, if there are several", choices=("yolo", "voc", "coco")
    )

    img_size: int = option(640, "cache", "the long side of stored images", type=int, metavar="PX")
    resize: str = option(
        "linear", "cache", "area is anti-aliased; linear matches inference", choices=("linear", "area")
    )
    pixels: str = option(
        "npy", "cache", "npy is the fastest to train on, and jpeg a sixth of the size", choices=("npy", "jpeg")
    )
    jpeg_quality: int = option(
        90, "cache", "for the images that --pixels jpeg has to encode", type=int, metavar="1..100"
    )
    batch_size: int = option(16, "cache", "the batch size of the stored rect shapes", type=int, metavar="N")
    stride: int = option(32, "cache", "rect shapes are multiples of this", type=int, metavar="PX")

    max_megapixels: float = option(500.0, "images", "reject larger images", type=float, metavar="MP")
    bit_depth: int | None = option(None, "images", "the bits in use in all 16-bit images", type=int, metavar="8..16")

    names: PathLike | Sequence[str] | Mapping[int, str] | None = option(
        None, "labels", "class names: cat,dog or a file", metavar="NAMES", action="once"
    )
    label_units: str = option("normalized", "labels", "the units of YOLO text", choices=("normalized", "pixels"))
    kpt_shape: str | Sequence[int] | None = option(None, "labels", "keypoints in a row: 17,3 or none", metavar="N,DIMS")
    first_class: int = option(0, "labels", "the number of the first class in the labels", type=int, metavar="N")
    remap: str | Mapping[Any, Any] | None = option(
        None, "labels", "such as 3=1,van=car,dog=drop", metavar="OLD=NEW", action="joined"
    )

    strict: bool = option(False, "verdict", "fail on any warning or error", action="store_true")
    max_rejected: str | float | None = option(
        None, "verdict", "fail past this many in a split: 20 or 2%% (default: past both 5 and 10%%)", metavar="N"
    )

    def __post_init__(self) -> None:
        require_whole("img_size", self.img_size, MIN_IMG_SIZE, MAX_IMG_SIZE)
        require_whole("batch_size", self.batch_size, 1)
        require_whole("jpeg_quality", self.jpeg_quality, 1, 100)
        require_whole("stride", self.stride, 1, MAX_IMG_SIZE)
        require_whole("first_class", self.first_class, 0, 2**31)
        if self.bit_depth is not None:
            require_whole("bit_depth", self.bit_depth, 8, 16)
        if not (isinstance(self.max_megapixels, int | float) and self.max_megapixels > 0):
            raise UsageError(f"max_megapixels must be a positive number, not {self.max_megapixels!r}.")
        for setting in fields(self):
            value, choices = getattr(self, setting.name), setting.metadata.get("choices")
            if choices and value not in (*choices, setting.default):
                raise UsageError(f"{setting.name} must be {' or '.join(choices)}, not {value!r}.")
        self.class_map(), self.rejection_limit(0), parse_kpt_shape(self.kpt_shape)

    def anchored(self) -> "Settings":
        """With absolute paths, which mean the same to every worker. `names` is then such a path, or a list."""
        changes: dict[str, Any] = {
            split: list(map(absolute, self.sources_of(split))) for split in ("train", "val", "test")
        }
        changes["images"] = self.images and absolute(self.images)
        changes["labels"] = self.labels and absolute(self.labels)
        if isinstance(self.names, str | os.PathLike):
            text = os.fspath(self.names)
            is_file = text.lower().endswith((".txt", ".names", ".yaml", ".yml", ".labels")) or os.path.isfile(text)
            changes["names"] = absolute(text) if is_file else [name.strip() for name in text.strip(", ").split(",")]
        elif isinstance(self.names, Mapping):
            changes["names"] = [self.names.get(number, f"class{number}") for number in range(max(self.names) + 1)]
        return replace(self, **changes)

    def sources_of(self, split: str) -> list[str]:
        given = getattr(self, split) or []
        return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]

    def class_map(self) -> dict[str, str]:
        """`remap` with both sides as text."""
        if isinstance(self.remap, Mapping):
            return {str(old): DROP if new is None else str(new) for old, new in self.remap.items()}
        pairs = [[side.strip() for side in pair.split("=")] for pair in self.remap.split(",")] if self.remap else []
        if any(len(pair) != 2 or not all(pair) for pair in pairs):
            raise UsageError(f"remap must look like 3=1,van=car,dog={DROP}, not {self.remap!r}.")
        mapped = dict(pairs)
        for old, new in pairs:
            if mapped[old] != new:
                raise UsageError(f"remap maps {old} to both {new} and {mapped[old]}. Keep one.")
        return mapped

    def rejection_limit(self, listed: int) -> float:
        """How many of a split's images may be rejected."""
        if self.max_rejected is None:
            return max(5, 0.1 * listed)
        return count_or_share("max_rejected", self.max_rejected, listed)


def count_or_share(name: str, amount: str | float, total: int) -> float:
    """As a count. 1 is one image, and 1.0 is all of them."""
    found = re.fullmatch(r"(\d*\.?\d+)\s*(%?)", str(amount).strip())
    if not found:
        raise UsageError(f"{name} must be a count (20) or a share (2% or 0.02), not {amount!r}.")
    number = float(found[1])
    return number * total / 100 if found[2] else number * total if "." in found[1] and number <= 1 else number


def parse_kpt_shape(value: object) -> tuple[int, int] | None:
    """(0, 0) says that there are no keypoints, and None says nothing."""
    if value is None:
        return None
    if str(value).lower() == "none":
        return 0, 0
    numbers = [int(number) for number in re.findall(r"-?\d{1,9}", str(value))]
    if len(numbers) != 2 or numbers[0] < 1 or numbers[1] not in (2, 3):
        raise UsageError(f"kpt_shape must be a count of keypoints and 2 or 3, such as 17,3, not {value!r}.")
    return numbers[0], numbers[1]
