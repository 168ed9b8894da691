"""Who may write to a cache, and which versions readers hold."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Any

from yoloprep.cache.lease import lease
from yoloprep.cache.manifest import MANIFEST, Manifest, read_manifest
from yoloprep.errors import CacheError
from yoloprep.storage import files
from yoloprep.storage.locks import is_deleted, try_lock, unlocked_after, wait_for_lock
from yoloprep.storage.tree import is_hidden

LOCK = "yoloprep.lock"  # also what marks a folder as ours before its first commit


class Busy(CacheError):
    """Another process is writing to the cache."""


@contextlib.contextmanager
def writing(cache: str) -> Iterator[None]:
    """Be the only writer."""
    _refuse_foreign_folder(cache)
    if files.is_remote(cache):
        files.write_if_changed(f"{cache}/{LOCK}", b"")
    with lease(cache) if files.is_remote(cache) else _lock(cache) as alone:
        if not alone:
            raise Busy(f"Another yoloprep is writing to {cache}. Wait for it to finish, then run this again.")
        yield


@contextlib.contextmanager
def _lock(cache: str) -> Iterator[bool]:
    """The folder is created if need be, and removed again if nothing came of it."""
    is_new = not os.path.lexists(cache)
    path = os.path.join(cache, LOCK)
    os.makedirs(cache, exist_ok=True)
    with unlocked_after(open(path, "ab")) as lock:
        alone = try_lock(lock) and not is_deleted(lock.fileno())
        try:
            yield alone
        finally:
            if alone and is_new and os.listdir(cache) == [LOCK]:
                os.unlink(path)
                os.rmdir(cache)


def _refuse_foreign_folder(cache: str) -> None:
    names = sorted(name for name in files.entries(cache) if not is_hidden(name))
    if not names or LOCK in names:
        return
    if MANIFEST in names and b'"format": "yoloprep"' in files.read_range(os.path.join(cache, MANIFEST), 0, 100):
        return
    raise CacheError(f"{cache} is not a cache, and not empty: it holds {names[0]}. Give a new or an empty folder.")


class HeldVersion:
    """A version of a cache, kept from `clean` for as long as this object or a copy of it lives."""

    def __init__(self, cache: str, manifest: Manifest | None = None) -> None:
        """Of the current version, unless `manifest` is given."""
        self.cache = cache
        self.manifest = manifest or read_manifest(cache)
        if files.is_remote(cache):  # a bucket has no locks
            return
        while not self._hold() and manifest is None:
            latest = read_manifest(cache)  # if `clean` took our version away first, there is a newer one
            if latest == self.manifest:
                break
            self.manifest = latest

    def _hold(self) -> bool:
        try:
            descriptor = os.open(os.path.join(self.cache, self.manifest.version_file()), os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            wait_for_lock(descriptor, shared=True)
        except OSError:  # also on a file system without locks, where nothing can build or clean either
            return False
        return not is_deleted(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldVersion, (self.cache, self.manifest)
