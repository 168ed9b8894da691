"""What a build can be told. Each field is a keyword of `yoloprep.build` and an option of the command line."""

import math
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.util import find_spec
from typing import Any

from yoloprep.errors import UsageError, require_whole
from yoloprep.storage import local
from yoloprep.storage.pathnames import absolute

PathLike = str | os.PathLike[str]
Sources = PathLike | Sequence[PathLike] | None
Names = PathLike | Sequence[str] | Mapping[int, str] | None
ValueRange = tuple[float, float]  # the deep values that become 0 and 255
KptShape = tuple[int, int]  # the number of keypoints, and the values of each

SPLITS = ("train", "val", "test")
TASKS = ("detect", "segment", "pose", "obb")
MIN_IMG_SIZE = 16
MAX_IMG_SIZE = 8192
MAX_CLASSES = 100_000  # a stray number must not conjure up millions of classes
MAX_KEYPOINTS = 100_000
MAX_CHANNELS = 64
MAX_OVERLAP = 0.9  # of a tile
NO_KEYPOINTS = (0, 0)
DROP = "drop"
EXTRA_DECODERS = {"HEIC": "pillow_heif", "DNG": "rawpy"}  # the modules of the [formats] extra
_NAMES_FILE_SUFFIXES = (".txt", ".names", ".yaml", ".yml", ".labels")


def option(default: Any, group: str, description: str, **argparse_keywords: Any) -> Any:
    return field(default=default, metadata={"group": group, "help": description, **argparse_keywords})


@dataclass(frozen=True)
class Settings:
    train: Sources = option(None, "source", "the training images; may be repeated", metavar="SOURCE", action="append")
    val: Sources = option(None, "source", "the validation images", metavar="SOURCE", action="append")
    test: Sources = option(None, "source", "the test images", metavar="SOURCE", action="append")
    images: PathLike | None = option(
        None, "source", "the folder of an annotation file's images", metavar="FOLDER", action="once"
    )
    labels: PathLike | None = option(None, "source", "the folder of the label files", metavar="FOLDER", action="once")
    label_format: str | None = option(None, "source", "which labels to read, if there are several kinds")

    img_size: int = option(640, "cache", "the long side of stored images", type=int, metavar="PX")
    resize: str = option(
        "linear",
        "cache",
        "linear matches inference; area is anti-aliased; stretch stores squares, for RT-DETR",
        choices=("linear", "area", "stretch"),
    )
    pixels: str = option(
        "npy", "cache", "npy is the fastest to train on, and jpeg a fifth of the size", choices=("npy", "jpeg")
    )
    jpeg_quality: int = option(
        90, "cache", "for the images that --pixels jpeg has to encode", type=int, metavar="1..100"
    )
    batch_size: int = option(16, "cache", "the batch size of the stored rect shapes", type=int, metavar="N")
    stride: int = option(32, "cache", "rect shapes are multiples of this", type=int, metavar="PX")

    max_megapixels: float = option(500.0, "images", "reject larger images", type=float, metavar="MP")
    bit_depth: int | None = option(None, "images", "the bits in use in all 16-bit images", type=int, metavar="8..16")
    value_range: str | Sequence[float] | None = option(
        None, "images", "the 16-bit or float values that become 0 and 255 (default: from the data)", metavar="LOW,HIGH"
    )
    channels: int | None = option(None, "images", "1 for grey, or a count of bands (default: 3)", type=int, metavar="N")

    tile: int | None = option(None, "tiles and video", "cut each image into tiles of this side", type=int, metavar="PX")
    tile_overlap: float = option(0.2, "tiles and video", "a share of the side, or pixels", type=float, metavar="N")
    empty_tiles: float = option(1.0, "tiles and video", "the share that train keeps", type=float, metavar="SHARE")
    tile_seed: int = option(0, "tiles and video", "for drawing the empty tiles", type=int, metavar="N")
    every: int = option(1, "tiles and video", "take every Nth frame of a video", type=int, metavar="N")
    first_frame: int | None = option(
        None, "tiles and video", "the number that labels give a video's first frame", type=int, choices=(0, 1)
    )

    task: str | None = option(None, "labels", "what to verify the labels for (default: what they show)", choices=TASKS)
    names: Names = option(None, "labels", "class names: cat,dog or a file", metavar="NAMES", action="once")
    label_units: str = option("normalized", "labels", "the units of YOLO text", choices=("normalized", "pixels"))
    labels_drawn_on: str | None = option(
        None, "labels", "how the labelling tool showed photos that EXIF turns", choices=("upright", "stored")
    )
    kpt_shape: str | Sequence[int] | None = option(None, "labels", "keypoints in a row: 17,3 or none", metavar="N,DIMS")
    first_class: int = option(0, "labels", "the number of the first class in the labels", type=int, metavar="N")
    remap: str | Mapping[Any, Any] | None = option(
        None, "labels", "rename, merge or drop classes, as in 3=1,van=car,dog=drop", metavar="OLD=NEW", action="joined"
    )

    strict: bool = option(False, "verdict", "fail on any warning or error", action="switch")
    max_rejected: str | float | None = option(
        None, "verdict", "fail past this many in a split: 20 or 2%% (default: past both 5 and 10%%)", metavar="N"
    )

    def __post_init__(self) -> None:
        require_whole("img_size", self.img_size, MIN_IMG_SIZE, MAX_IMG_SIZE)
        require_whole("batch_size", self.batch_size, 1)
        require_whole("jpeg_quality", self.jpeg_quality, 1, 100)
        require_whole("stride", self.stride, 1, MAX_IMG_SIZE)
        require_whole("first_class", self.first_class, 0, 2**31)
        require_whole("every", self.every, 1)
        require_whole("tile_seed", self.tile_seed, 0)
        self._check_pixels()
        self._check_tiles()
        if not (isinstance(self.max_megapixels, int | float) and self.max_megapixels > 0):
            raise UsageError(f"max_megapixels must be a positive number, not {self.max_megapixels!r}.")
        for setting in fields(self):
            value = getattr(self, setting.name)
            choices = setting.metadata.get("choices")
            if choices and value not in (*choices, setting.default):
                raise UsageError(f"{setting.name} must be {' or '.join(map(str, choices))}, not {value!r}.")
        # These refuse text that they cannot read.
        self.class_map()
        self.rejection_limit(0)
        parse_kpt_shape(self.kpt_shape)

    def _check_pixels(self) -> None:
        if self.bit_depth is not None:
            require_whole("bit_depth", self.bit_depth, 8, 16)
        if self.channels is not None:
            require_whole("channels", self.channels, 1, MAX_CHANNELS)
        if parse_value_range(self.value_range) and self.bit_depth:
            raise UsageError("Give bit_depth or value_range, not both.")
        if self.pixels == "jpeg" and self.channels not in (None, 1, 3):
            raise UsageError(f"A JPEG has 1 channel or 3, and these images have {self.channels}. Use --pixels npy.")

    def _check_tiles(self) -> None:
        if not (isinstance(self.empty_tiles, int | float) and 0 <= self.empty_tiles <= 1):
            raise UsageError(f"empty_tiles must be a share from 0 to 1, not {self.empty_tiles!r}.")
        if self.tile is None:
            return
        require_whole("tile", self.tile, MIN_IMG_SIZE, MAX_IMG_SIZE)
        is_a_number = isinstance(self.tile_overlap, int | float) and 0 <= self.tile_overlap <= MAX_IMG_SIZE
        if not (is_a_number and self.overlap_px() <= MAX_OVERLAP * self.tile):
            raise UsageError(
                f"tile_overlap must be a share of the tile, or pixels, up to {MAX_OVERLAP:.0%} of it, "
                f"not {self.tile_overlap!r}."
            )

    @classmethod
    def group_of(cls, name: str) -> str:
        """The heading that a setting is listed under."""
        return str(cls.__dataclass_fields__[name].metadata["group"])

    def normalised(self) -> Settings:
        """With one spelling for each meaning, in JSON's types, and with paths that mean the same to every worker."""
        numbers = {name: int(value) for name, value in vars(self).items() if hasattr(value, "__index__")}
        changes: dict[str, Any] = {
            **numbers,
            **{split: [absolute(path) for path in self.sources_of(split)] or None for split in SPLITS},
            "images": absolute(self.images) if self.images else None,
            "labels": absolute(self.labels) if self.labels else None,
            "names": _normalised_names(self.names),
            "kpt_shape": _kpt_shape_text(parse_kpt_shape(self.kpt_shape)),
            "value_range": value_range_text(parse_value_range(self.value_range)),
            "tile_overlap": float(self.tile_overlap),
            "empty_tiles": float(self.empty_tiles),
            "remap": self.class_map() or None,
            "strict": bool(self.strict),
            "max_rejected": None if self.max_rejected is None else str(self.max_rejected),
            # JSON has no infinity.
            "max_megapixels": min(float(self.max_megapixels), 1e15),
        }
        return replace(self, **changes)

    def as_options(self) -> dict[str, Any]:
        """As a manifest records them. `Settings(**options)` gives them back."""
        return asdict(self.normalised())

    def sources_of(self, split: str) -> list[str]:
        return paths_of(getattr(self, split))

    def class_map(self) -> dict[str, str]:
        """`remap` with both sides as text."""
        if isinstance(self.remap, Mapping):
            return {str(old): DROP if new is None else str(new) for old, new in self.remap.items()}
        mapped: dict[str, str] = {}
        for pair in self.remap.split(",") if self.remap else []:
            old, _, new = (text.strip() for text in pair.partition("="))
            if not old or not new or "=" in new:
                raise UsageError(f"remap must look like 3=1,van=car,dog={DROP}, not {self.remap!r}.")
            if mapped.setdefault(old, new) != new:
                raise UsageError(f"remap maps {old} to both {mapped[old]} and {new}. Keep one.")
        return mapped

    def rejection_limit(self, listed: int) -> float:
        """How many of a split's images may be rejected."""
        if self.max_rejected is None:
            return max(5, 0.1 * listed)
        return count_or_share("max_rejected", self.max_rejected, listed)

    def overlap_px(self) -> int:
        return round(self.tile_overlap * (self.tile or 0) if self.tile_overlap < 1 else self.tile_overlap)

    def stretches(self) -> bool:
        return self.resize == "stretch"

    def allows_pixels(self, count: int) -> bool:
        return count <= self.max_megapixels * 1e6

    def has_decoder(self, image_format: str) -> bool:
        """For one of EXTRA_DECODERS."""
        module = EXTRA_DECODERS[image_format]
        return bool(sys.modules.get(module) or find_spec(module))


def paths_of(sources: Sources) -> list[str]:
    given = sources or []
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def _normalised_names(names: Names) -> str | list[str] | None:
    """The absolute path of a file, or a list."""
    if names is None or not len(os.fspath(names) if isinstance(names, os.PathLike) else names):
        return None
    if isinstance(names, Mapping):
        return [str(names.get(number, f"class{number}")) for number in range(max(names) + 1)]
    if not isinstance(names, str | os.PathLike):
        return [str(name) for name in names]
    text = os.fspath(names)
    if text.lower().endswith(_NAMES_FILE_SUFFIXES) or local.size_of(text) is not None:
        return absolute(text)
    return [name.strip() for name in text.strip(", ").split(",")]


def count_or_share(name: str, amount: str | float, total: int) -> float:
    """As a count. 1 is one image, and 1.0 is all of them."""
    found = re.fullmatch(r"(\d*\.?\d+)\s*(%?)", str(amount).strip())
    if not found:
        raise UsageError(f"{name} must be a count (20) or a share (2% or 0.02), not {amount!r}.")
    digits, percent = found.groups()
    number = float(digits)
    if percent:
        return number * total / 100
    is_share = "." in digits and number <= 1
    return number * total if is_share else number


def parse_value_range(value: Any) -> ValueRange | None:
    if value is None:
        return None
    try:
        low, high = map(float, value.split(",") if isinstance(value, str) else value)
    except ValueError, TypeError:
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise UsageError(f"value_range must be a low and a higher number, such as 7000,9000, not {value!r}.")
    return low, high


def stated_value_range(settings: Settings) -> ValueRange | None:
    """From `bit_depth`, or else `value_range`."""
    return (0.0, 2.0**settings.bit_depth - 1) if settings.bit_depth else parse_value_range(settings.value_range)


def value_range_text(value_range: ValueRange | None) -> str | None:
    return "{:.15g},{:.15g}".format(*value_range) if value_range else None


def _kpt_shape_text(kpt_shape: KptShape | None) -> str | None:
    if kpt_shape == NO_KEYPOINTS:
        return "none"
    return "{},{}".format(*kpt_shape) if kpt_shape else None


def parse_kpt_shape(value: object) -> KptShape | None:
    """NO_KEYPOINTS says that there are none, and None says nothing."""
    if value is None:
        return None
    if str(value).lower() == "none":
        return NO_KEYPOINTS
    numbers = [int(number) for number in re.findall(r"-?\d{1,9}", str(value))]
    if len(numbers) != 2 or not 1 <= numbers[0] <= MAX_KEYPOINTS or numbers[1] not in (2, 3):
        raise UsageError(f"kpt_shape must be a count of keypoints and 2 or 3, such as 17,3, not {value!r}.")
    return numbers[0], numbers[1]
