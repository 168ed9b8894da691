"""Checking a cache against its checksums."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import xxhash

from yoloprep.cache.damage import Invalid
from yoloprep.cache.inventory import DAMAGED_SUFFIX, is_reused_unread, our_files
from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.manifest import MANIFEST, StoredFile, is_as_committed
from yoloprep.cache.shards import header_bytes, npy_header
from yoloprep.errors import StorageError, explained
from yoloprep.storage import files, pathnames
from yoloprep.storage.machine import usable_cores
from yoloprep.support.keywords import public

CHUNK_BYTES = 2**25


@public()
def verify_cache(cache: str | os.PathLike[str]) -> dict[str, Any]:
    """Read every file of a cache, and compare it with its checksum. The next build makes the damaged ones again.

    Args:
        cache: A folder, or a gs:// or s3:// URL.

    Returns:
        The number of `files`, their `bytes`, and `damaged`: what is wrong with each file that fails, by its name.

    Example:
        >>> assert not yoloprep.verify_cache("cache")["damaged"]
    """
    with explained():
        version = HeldVersion(pathnames.absolute(cache))
        stored = version.manifest.files
        with ThreadPoolExecutor(usable_cores()) as threads:
            faults = threads.map(partial(fault_of, version.cache), stored, stored.values())
            damaged = {name: fault for name, fault in zip(stored, faults, strict=True) if fault}
        _mark_damaged_files(version, damaged)
        if not is_as_committed(version.cache):
            damaged[MANIFEST] = "its checksum is wrong"
    return {"files": len(stored), "bytes": version.manifest.total_bytes, "damaged": damaged}


def _mark_damaged_files(version: HeldVersion, damaged: dict[str, str]) -> None:
    """A build does not read all that it reuses, so it must be told."""
    present = our_files(version.cache)
    for name in filter(is_reused_unread, version.manifest.files):
        mark = name + DAMAGED_SUFFIX
        with contextlib.suppress(OSError, StorageError):  # a read-only copy can be verified too
            if name in damaged and mark not in present:
                files.write_atomic(f"{version.cache}/{mark}", b"")
            elif name not in damaged and mark in present:
                files.remove(f"{version.cache}/{mark}")


def checked_chunks(cache: str, name: str, stored: StoredFile) -> Iterator[bytes]:
    """The file's bytes. Raises Invalid, at the latest after the last of them, if they are not what was stored."""
    path = pathnames.join(cache, name)
    require_size(files.size_of(path), stored)
    header = header_bytes(name)
    digest = xxhash.xxh3_128()
    for start in range(0, stored.size, CHUNK_BYTES):
        chunk = files.read_range(path, start, CHUNK_BYTES)
        skipped = header if start == 0 else 0
        if skipped and chunk[:skipped] != npy_header(stored.size - skipped):
            raise Invalid("its header is wrong")
        digest.update(memoryview(chunk)[skipped:])
        yield chunk
    if digest.hexdigest() != stored.checksum:
        raise Invalid("its checksum is wrong")


def require_size(size: int | None, stored: StoredFile) -> None:
    if size is None:
        raise Invalid("it is missing")
    if size != stored.size:
        raise Invalid(f"it has {size:,} bytes instead of {stored.size:,}")


def fault_of(cache: str, name: str, stored: StoredFile) -> str | None:
    try:
        for _ in checked_chunks(cache, name, stored):
            pass
    except (Invalid, OSError) as error:
        return str(error)
    return None
