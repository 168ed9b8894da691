"""Giving back the space that no version in use needs."""

import contextlib
import os
import time
from functools import partial
from typing import Any

from yoloprep.building.compaction import compact
from yoloprep.cache.inventory import DAMAGED_SUFFIX, needed_by, our_files, remove_temporary_files
from yoloprep.cache.locks import try_lock, writing
from yoloprep.cache.manifest import MANIFEST, UnreadableManifest, read_manifest
from yoloprep.errors import explained
from yoloprep.storage import files


def clean(cache: str | os.PathLike[str], keep_days: float = 7) -> dict[str, Any]:
    """Delete unreferenced files and compact mostly dead shards. What a running loader uses stays."""
    folder = files.absolute(cache)
    read_manifest(folder)
    with explained(), writing(folder):
        before = sum(our_files(folder).values())
        removed, held = _sweep(folder, keep_days)  # first, since compacting needs room
        manifest, compacted = compact(folder, read_manifest(folder))
        if compacted:
            manifest.commit(folder)
            more, held = _sweep(folder, keep_days)
            removed += more
        freed = before - sum(our_files(folder).values())
    return {"removed_files": removed, "compacted_shards": compacted, "freed_bytes": freed, "held_bytes": held}


def _sweep(cache: str, keep_days: float) -> tuple[int, int]:
    """Returns how many files went, and how many bytes stay only for readers of older versions."""
    remove_temporary_files(cache)
    sizes, current = our_files(cache), needed_by(read_manifest(cache))
    unused = sizes.keys() - current
    old = [name for name in unused if name.startswith("versions/")]
    if files.is_remote(cache):
        for version in _recent(cache, old, keep_days):
            with contextlib.suppress(UnreadableManifest):  # its upload failed, so it was never the current one
                unused -= needed_by(read_manifest(cache, version))
    else:
        for version in filter(partial(_is_held, cache), old):
            unused -= needed_by(read_manifest(cache, version))
    marks = {name for name in unused if name.endswith(DAMAGED_SUFFIX)}
    for names in (unused - marks, marks):  # a shard goes before the mark that it is damaged
        list(files.overlapped(files.remove, (f"{cache}/{name}" for name in names)))
    return len(unused), sum(sizes[name] for name in sizes.keys() - current - unused)


def _is_held(cache: str, version: str) -> bool:
    with open(os.path.join(cache, version), "r+b") as file:
        if free := try_lock(file):
            os.unlink(file.name)  # under the lock, so that a reader who was about to take it notices
    return not free


def _recent(cache: str, versions: list[str], keep_days: float) -> list[str]:
    """A bucket cannot say who reads it, so a version is kept for a while after the next one replaced it."""
    began = {f"versions/{name}": entry.mtime_ns for name, entry in files.entries(f"{cache}/versions").items()}
    latest, cutoff = files.entries(cache)[MANIFEST].mtime_ns, time.time_ns() - keep_days * 86400e9
    ended = {name: min((later for later in began.values() if later > began[name]), default=latest) for name in versions}
    return [name for name in versions if keep_days and ended[name] > cutoff]
