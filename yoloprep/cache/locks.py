"""Who may write to a cache, and which versions readers hold. The kernel drops these locks when their process dies."""

import contextlib
import fcntl
import os
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO

from yoloprep.cache.lease import lease
from yoloprep.cache.manifest import MANIFEST, Manifest, read_manifest
from yoloprep.errors import CacheError
from yoloprep.storage import files
from yoloprep.storage.tree import is_hidden

LOCK = "yoloprep.lock"  # also what marks a folder as ours before its first commit


class Busy(CacheError):
    pass


@contextlib.contextmanager
def writing(cache: str) -> Iterator[None]:
    """Be the only writer."""
    _refuse_foreign_folder(cache)
    if files.is_remote(cache):
        files.write(f"{cache}/{LOCK}", b"")
    with lease(cache) if files.is_remote(cache) else _lock(cache) as alone:
        if not alone:
            raise Busy(f"Another yoloprep is writing to {cache}. Wait for it to finish, then run this again.")
        yield


@contextlib.contextmanager
def _lock(cache: str) -> Iterator[bool]:
    """The folder is created if need be, and removed again if nothing came of it."""
    is_new, path = not os.path.lexists(cache), os.path.join(cache, LOCK)
    os.makedirs(cache, exist_ok=True)
    with unlocked_after(open(path, "ab")) as lock:
        alone = try_lock(lock) and os.fstat(lock.fileno()).st_nlink > 0
        try:
            yield alone
        finally:
            if alone and is_new and os.listdir(cache) == [LOCK]:
                os.unlink(path)
                os.rmdir(cache)


def _refuse_foreign_folder(cache: str) -> None:
    names = sorted(name for name in files.entries(cache) if not is_hidden(name))
    if names and LOCK not in names:
        if MANIFEST in names and b'"format": "yoloprep"' in files.read_range(os.path.join(cache, MANIFEST), 0, 100):
            return
        raise CacheError(f"{cache} is not a cache, and not empty: it holds {names[0]}. Give a new or an empty folder.")


@contextlib.contextmanager
def unlocked_after(file: BinaryIO) -> Iterator[BinaryIO]:
    """Closing a file does not free its lock if the process forked meanwhile: the child has it open too."""
    with file:
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class HeldVersion:
    """The cache's current version, kept from `clean` for as long as this object or a copy of it lives."""

    def __init__(self, cache: str, manifest: Manifest | None = None) -> None:
        self.cache, self.manifest = cache, manifest or read_manifest(cache)
        # If `clean` took this version away first, there is a newer one.
        while (
            not (files.is_remote(cache) or self._hold())
            and not manifest
            and (latest := read_manifest(cache)) != self.manifest
        ):
            self.manifest = latest

    def _hold(self) -> bool:
        try:
            descriptor = os.open(os.path.join(self.cache, self.manifest.version_file()), os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        except OSError:  # also on a file system without locks, where nothing can build or clean either
            return False
        return os.fstat(descriptor).st_nlink > 0

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldVersion, (self.cache, self.manifest)
