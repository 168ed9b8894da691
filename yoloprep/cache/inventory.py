"""The files in a cache's folder that yoloprep wrote. It touches no others."""

import re

from yoloprep.cache.manifest import Manifest
from yoloprep.storage import files, local, pathnames
from yoloprep.storage.entries import TEMPORARY_SUFFIX

DAMAGED_SUFFIX = ".damaged"  # of an empty file beside a reused file that failed `verify`
THUMBNAILS_PREFIX = "memo/thumbnails-"
SCRATCH = "scratch"  # of runs whose workers share nothing but the cache
FOLDERS = ("", "shards", "index", "memo", "versions")
_HASH = "[0-9a-f]{32}"
_OURS = re.compile(
    rf"(shards/{_HASH}\.(npy|parquet)|(index|memo)/[a-z-]+-{_HASH}\.parquet)(\{DAMAGED_SUFFIX})?|versions/{_HASH}\.json"
    rf"|(\w+/)?{_HASH}\{TEMPORARY_SUFFIX}"
)


def our_files(cache: str) -> dict[str, int]:
    """Sizes by path within the cache, apart from the manifest and the lock."""
    listings = files.overlapped(files.entries, [pathnames.join(cache, folder).rstrip("/") for folder in FOLDERS])
    found = {
        pathnames.join(folder, name): entry
        for folder, listing in zip(FOLDERS, listings, strict=True)
        for name, entry in listing.items()
    }
    return {name: entry.size for name, entry in found.items() if _OURS.fullmatch(name) and not entry.is_folder}


def receipt_of(shard: str) -> str:
    """The table of what a shard holds. It is written as soon as the shard is, so it survives a crashed build."""
    return f"memo/shard-{pathnames.basename(shard).partition('.')[0]}.parquet"


def needed_by(manifest: Manifest) -> set[str]:
    shards = [name for name in manifest.files if name.startswith("shards/")]
    return {
        *manifest.files,
        manifest.version_file(),
        *map(receipt_of, shards),
        *(name + DAMAGED_SUFFIX for name in manifest.files if is_reused_unread(name)),
    }


def is_reused_unread(name: str) -> bool:
    """A build takes such a file over by its size alone. Other tables are checked as they are read."""
    return name.startswith(("shards/", THUMBNAILS_PREFIX))


def remove_temporary_files(cache: str) -> None:
    """What a killed writer left. No reader holds these, so the next writer may delete them."""
    files.remove_each(f"{cache}/{name}" for name in our_files(cache) if name.endswith(TEMPORARY_SUFFIX))
    scratch = f"{cache}/{SCRATCH}"
    runs = [f"{scratch}/{run}" for run in files.entries(scratch) if re.fullmatch(_HASH, run)]
    files.remove_each(f"{run}/{name}" for run in runs for name in files.entries(run))
    if not pathnames.is_remote(cache):
        for folder in (*runs, scratch):
            local.remove_if_empty(folder)
