"""The thumbnails that twins are confirmed on. Each shard's lie in one table, and the memo says in which."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from yoloprep.cache.inventory import THUMBNAILS_PREFIX
from yoloprep.cache.manifest import NamedFile, StoredFile
from yoloprep.cache.shards import Shard, read_image
from yoloprep.cache.tables import PLACE, decode_table, encode_table
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.storage import files
from yoloprep.verify.duplicates import contents_of
from yoloprep.verify.perceptual import shrunk, thumbnail_from, thumbnails_of

COLUMNS = ["fingerprint", *PLACE]
TABLES_AHEAD = 8


def encode_thumbnails(fingerprints: list[str], thumbnails: list[np.ndarray]) -> tuple[NamedFile, memoryview]:
    table = pa.table({"fingerprint": fingerprints, "thumbnail": [each.tobytes() for each in thumbnails]})
    data = encode_table(table, compression="none")
    stored = StoredFile(len(data), files.checksum(data))
    return NamedFile(f"{THUMBNAILS_PREFIX}{stored.checksum}.parquet", stored), data


@dataclass(frozen=True)
class StoredThumbnails:
    cache: str
    memo_paths: list[str]
    files: dict[str, StoredFile]
    pixel_format: PixelFormat

    def of(self, images: np.ndarray, rows: pa.Table) -> Iterator[tuple[int, np.ndarray]]:
        """Each image's number and thumbnail, in any order. They are different files, and their rows have COLUMNS.

        Those that are lost, or that an older build never made, come from the stored images.
        """
        wanted = _Wanted(rows["fingerprint"])
        is_unread = np.ones(len(rows), bool)
        for table in _read_tables(self._paths_for(wanted), None):
            found, places = wanted.among(table["fingerprint"])
            for at, data in zip(places.tolist(), table["thumbnail"].take(found).to_pylist(), strict=True):
                if is_unread[at]:
                    is_unread[at] = False
                    yield images[at], thumbnail_from(data)
        for at in np.flatnonzero(is_unread).tolist():
            (row,) = rows.slice(at, 1).to_pylist()
            shard = Shard(self.cache, row["shard"], self.files[row["shard"]])
            pixels = np.empty(self.pixel_format.shape_of(row["height"], row["width"]), np.uint8)
            yield images[at], thumbnails_of([shrunk(read_image(shard, row["offset"], row["length"], pixels))])[0]

    def _paths_for(self, wanted: _Wanted) -> list[str]:
        columns = ["image.fingerprint", "image.thumbnails"]
        names: dict[str, None] = {}
        for part in map(pa.Table.flatten, _read_tables(self.memo_paths, columns)):
            if part.column_names == columns:
                found, _ = wanted.among(part["image.fingerprint"])
                names |= dict.fromkeys(part["image.thumbnails"].take(found).unique().to_pylist())
        return [f"{self.cache}/{name}" for name in names if name in self.files]


class _Wanted:
    """Fingerprints, to be looked for in many tables."""

    def __init__(self, fingerprints: pa.ChunkedArray) -> None:
        contents = contents_of(fingerprints)
        self._order = np.argsort(contents)
        self._sorted = contents[self._order]

    def among(self, fingerprints: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these are wanted, and their places among the wanted."""
        contents = contents_of(fingerprints)
        places = self._sorted.searchsorted(contents).clip(max=len(self._sorted) - 1)
        found = np.flatnonzero(self._sorted[places] == contents)
        return found, self._order[places[found]]


def _read_tables(paths: Iterable[str], columns: list[str] | None) -> Iterator[pa.Table]:
    """Those that are whole. A table is named after its checksum."""
    paths = list(paths)
    for path, data in zip(paths, files.read_each(paths, math.inf, TABLES_AHEAD), strict=True):
        if isinstance(data, bytes) and path.endswith(f"{files.checksum(data)}.parquet"):
            yield decode_table(data, columns)
