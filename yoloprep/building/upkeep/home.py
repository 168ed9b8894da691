"""The caches that adapters build unasked: one folder for each dataset, and in it one cache for each size."""

import contextlib
import math
import os
import re
import time
from pathlib import PurePosixPath
from typing import NamedTuple

from yoloprep.cache.inventory import our_files
from yoloprep.cache.locks import LOCK, Busy, writing
from yoloprep.cache.manifest import MANIFEST
from yoloprep.storage import files, local, pathnames
from yoloprep.storage.locks import LockableFile

SECONDS_A_DAY = 86400
ORIGIN = "origin.txt"
_NOTES = (ORIGIN, "source.yaml", "names.yaml")  # that adapters write beside the caches


class HomeCache(NamedTuple):
    folder: str
    origin: str  # the source, as the user named it
    img_size: int
    size_bytes: int
    unused_days: float


def home_folder() -> str:
    return files.user_cache_folder("caches")


def folder_for(origin: str, *distinctions: object) -> str:
    """Of one source, read in one way."""
    key = files.checksum(repr([origin, *distinctions]).encode())[:12]
    return pathnames.join(home_folder(), f"{_label_of(origin)}-{key}")


def _label_of(origin: str) -> str:
    """Only for people who look into the folder."""
    return re.sub(r'[<>:"|?*\\]', "_", PurePosixPath(origin).stem[:40])


def note_use(cache: str, origin: str) -> None:
    files.write_if_changed(pathnames.join(pathnames.dirname(cache), ORIGIN), os.fsencode(origin))
    local.touch(pathnames.join(cache, LOCK))


def home_caches() -> list[HomeCache]:
    """The least recently used comes first. Half-built ones count too."""
    caches = []
    for folder in _folders_in(home_folder()):
        note = files.try_read(f"{folder}/{ORIGIN}", math.inf)
        origin = os.fsdecode(note) if isinstance(note, bytes) else pathnames.basename(folder)
        for cache in _folders_in(folder):
            img_size = pathnames.basename(cache)
            lock = files.entries(cache).get(LOCK) if img_size.isdecimal() else None
            if lock:
                unused_days = max(time.time() - lock.mtime_ns / 1e9, 0) / SECONDS_A_DAY
                caches.append(HomeCache(cache, origin, int(img_size), sum(our_files(cache).values()), unused_days))
    return sorted(caches, key=lambda cache: -cache.unused_days)


def _folders_in(folder: str) -> list[str]:
    found = files.entries(folder) if files.can_list(folder) else {}
    return [f"{folder}/{name}" for name, entry in found.items() if entry.is_folder]


def try_delete(cache: str) -> bool:
    """False if a build or a loader is using it."""
    try:
        with writing(cache, removes_if_empty=True):
            if not _try_emptying(cache):
                return False
    except Busy:
        return False
    parent = pathnames.dirname(cache)
    if files.entries(parent).keys() <= set(_NOTES):
        local.remove_tree(parent)
    return True


def _try_emptying(cache: str) -> bool:
    """The manifest goes first and the lock stays, so that what an interruption leaves is listed, and is no cache."""
    names = [name for name in our_files(cache) if name.startswith("versions/")]
    with contextlib.ExitStack() as held:
        versions = [held.enter_context(LockableFile(f"{cache}/{name}")) for name in names]
        if not all(version.try_lock() for version in versions):
            return False
        files.remove(f"{cache}/{MANIFEST}")
        for version in versions:
            version.try_remove()
    for name, entry in files.entries(cache).items():
        if name != LOCK:
            (local.remove_tree if entry.is_folder else local.remove)(f"{cache}/{name}")
    return True
