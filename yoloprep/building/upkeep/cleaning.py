"""Giving back the space that no version in use needs."""

import contextlib
import os
import time
from typing import Any, NamedTuple

from yoloprep.building.upkeep.compaction import Compaction
from yoloprep.cache.inventory import DAMAGED_SUFFIX, needed_by, our_files, remove_temporary_files
from yoloprep.cache.locks import writing
from yoloprep.cache.manifest import MANIFEST, UnreadableManifest, read_manifest
from yoloprep.errors import explained
from yoloprep.storage import files, pathnames
from yoloprep.storage.locks import remove_unless_held
from yoloprep.support.keywords import public

NANOSECONDS_A_DAY = 86400e9


class _Swept(NamedTuple):
    removed_files: int
    held_bytes: int  # that stay only for readers of older versions


@public()
def clean(cache: str | os.PathLike[str], keep_days: float = 7) -> dict[str, Any]:
    """Delete the files that a cache no longer needs, and compact its mostly dead shards.

    What a running loader uses stays.

    Args:
        cache: A folder, or a gs:// or s3:// URL.
        keep_days: A bucket cannot say who reads it, so there a version stays this long after it was replaced.

    Returns:
        `removed_files`, `compacted_shards`, `freed_bytes`, and `held_bytes`, which older versions still hold.

    Example:
        >>> yoloprep.clean("cache")["freed_bytes"]
    """
    folder = pathnames.absolute(cache)
    read_manifest(folder)  # refuses a folder that is no cache, before a lock is made in it
    with explained(), writing(folder):
        bytes_before = sum(our_files(folder).values())
        sweeps = [_sweep(folder, keep_days)]  # first, since compacting needs room
        compaction = Compaction(folder, read_manifest(folder))
        if compaction.sparse_shards:
            compaction.run().commit(folder)
            sweeps.append(_sweep(folder, keep_days))
        return {
            "removed_files": sum(sweep.removed_files for sweep in sweeps),
            "compacted_shards": len(compaction.sparse_shards),
            "freed_bytes": bytes_before - sum(our_files(folder).values()),
            "held_bytes": sweeps[-1].held_bytes,
        }


def _sweep(cache: str, keep_days: float) -> _Swept:
    remove_temporary_files(cache)
    sizes = our_files(cache)
    not_current = sizes.keys() - needed_by(read_manifest(cache))
    unused = not_current - _held_by([name for name in not_current if name.startswith("versions/")], cache, keep_days)
    marks = {name for name in unused if name.endswith(DAMAGED_SUFFIX)}
    in_use = files.remove_each(f"{cache}/{name}" for name in unused - marks)
    # A shard goes before the mark that it is damaged.
    marks_in_use = {mark for mark in marks if f"{cache}/{mark.removesuffix(DAMAGED_SUFFIX)}" in in_use}
    files.remove_each(f"{cache}/{mark}" for mark in marks - marks_in_use)
    removed = {name for name in unused - marks_in_use if f"{cache}/{name}" not in in_use}
    return _Swept(len(removed), sum(sizes[name] for name in not_current - removed))


def _held_by(old_versions: list[str], cache: str, keep_days: float) -> set[str]:
    """The files that readers of these versions may still need."""
    held: set[str] = set()
    if pathnames.is_remote(cache):
        for version in _recently_replaced(cache, old_versions, keep_days):
            with contextlib.suppress(UnreadableManifest):  # its upload failed, so it was never the current one
                held |= needed_by(read_manifest(cache, version))
    else:
        for version in old_versions:
            if not remove_unless_held(pathnames.join(cache, version)):
                held |= needed_by(read_manifest(cache, version))
    return held


def _recently_replaced(cache: str, versions: list[str], keep_days: float) -> list[str]:
    if not keep_days:
        return []
    began = {f"versions/{name}": entry.mtime_ns for name, entry in files.entries(f"{cache}/versions").items()}
    last_commit = files.entries(cache)[MANIFEST].mtime_ns
    cutoff = time.time_ns() - keep_days * NANOSECONDS_A_DAY

    def replaced_at(version: str) -> int:
        return min((later for later in began.values() if later > began[version]), default=last_commit)

    return [version for version in versions if replaced_at(version) > cutoff]
