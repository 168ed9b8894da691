"""What flows through the pipeline: a split's samples in parts, each an Arrow table with a row per image."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.verify.labels import OBJECT

Item = TypeVar("Item")

_FINDINGS = pa.list_(
    pa.struct([("code", pa.string()), ("before", pa.string()), ("after", pa.string()), ("line", pa.int64())])
)

# As verify.labels.Labels, and the checksum of the bytes. It follows from those bytes and `kpt_shape` alone.
LABELS = pa.struct(
    [
        ("objects", pa.list_(OBJECT)),
        ("findings", _FINDINGS),
        ("in_pixels", pa.bool_()),
        ("stated_width", pa.float64()),
        ("stated_height", pa.float64()),
        ("fingerprint", pa.string()),
    ]
)

# It follows from the image file's bytes and the settings that it names. `shard` is null for a rejected image.
IMAGE = pa.struct(
    [
        ("fingerprint", pa.string()),
        ("file_bytes", pa.int64()),
        ("findings", _FINDINGS),
        *((side, pa.int32()) for side in ("original_height", "original_width", "height", "width")),
        ("orientation", pa.int8()),
        ("real_share", pa.float64()),
        ("perceptual_hash", pa.binary()),
        ("mean_rgb", pa.list_(pa.uint8())),
        ("shard", pa.string()),
        ("shard_bytes", pa.int64()),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("encoded", pa.bool_()),
        ("jpeg_quality", pa.int8()),  # null if the file's own bytes were kept
        ("img_size", pa.int32()),
        ("by_area", pa.bool_()),
        ("deep", pa.bool_()),
        ("bit_depth", pa.int8()),
        ("rejected_under", pa.string()),
    ]
)

# Paths are bytes because file names need not be Unicode. `labels` and `image` are null until they are verified.
SAMPLES = pa.schema(
    [
        ("path", pa.binary()),
        ("file_bytes", pa.int64()),
        ("stamp", pa.uint64()),
        ("label_path", pa.binary()),
        ("label_stamp", pa.uint64()),
        ("label_format", pa.string()),
        ("label_data", pa.binary()),  # the image's share of a file that labels many images
        ("labels", LABELS),
        ("image", IMAGE),
    ]
)


class PendingImage(NamedTuple):
    part: int
    row: int
    path: bytes
    file_bytes: int


@dataclass(frozen=True)
class Part:
    split: str
    number: int  # parts are numbered through the whole dataset, in order
    samples: pa.Table
    names: list[str] | None  # None while the labels have yet to tell
    kpt_shape: tuple[int, int] | None
    findings: list[Finding]  # about the dataset rather than a sample
    decoded: int = 0  # how many of its images could not be recalled
    spilled: str = ""  # where its samples are, while `samples` is None

    def column(self, name: str) -> pa.Array:
        """A column, or with a dot a field of one, such as `image.shard`."""
        column, *nested = name.split(".")
        array = self.samples[column].combine_chunks()
        return array.flatten()[array.type.get_field_index(nested[0])] if nested else array

    def numbers(self, name: str, missing: float = 0) -> np.ndarray:
        column = self.column(name)
        return np.asarray(column.fill_null(pa.scalar(missing).cast(column.type)))

    def span(self) -> tuple[str, str]:
        """Its first and last path, in hexadecimal. Samples are sorted by path, so no other can be in it."""
        paths = self.samples["path"]
        return (paths[0].as_py().hex(), paths[-1].as_py().hex()) if len(paths) else ("", "")

    def paths(self, name: str = "path") -> list[str | None]:
        return [path and path.decode(errors="backslashreplace") for path in self.column(name).to_pylist()]

    def pending(self, name: str) -> np.ndarray:
        """The rows where the column is null."""
        return np.flatnonzero(np.asarray(self.column(name).is_null()))

    def filled(self, name: str, rows: np.ndarray | Sequence[int], values: pa.Array | list[Any]) -> Self:
        """A copy with `values` in those rows of the column."""
        if not len(rows):
            return self
        column = self.column(name)
        picks = np.arange(len(column))
        picks[rows] = len(column) + np.arange(len(rows))
        merged = pa.concat_arrays([column, pa.array(values, column.type)]).take(picks)
        return self.with_column(name, merged)

    def with_column(self, name: str, values: pa.Array) -> Self:
        return self.with_samples(self.samples.set_column(SAMPLES.get_field_index(name), name, values))

    def with_samples(self, samples: pa.Table) -> Self:
        return replace(self, samples=samples)


def in_order(items: Iterable[Item], number: Callable[[Item], int]) -> list[Item]:
    """One item for each part, though a runner may deliver it twice."""
    return sorted({number(item): item for item in items}.values(), key=number)


def finding_rows(findings: list[Finding]) -> list[tuple[Any, ...]]:
    return [finding[:4] for finding in findings]
