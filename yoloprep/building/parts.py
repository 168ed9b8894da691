"""What flows through the pipeline: a split's samples in parts, each an Arrow table with a row for each sample."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.labels import FINDING, LABELS
from yoloprep.model.samples import KEY_FIELDS
from yoloprep.sources.references import IN_CLIP
from yoloprep.storage.files import checksum
from yoloprep.support.packing import PackedTable


class TileRecord(msgspec.Struct, array_like=True):
    left: int
    top: int
    original_height: int
    original_width: int
    height: int
    width: int
    length: int
    mean_rgb: list[int] | None = None
    shard: str | None = None
    shard_bytes: int | None = None
    offset: int | None = None


class ImageRecord(msgspec.Struct, array_like=True):
    """What verifying an image gave. A rejected image has no size and no shard. A tiled one has its first tile's."""

    findings: list[Any]  # as rows of model.labels.FINDING
    fingerprint: str | None = None  # of the file's bytes
    file_bytes: int | None = None
    reuse_key: str | None = None  # see reuse/keys.py
    original_height: int | None = None
    original_width: int | None = None
    height: int | None = None
    width: int | None = None
    orientation: int | None = None
    real_share: float | None = None
    perceptual_hash: bytes | None = None
    mean_rgb: list[int] | None = None
    shard: str | None = None
    shard_bytes: int | None = None
    offset: int | None = None
    length: int | None = None
    thumbnails: str | None = None  # the table that has its thumbnail
    thumbnails_bytes: int | None = None
    tiles: list[TileRecord] | None = None


# The same, as Arrow holds them.
TILE = pa.struct(
    [
        *((name, pa.int32()) for name in ("left", "top", "original_height", "original_width", "height", "width")),
        ("length", pa.int64()),
        ("mean_rgb", pa.list_(pa.uint8())),
        ("shard", pa.string()),
        ("shard_bytes", pa.int64()),
        ("offset", pa.int64()),
    ]
)
IMAGE = pa.struct(
    [
        ("findings", pa.list_(FINDING)),
        ("fingerprint", pa.string()),
        ("file_bytes", pa.int64()),
        ("reuse_key", pa.string()),
        *((side, pa.int32()) for side in ("original_height", "original_width", "height", "width")),
        ("orientation", pa.int8()),
        ("real_share", pa.float64()),
        ("perceptual_hash", pa.binary()),
        ("mean_rgb", pa.list_(pa.uint8())),
        ("shard", pa.string()),
        ("shard_bytes", pa.int64()),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("thumbnails", pa.string()),
        ("thumbnails_bytes", pa.int64()),
        ("tiles", pa.list_(TILE)),
    ]
)

# Paths are bytes because file names need not be Unicode. `labels` and `image` are null until they are verified.
SAMPLES = pa.schema(
    [
        ("path", pa.binary()),
        *KEY_FIELDS,
        ("source", pa.int32()),  # its number among DatasetFacts.sources
        ("in_clip", IN_CLIP),  # for a frame of a video
        ("file_bytes", pa.int64()),
        ("stamp", pa.uint64()),
        ("label_path", pa.binary()),
        ("label_stamp", pa.uint64()),
        ("label_format", pa.string()),
        ("label_data", pa.binary()),  # the image's share of a file that labels many images
        ("label_fingerprint", pa.string()),  # of the bytes that were parsed
        ("label_reuse_key", pa.string()),
        ("labels", LABELS),
        ("image", IMAGE),
    ]
)


def images_array(records: Iterable[ImageRecord]) -> pa.StructArray:
    as_tuple = msgspec.structs.astuple
    rows = [
        (*as_tuple(each)[:-1], list(map(as_tuple, each.tiles))) if each.tiles else as_tuple(each) for each in records
    ]
    return pa.array(rows, IMAGE)


def frame_fingerprint(clip_identity: int, frame: int) -> str:
    """It stands for a checksum of the frame's bytes, which lie all over its video."""
    return checksum(b"%d %d" % (clip_identity, frame))


@dataclass(frozen=True)
class Part:
    split: str
    number: int  # parts are numbered through the whole dataset, in order
    held: pa.Table | PackedTable  # see `samples`
    facts: DatasetFacts
    findings: list[Finding]  # about the dataset rather than a sample; the first part has them all
    decoded: int = 0  # how many of its images could not be recalled

    @cached_property
    def samples(self) -> pa.Table:
        """As SAMPLES, sorted by path. A process that only passes a part on never unpacks them."""
        return self.held.unpacked() if isinstance(self.held, PackedTable) else self.held

    @property
    def count(self) -> int:
        return self.held.rows if isinstance(self.held, PackedTable) else len(self.held)

    def __reduce__(self) -> tuple[Any, ...]:
        packed = self.held if isinstance(self.held, PackedTable) else PackedTable.of(self.held, "lz4")
        return Part, (self.split, self.number, packed, self.facts, self.findings, self.decoded)

    def column(self, name: str) -> pa.Array:
        """A column, or with a dot a field of one, such as `image.shard`."""
        column, _, field = name.partition(".")
        array = self.samples[column].combine_chunks()
        return array.flatten()[array.type.get_field_index(field)] if field else array

    def numbers(self, name: str, missing: float = 0) -> np.ndarray:
        column = self.column(name)
        return np.asarray(column.fill_null(pa.scalar(missing).cast(column.type)))

    def paths(self, name: str = "path") -> list[str | None]:
        """As text."""
        return [path and path.decode(errors="backslashreplace") for path in self.column(name).to_pylist()]

    def is_pending(self, name: str) -> np.ndarray:
        """For each sample, whether its `labels` or its `image` is yet to be verified."""
        return np.asarray(self.samples[name].is_null())

    def pending(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.is_pending(name))

    def filled(self, name: str, rows: np.ndarray | Sequence[int], values: pa.Array) -> Self:
        """A copy with `values` in those rows of the column."""
        if not len(rows):
            return self
        column = self.column(name)
        picks = np.arange(len(column))
        picks[rows] = len(column) + np.arange(len(rows))
        return self.with_column(name, pa.concat_arrays([column, values]).take(picks))

    def with_column(self, name: str, values: pa.Array) -> Self:
        return self.with_samples(self.samples.set_column(SAMPLES.get_field_index(name), name, values))

    def with_samples(self, samples: pa.Table) -> Self:
        return replace(self, held=samples)


def in_order[Item](items: Iterable[Item], number: Callable[[Item], int]) -> list[Item]:
    """One item for each part, though a runner may deliver it twice."""
    return sorted({number(item): item for item in items}.values(), key=number)
