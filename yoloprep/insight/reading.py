"""Rows and pictures from a cache, for tools that need no torch."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.building import thumbnails
from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.manifest import Manifest
from yoloprep.cache.reading import read_findings, read_index, read_set_aside
from yoloprep.cache.shards import Shard, read_image
from yoloprep.cache.tables import INDEX
from yoloprep.geometry.resizing import resized
from yoloprep.geometry.sizes import resized_hw
from yoloprep.storage import pathnames
from yoloprep.verify.duplicates import Hashes, Twins

Row = dict[str, Any]  # of the index


def polygon_parts_of(polygon: list[float], spans: list[list[int]]) -> list[np.ndarray]:
    """From one object's values in the index, the points of each part."""
    points_xy = np.reshape(polygon, (-1, 2))
    return [points_xy[first:end] for first, end in spans]


class OpenCache(HeldVersion):
    def __init__(self, cache: str | os.PathLike[str], manifest: Manifest | None = None) -> None:
        super().__init__(pathnames.absolute(cache), manifest)

    def index(self, split: str | None = None, columns: list[str] = INDEX.names) -> pa.Table:
        """Of one split, or of all."""
        splits = [split] if split else self.manifest.splits
        return pa.concat_tables(read_index(self.cache, self.manifest, each, columns) for each in splits)

    def set_aside(self) -> pa.Table:
        return read_set_aside(self.cache, self.manifest)

    def findings(self) -> pa.Table:
        return read_findings(self.cache, self.manifest)

    def twins(self, index: pa.Table) -> Twins:
        """Among these rows."""
        memo_paths = [f"{self.cache}/{entry.file}" for entry in self.manifest.memo]
        stored = thumbnails.StoredThumbnails(self.cache, memo_paths, self.manifest.files, self.manifest.pixel_format)
        rows = index.select([name for name in thumbnails.COLUMNS if name in index.column_names])
        return Twins(Hashes.of(index), lambda images: stored.of(images, rows.take(images)))

    @property
    def is_stretched(self) -> bool:
        return self.manifest.settings.resize == "stretch"

    def size_hw(self, row: Row) -> tuple[int, int]:
        """At the cache's size, in the original's proportions."""
        was_set_aside = "original_height" not in row
        if was_set_aside or not self.is_stretched:
            return row["height"], row["width"]
        height, width = resized_hw((row["original_height"], row["original_width"]), row["height"]).tolist()
        return height, width

    def pixels(self, row: Row) -> np.ndarray:
        """At `size_hw`."""
        shard = Shard(self.cache, row["shard"], self.manifest.files[row["shard"]])
        out = np.empty(self.manifest.pixel_format.shape_of(row["height"], row["width"]), np.uint8)
        stored = read_image(shard, row["offset"], row["length"], out)
        return resized(stored, self.size_hw(row))
