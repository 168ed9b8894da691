"""A view of the source's folders that lists each one once."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import xxhash

from yoloprep.storage.files import is_remote, overlapped

# File systems round their clocks, some to 2 s. A file this young could change again and keep its stamp.
SETTLING_NS = 3 * 10**9


@dataclass(frozen=True)
class Listing:
    files: frozenset[str]
    folders: frozenset[str]

    @cached_property
    def visible_files(self) -> list[str]:
        return sorted(name for name in self.files if not is_hidden(name))


class Stat(NamedTuple):
    size: int
    stamp: int | None  # differs after any change to the file; None if that cannot be promised


class FileTree:
    def __init__(self) -> None:
        self._listings: dict[str, Listing | None] = {}
        self._objects: dict[str, Stat] = {}
        self._listed_in_depth: tuple[str, ...] = ()

    def listing(self, folder: str) -> Listing:
        """Empty for a folder that does not exist."""
        return self._list(folder) or Listing(frozenset(), frozenset())

    def is_folder(self, path: str) -> bool:
        return self._list(path) is not None

    def is_file(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return name in self.listing(folder).files

    def walk(self, folder: str, _ancestors: frozenset[str] = frozenset()) -> Iterator[tuple[str, list[str]]]:
        """Each folder at or below this one with its sorted file names. Follows links, but not in circles."""
        real = folder if is_remote(folder) else os.path.realpath(folder)
        if real in _ancestors:
            return
        listing = self.listing(folder)
        yield folder, listing.visible_files
        below = [os.path.join(folder, name) for name in sorted(listing.folders) if not is_hidden(name)]
        list(overlapped(self._list, below))
        for child in below:
            yield from self.walk(child, _ancestors | {real})

    def stat(self, path: str) -> Stat | None:
        if is_remote(path):  # its folder's listing has told all
            return self._objects[path] if self.is_file(path) else None
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            return None
        # The ctime is what catches an edit that restores the size and the mtime: no program can set it.
        return _stat(time.time_ns(), found.st_size, found.st_ctime_ns, found.st_mtime_ns, found.st_ino)

    def _list(self, folder: str) -> Listing | None:
        if folder not in self._listings:
            if not is_remote(folder):
                self._listings[folder] = _listing(_list_local(folder))
            elif not folder.startswith(self._listed_in_depth):
                self._list_bucket(folder)
        return self._listings.setdefault(folder, None)

    def _list_bucket(self, top: str) -> None:
        from yoloprep.storage import bucket  # pyarrow is slow to import

        began = time.time_ns()
        for folder, found in bucket.listings(top).items():
            self._objects |= {
                f"{folder}/{name}": _stat(began, each.size, each.mtime_ns) for name, each in found.items()
            }
            self._listings[folder] = _listing({name: each.is_folder for name, each in found.items()})
        if bucket.lists_recursively(top):
            self._listed_in_depth += (f"{top}/",)


def _listing(is_folder_by_name: dict[str, bool] | None) -> Listing | None:
    if is_folder_by_name is None:
        return None
    folders = frozenset(name for name, is_folder in is_folder_by_name.items() if is_folder)
    return Listing(frozenset(is_folder_by_name.keys() - folders), folders)


def _list_local(folder: str) -> dict[str, bool] | None:
    """A folder that cannot be listed is an error: it may hold samples, which must not vanish in silence."""
    if not os.path.isdir(folder):
        return None
    with os.scandir(folder) as found:
        return {entry.name: entry.is_dir() for entry in found}


def _stat(now_ns: int, size: int, changed_ns: int, mtime_ns: int = 0, inode: int = 0) -> Stat:
    settled = now_ns - changed_ns > SETTLING_NS
    return Stat(size, make_stamp(b"%d %d %d %d" % (size, changed_ns, mtime_ns, inode)) if settled else None)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN")


def make_stamp(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data)
