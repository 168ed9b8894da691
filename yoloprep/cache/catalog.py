"""A split's index as flat arrays, with no Python object for each image: forked workers then share it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from yoloprep.cache.tables import PLACE
from yoloprep.model.instances import Instances

COLUMNS = [
    *("path", "fingerprint", "original_height", "original_width", "mean_rgb"),
    *PLACE,
    "crop",
    *("classes", "boxes_xyxy", "polygons", "polygon_parts"),
]
_FINGERPRINT_CHARACTERS = 32
PATHS_AT_ONCE = 4096


class Paths(Sequence[str]):
    def __init__(self, paths: pa.ChunkedArray) -> None:
        self._paths = paths.cast(pa.large_string()).combine_chunks()

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return self._paths[index].to_pylist() if isinstance(index, slice) else self._paths[index].as_py()

    def __iter__(self) -> Iterator[str]:
        return (path for start in range(0, len(self), PATHS_AT_ONCE) for path in self[start : start + PATHS_AT_ONCE])

    def of(self, images: np.ndarray) -> tuple[str, ...]:
        """Straight from the bytes: Arrow's own ways are slower, or give up the GIL."""
        _, offsets, data = self._paths.buffers()
        starts = np.frombuffer(offsets, np.int64)[self._paths.offset :]
        text = memoryview(data)
        spans = zip(starts[images].tolist(), starts[images + 1].tolist(), strict=True)
        return tuple([str(text[start:end], "utf-8") for start, end in spans])


class Catalog:
    def __init__(self, index: pa.Table, keypoint_count: int = 0) -> None:
        """`index` has the COLUMNS, and with a `keypoint_count` also the keypoints."""
        self.paths = Paths(index["path"])
        self.original_hw = np.column_stack([index["original_height"], index["original_width"]])
        self.stored_hw = np.column_stack([index["height"], index["width"]])
        self.mean_rgb = np.array(index["mean_rgb"].combine_chunks().flatten()).reshape(
            len(index), -1 if len(index) else 3
        )
        crops = index["crop"].combine_chunks()
        # For tiles: the left and top in the file, and its width and height. Zeros for a whole image.
        self.crops: np.ndarray | None = None
        if crops.null_count < len(crops):
            self.crops = np.array(crops.fill_null([0] * 4).flatten()).reshape(-1, 4)
        self.offsets = np.array(index["offset"])
        self.lengths = np.array(index["length"])
        shards = index["shard"].combine_chunks().dictionary_encode()
        self.shards = np.array(shards.indices)  # each image's, among `shard_names`
        self.shard_names: list[str] = shards.dictionary.to_pylist()
        self.instances = Instances.of(index, keypoint_count)

        fingerprints = index["fingerprint"].combine_chunks().cast(pa.binary(_FINGERPRINT_CHARACTERS))
        back_to_back = memoryview(fingerprints.buffers()[1])[: _FINGERPRINT_CHARACTERS * len(index)]
        self._files_digest = xxhash.xxh3_128_digest(back_to_back)

    def __len__(self) -> int:
        return len(self.offsets)

    @cached_property
    def signature(self) -> str:
        """Of the images and labels in their order, wherever they lie. Saved loader states hold it, so it is fixed."""
        labels = self.instances
        arrays = self.stored_hw, labels.starts, labels.classes, labels.boxes_xyxy, labels.point_starts, labels.points_xy
        digests = [xxhash.xxh3_128_digest(array.ravel().data) for array in arrays]
        return xxhash.xxh3_128_hexdigest(b"".join([self._files_digest, *digests]))

    @cached_property
    def layout(self) -> str:
        """Of which images share a shard."""
        return xxhash.xxh3_128_hexdigest(self.shards.data)
