"""Who may write to a cache, and which versions readers hold."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO

from yoloprep.cache.lease import lease
from yoloprep.cache.manifest import MANIFEST, Manifest, read_manifest
from yoloprep.errors import CacheError
from yoloprep.storage import files, local, pathnames
from yoloprep.storage.entries import is_hidden
from yoloprep.storage.locks import LockableFile

LOCK = "yoloprep.lock"  # also what marks a folder as ours before its first commit


class Busy(CacheError):
    """Another process is writing to the cache."""


@contextlib.contextmanager
def writing(cache: str, removes_if_empty: bool = False) -> Iterator[None]:
    """Be the only writer. A folder that this creates is removed again if nothing came of it."""
    _refuse_foreign_folder(cache)
    if pathnames.is_remote(cache):
        files.write_if_changed(f"{cache}/{LOCK}", b"")
        claim = lease(cache)
    else:
        claim = _lock(cache, removes_if_empty or not local.is_taken(cache))
    with claim as alone:
        if not alone:
            raise Busy(f"Another yoloprep is writing to {cache}. Wait for it to finish, then run this again.")
        yield


@contextlib.contextmanager
def _lock(cache: str, removes_if_empty: bool) -> Iterator[bool]:
    local.make_folder(cache)
    with LockableFile(f"{cache}/{LOCK}", "ab") as lock:
        alone = lock.try_lock()
        try:
            yield alone
        finally:
            if alone and removes_if_empty and list(files.entries(cache)) == [LOCK] and lock.try_remove():
                local.remove_if_empty(cache)


def _refuse_foreign_folder(cache: str) -> None:
    names = sorted(name for name in files.entries(cache) if not is_hidden(name))
    if not names or LOCK in names:
        return
    if MANIFEST in names and b'"format": "yoloprep"' in files.read_range(pathnames.join(cache, MANIFEST), 0, 100):
        return
    raise CacheError(f"{cache} is not a cache, and not empty: it holds {names[0]}. Give a new or an empty folder.")


class HeldVersion:
    """A version of a cache, kept from `clean` for as long as this object or a copy of it lives."""

    def __init__(self, cache: str, manifest: Manifest | None = None) -> None:
        """Of the current version, unless `manifest` is given."""
        self.cache = cache
        self.manifest = manifest or read_manifest(cache)
        self._files: list[BinaryIO] = []
        if pathnames.is_remote(cache):  # a bucket has no locks
            return
        while not self._hold() and manifest is None:
            latest = read_manifest(cache)  # if `clean` took our version away first, there is a newer one
            if latest == self.manifest:
                break
            self.manifest = latest

    def _hold(self) -> bool:
        try:
            version = LockableFile(f"{self.cache}/{self.manifest.version_file()}", "rb")
            weakref.finalize(self, version.file.close)  # unlocking in a forked child would end its parent's hold too
            self._files.append(version.file)
            return version.wait_for_lock(shared=True)
        except OSError:  # also on a file system without locks, where nothing can build or clean either
            return False

    def close(self) -> None:
        """Let go at once, as before its folder is deleted."""
        for file in self._files:
            file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cache, self.manifest)
