"""Pixel shards: raw images back to back in a .npy array, or JPEGs in a Parquet file."""

import io
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import simplejpeg

from yoloprep.cache.damage import damaged
from yoloprep.cache.manifest import StoredFile
from yoloprep.storage import files

SHARD_BYTES = {"npy": 128 * 2**20, "jpeg": 16 * 2**20}
HEADER_BYTES = 128  # NumPy pads its header so that the length can grow in place
_PARQUET_OVERHEAD_BYTES = 4096


class Shard(NamedTuple):
    cache: str
    name: str
    stored: StoredFile

    @property
    def path(self) -> str:
        return f"{self.cache}/{self.name}"


Reader = Callable[[Shard, int, int], bytes]  # as read_stored


def npy_header(pixel_bytes: int) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (pixel_bytes,)})
    return header.getvalue()


def is_raw(shard: str) -> bool:
    return shard.endswith(".npy")


def header_bytes(name: str) -> int:
    """Offsets and checksums begin after this many bytes: a .npy header is not known until the pixels are written."""
    return HEADER_BYTES if is_raw(name) else 0


def stored_as_named(name: str, size: int) -> StoredFile:
    """A cache's files are named after their checksums."""
    return StoredFile(size, checksum=PurePosixPath(name).stem.rpartition("-")[2])


def is_mostly_dead(live_bytes: int, shard_bytes: int) -> bool:
    """A shard of tiny JPEGs is mostly Parquet's own bytes, which compacting would not save."""
    return 2 * live_bytes + _PARQUET_OVERHEAD_BYTES < shard_bytes


def read_stored(path: str, offset: int, length: int) -> bytes:
    """An image's bytes, as its shard holds them."""
    return files.read_range(path, header_bytes(path) + offset, length)


def jpeg_colours(pixels: np.ndarray) -> str:
    return "GRAY" if pixels.shape[2] == 1 else "RGB"


def read_image(shard: Shard, offset: int, length: int, out: np.ndarray, read: Reader | None = None) -> np.ndarray:
    """An image's pixels, in `out`, which has its shape. `read` gets the bytes, if not straight from the shard."""
    try:
        stored = read(shard, offset, length) if read else read_stored(shard.path, offset, length)
        if is_raw(shard.name):
            out[:] = np.frombuffer(stored, np.uint8).reshape(out.shape)
        elif simplejpeg.decode_jpeg(stored, colorspace=jpeg_colours(out), buffer=out, strict=False).shape != out.shape:
            raise ValueError("an image has the wrong size")
    except (ValueError, FileNotFoundError) as error:
        raise damaged(shard.cache, shard.name, f"{error}. Run yoloprep verify") from None
    return out
