"""Pixel shards: raw images back to back in a .npy array, or JPEGs in a Parquet file."""

import io
import os
from functools import partial
from pathlib import PurePosixPath
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import simplejpeg
import xxhash

from yoloprep.cache.inventory import DAMAGED_SUFFIX
from yoloprep.cache.manifest import StoredFile
from yoloprep.storage import files
from yoloprep.storage.write_behind import LargeFile, WriteBehind

SHARD_BYTES = {"npy": 128 * 2**20, "jpeg": 16 * 2**20}
HEADER_BYTES = 128  # NumPy pads its header so that the length can grow in place


def npy_header(pixel_bytes: int) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (pixel_bytes,)})
    return header.getvalue()


def is_raw(shard: str) -> bool:
    return shard.endswith(".npy")


def header_bytes(name: str) -> int:
    """Offsets and checksums begin after this many bytes: a .npy header is not known until the pixels are written."""
    return HEADER_BYTES if is_raw(name) else 0


def read_stored(path: str, offset: int, length: int) -> bytes:
    return files.read_range(path, header_bytes(path) + offset, length)


def unpack(shard: str, stored: bytes, out: np.ndarray) -> np.ndarray:
    """An image's stored bytes as RGB, in `out`. Raises ValueError if they are not an image of its shape."""
    if is_raw(shard):
        out[:] = np.frombuffer(stored, np.uint8).reshape(out.shape)
    elif simplejpeg.decode_jpeg(stored, buffer=out, strict=False).shape != out.shape:
        raise ValueError("an image has the wrong size")
    return out


def stored_shard(name: str, size: int) -> StoredFile:
    return StoredFile(size, PurePosixPath(name).stem)


def is_mostly_dead(live_bytes: int, shard_bytes: int) -> bool:
    """A shard of tiny JPEGs is mostly Parquet's own bytes, which compacting would not save."""
    return 2 * live_bytes + 4096 < shard_bytes


class ShardWriter:
    """Raw images stream to the disk. JPEGs are few enough bytes to wait in memory.

    A finished shard is there once `behind` has caught up.
    """

    def __init__(self, cache: str, pixels: str, behind: WriteBehind) -> None:
        self._cache, self._raw, self._hash = cache, pixels == "npy", xxhash.xxh3_128()
        self._file, self._behind = LargeFile(os.path.join(cache, "shards"), behind), behind
        self._encoded: list[tuple[str, bytes]] = []
        self._ends = [0]

    def add(self, image: bytes | memoryview, fingerprint: str) -> None:
        if not self._raw:
            self._encoded.append((fingerprint, bytes(image)))
            return
        if len(self._ends) == 1:
            self._file.append(npy_header(0))
        self._append(image)
        self._ends.append(self._ends[-1] + len(image))

    def finish(self) -> tuple[str, StoredFile, list[int]]:
        """The shard's name, and each image's offset."""
        if self._raw:
            offsets, size = self._ends[:-1], HEADER_BYTES + self._ends[-1]
        else:
            data, offsets = _parquet(self._encoded)
            size = len(data)
            self._append(data)
        name = f"shards/{self._hash.hexdigest()}.{'npy' if self._raw else 'parquet'}"
        self._file.publish(os.path.basename(name), npy_header(self._ends[-1]) if self._raw else b"")
        self._behind.do(partial(files.remove, os.path.join(self._cache, name + DAMAGED_SUFFIX)))
        return name, stored_shard(name, size), offsets

    def _append(self, data: bytes | memoryview) -> None:
        self._file.append(data)
        self._hash.update(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _parquet(rows: list[tuple[str, bytes]]) -> tuple[bytes, list[int]]:
    """Plain and uncompressed, so each JPEG lies in the file as it is, and the loader can read it alone."""
    fingerprints, images = zip(*rows, strict=True)
    table, sink = pa.table({"image": pa.array(images, pa.large_binary()), "fingerprint": fingerprints}), io.BytesIO()
    pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=False)
    data, offsets, position = sink.getvalue(), [], 0
    for image in images:
        offsets.append(data.index(len(image).to_bytes(4, "little") + image, position) + 4)
        position = offsets[-1] + len(image)
    return data, offsets
