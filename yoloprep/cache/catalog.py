"""A split's index as flat arrays, with no Python object per image: forked workers then share it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from yoloprep.cache.checks import check_index
from yoloprep.cache.manifest import MANIFEST, Manifest
from yoloprep.cache.tables import INDEX, checking, damaged, read_table
from yoloprep.errors import UsageError
from yoloprep.ragged import starts_from, starts_of

READING_THREADS = 8
COLUMNS = [name for name in INDEX.names if name not in ("split", "label_path", "perceptual_hash", "keypoints")]


class Boxes(NamedTuple):
    starts: np.ndarray  # image i has boxes starts[i] to starts[i + 1]
    classes: np.ndarray
    xyxy: np.ndarray  # normalised
    point_starts: np.ndarray  # likewise for each box's polygon
    points_xy: np.ndarray

    def images(self) -> np.ndarray:
        """The image of each box."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def where(self, kept: np.ndarray) -> "Boxes":
        lengths = np.diff(self.point_starts)
        points = self.points_xy[np.repeat(kept, lengths)]
        return Boxes(
            starts_from(kept)[self.starts], self.classes[kept], self.xyxy[kept], starts_from(lengths[kept]), points
        )


class Paths(Sequence[str]):
    def __init__(self, paths: pa.ChunkedArray) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return self._paths[index].to_pylist() if isinstance(index, slice) else self._paths[index].as_py()

    def __iter__(self) -> Iterator[str]:
        return (path for chunk in self._paths.chunks for path in chunk.to_pylist())


def read_index(cache: str, manifest: Manifest, split: str, columns: list[str] = COLUMNS) -> pa.Table:
    if split not in manifest.splits:
        raise UsageError(f"{cache} has no split {split!r}. It has: {', '.join(manifest.splits)}.")

    def read_part(name: str) -> pa.Table:
        part = read_table(cache, manifest, name, INDEX, columns)
        with checking(cache, name):
            check_index(part, manifest, split)
        return part

    stated = manifest.splits[split]
    with ThreadPoolExecutor(READING_THREADS) as threads:
        index = pa.concat_tables(threads.map(read_part, stated.index))
    boxes = len(pc.list_flatten(index["classes"])) if "classes" in columns else stated.boxes
    if (len(index), boxes) != (stated.images, stated.boxes):
        raise damaged(cache, MANIFEST, f"its counts for {split} are not those of the index")
    return index


class Catalog:
    def __init__(self, index: pa.Table) -> None:
        self.paths = Paths(index["path"])
        self.original_hw = np.column_stack([index["original_height"], index["original_width"]])
        self.stored_hw = np.column_stack([index["height"], index["width"]])
        self.mean_rgb = np.array(index["mean_rgb"].combine_chunks().flatten()).reshape(-1, 3)
        fingerprints = index["fingerprint"].combine_chunks().cast(pa.binary(32))
        self._content = xxhash.xxh3_128_digest(memoryview(fingerprints.buffers()[1])[: 32 * len(index)])
        self.offsets, self.lengths = np.array(index["offset"]), np.array(index["length"])
        shards = index["shard"].combine_chunks().dictionary_encode()
        self.shards, self.shard_names = np.array(shards.indices), shards.dictionary.to_pylist()

        classes, polygons = index["classes"].combine_chunks(), index["polygons"].combine_chunks().flatten()
        self.boxes = Boxes(
            starts_of(classes),
            np.array(classes.flatten()),
            np.array(index["boxes_xyxy"].combine_chunks().flatten().flatten()).reshape(-1, 4),
            starts_of(polygons) // 2,
            np.array(polygons.flatten()).reshape(-1, 2),
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def box_sizes_wh(self, img_size: int) -> np.ndarray:
        """In pixels, when the images' long sides are `img_size`."""
        images_wh = self.original_hw[:, ::-1] * (img_size / self.original_hw.max(axis=1, keepdims=True))
        return np.asarray((self.boxes.xyxy[:, 2:] - self.boxes.xyxy[:, :2]) * images_wh[self.boxes.images()])

    @cached_property
    def signature(self) -> str:
        """Of the images and labels in their order, wherever they lie."""
        digests = [xxhash.xxh3_128_digest(array.ravel().data) for array in (self.stored_hw, *self.boxes)]
        return xxhash.xxh3_128_hexdigest(b"".join([self._content, *digests]))

    @cached_property
    def layout(self) -> str:
        """Of which images share a shard."""
        return xxhash.xxh3_128_hexdigest(self.shards.data)
