"""Writing a shard."""

import io
from functools import partial
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from yoloprep.cache.inventory import DAMAGED_SUFFIX
from yoloprep.cache.manifest import StoredFile
from yoloprep.cache.shards import HEADER_BYTES, npy_header, stored_as_named
from yoloprep.storage import files, pathnames
from yoloprep.storage.write_behind import LargeFile, WriteBehind


class WrittenShard(NamedTuple):
    name: str
    stored: StoredFile
    offsets: list[int]  # of the images, in the order that they were added


class ShardWriter:
    """Raw images stream to the disk. JPEGs are few enough bytes to wait in memory.

    A finished shard is there once `behind` has caught up.
    """

    def __init__(self, cache: str, pixels: str, behind: WriteBehind) -> None:
        self._cache = cache
        self._is_raw = pixels == "npy"
        self._behind = behind
        self._file = LargeFile(pathnames.join(cache, "shards"), behind)
        self._hash = xxhash.xxh3_128()
        self._hashed_bytes = 0
        self._raw_offsets: list[int] = []
        self._jpegs: list[bytes] = []
        self._fingerprints: list[str] = []
        if self._is_raw:
            self._file.append(npy_header(0))

    def add(self, image: bytes | memoryview, fingerprint: str) -> None:
        if self._is_raw:
            self._raw_offsets.append(self._hashed_bytes)
            self._append(image)
        else:
            self._jpegs.append(bytes(image))
            self._fingerprints.append(fingerprint)

    def finish(self) -> WrittenShard:
        if self._is_raw:
            name = f"shards/{self._hash.hexdigest()}.npy"
            written = WrittenShard(name, stored_as_named(name, HEADER_BYTES + self._hashed_bytes), self._raw_offsets)
            self._file.publish(pathnames.basename(name), head=npy_header(self._hashed_bytes))
        else:
            data = _parquet(self._jpegs, self._fingerprints)
            self._append(data)
            name = f"shards/{self._hash.hexdigest()}.parquet"
            written = WrittenShard(name, stored_as_named(name, len(data)), _offsets_in(data, self._jpegs))
            self._file.publish(pathnames.basename(name))
        self._behind.do(partial(files.remove, pathnames.join(self._cache, name + DAMAGED_SUFFIX)))
        return written

    def _append(self, data: bytes | memoryview) -> None:
        self._file.append(data)
        self._hash.update(data)
        self._hashed_bytes += len(data)

    def close(self) -> None:
        """A shard that was not finished is discarded."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _parquet(jpegs: list[bytes], fingerprints: list[str]) -> bytes:
    """Plain and uncompressed, so each JPEG lies in the file as it is, and the loader can read it alone."""
    table = pa.table({"image": pa.array(jpegs, pa.large_binary()), "fingerprint": fingerprints})
    sink = io.BytesIO()
    pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
    return sink.getvalue()


def _offsets_in(parquet: bytes, jpegs: list[bytes]) -> list[int]:
    offsets = []
    position = 0
    for jpeg in jpegs:
        length = len(jpeg).to_bytes(4, "little")  # Parquet puts it before each value
        offset = parquet.index(length + jpeg, position) + len(length)
        offsets.append(offset)
        position = offset + len(jpeg)
    return offsets
