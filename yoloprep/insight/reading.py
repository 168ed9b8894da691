"""Rows and pictures from a cache, for tools that need no torch."""

import os

import numpy as np
import pyarrow as pa

from yoloprep.cache.catalog import read_index
from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.shards import read_stored, unpack
from yoloprep.cache.tables import INDEX, damaged
from yoloprep.storage import files


class OpenCache(HeldVersion):
    def __init__(self, cache: str | os.PathLike[str]) -> None:
        super().__init__(files.absolute(cache))

    def index(self, split: str | None = None, columns: list[str] = INDEX.names) -> pa.Table:
        """Of one split, or of all."""
        return pa.concat_tables(
            read_index(self.cache, self.manifest, each, columns)
            for each in ([split] if split else self.manifest.splits)
        )

    def pixels(self, row: dict) -> np.ndarray:
        """RGB, at the stored size."""
        try:
            stored = read_stored(f"{self.cache}/{row['shard']}", row["offset"], row["length"])
            return unpack(row["shard"], stored, np.empty((row["height"], row["width"], 3), np.uint8))
        except (ValueError, FileNotFoundError) as error:
            raise damaged(self.cache, row["shard"], str(error)) from None
