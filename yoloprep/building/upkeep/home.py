"""The caches that adapters build unasked: one folder for each dataset, and in it one cache for each size."""

import contextlib
import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from yoloprep.cache.inventory import our_files
from yoloprep.cache.locks import LOCK, Busy, writing
from yoloprep.cache.manifest import MANIFEST
from yoloprep.storage import files
from yoloprep.storage.locks import try_lock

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
    return os.path.join(home_folder(), f"{Path(origin).stem[:40]}-{key}")


def note_use(cache: str, origin: str) -> None:
    files.write_if_changed(os.path.join(os.path.dirname(cache), ORIGIN), os.fsencode(origin))
    os.utime(os.path.join(cache, LOCK))


def home_caches() -> list[HomeCache]:
    """The least recently used comes first. Half-built ones count too."""
    caches = []
    for lock in Path(home_folder()).glob(f"*/*/{LOCK}"):
        folder = lock.parent
        if not folder.name.isdecimal():
            continue
        note = folder.with_name(ORIGIN)
        origin = os.fsdecode(note.read_bytes()) if note.exists() else folder.parent.name
        unused_days = max(time.time() - lock.stat().st_mtime, 0) / SECONDS_A_DAY
        size_bytes = sum(our_files(str(folder)).values())
        caches.append(HomeCache(str(folder), origin, int(folder.name), size_bytes, unused_days))
    return sorted(caches, key=lambda cache: -cache.unused_days)


def try_delete(cache: str) -> bool:
    """False if a build or a loader is using it."""
    with contextlib.suppress(Busy), writing(cache), contextlib.ExitStack() as held:
        versions = [held.enter_context(open(path, "r+b")) for path in Path(cache).glob("versions/*.json")]
        if all(map(try_lock, versions)):
            _delete(cache)
            return True
    return False


def _delete(cache: str) -> None:
    """The manifest goes first and the lock last, so that what an interruption leaves is listed, and is no cache."""
    files.remove(os.path.join(cache, MANIFEST))
    files.remove_each(os.path.join(cache, name) for name in our_files(cache))
    shutil.rmtree(cache)
    parent = os.path.dirname(cache)
    if set(os.listdir(parent)) <= set(_NOTES):
        shutil.rmtree(parent)
