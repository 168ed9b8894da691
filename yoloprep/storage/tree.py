"""A view of the source's folders that lists each one once."""

import errno
import os
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from stat import S_ISDIR
from typing import NamedTuple

import xxhash

from yoloprep.errors import DataError
from yoloprep.storage.files import is_remote, overlapped

# File systems round their clocks, some to 2 s. A file this young could change again and keep its stamp.
SETTLING_NS = 3 * 10**9


@dataclass(frozen=True)
class Listing:
    files: frozenset[str]
    folders: frozenset[str]
    linked_folders: frozenset[str] = frozenset()  # among the folders
    dead_links: frozenset[str] = frozenset()  # among the files, though they may have led to folders

    @cached_property
    def visible_files(self) -> list[str]:
        return sorted(name for name in self.files if not is_hidden(name))

    @cached_property
    def visible_folders(self) -> list[str]:
        return sorted(name for name in self.folders if not is_hidden(name))


class Stat(NamedTuple):
    size: int
    stamp: int | None  # differs after any change to the file; None if that cannot be promised


class FileTree:
    def __init__(self) -> None:
        self._listings: dict[str, Listing | None] = {}
        self._objects: dict[str, Stat] = {}
        self._listed_in_depth: tuple[str, ...] = ()
        self._links_below: dict[str, bool] = {}  # by real path

    def listing(self, folder: str) -> Listing:
        """Empty for a folder that does not exist."""
        return self._list(folder) or Listing(frozenset(), frozenset())

    def is_folder(self, path: str) -> bool:
        return self._list(path) is not None

    def is_file(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return name in self.listing(folder).files

    def walk(self, top: str) -> Iterator[tuple[str, list[str]]]:
        """Each folder at or below this one, with its sorted file names.

        Links are followed last. A folder that was seen under another name is walked again only if no links lie below
        it, so links that form circles or webs cost no more than their number.
        """
        seen: set[str] = set()
        pending = deque([(top, _real_path(top))])
        while pending:
            folder, real = pending.popleft()
            if real in seen and self._has_links_below(real):
                continue
            seen.add(real)
            listing = self.listing(folder)
            yield folder, listing.visible_files
            below = {name: os.path.join(folder, name) for name in listing.visible_folders}
            list(overlapped(self._list, below.values()))
            links = listing.linked_folders
            pending.extend((path, _real_path(path)) for name, path in below.items() if name in links)
            pending.extendleft((below[name], os.path.join(real, name)) for name in reversed(below) if name not in links)

    def _has_links_below(self, folder: str) -> bool:
        if folder not in self._links_below:
            listing = self.listing(folder)
            self._links_below[folder] = any(
                name in listing.linked_folders or self._has_links_below(os.path.join(folder, name))
                for name in listing.visible_folders
            )
        return self._links_below[folder]

    def refuse_dead_link(self, path: str) -> None:
        """Stop if this path is missing because it, or a folder above it, is a link that leads nowhere."""
        if is_remote(path) or self.is_folder(path):
            return
        parent, name = os.path.split(path)
        if name and os.path.islink(path) and not os.path.exists(path):
            raise DataError(
                f"{path} is a link to {os.readlink(path)}, which is not there. Mount its drive, or delete the link."
            )
        if name and parent:
            self.refuse_dead_link(parent)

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
                self._listings[folder] = _list_local(folder)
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
            folders = frozenset(name for name, each in found.items() if each.is_folder)
            self._listings[folder] = Listing(frozenset(found) - folders, folders)
        if bucket.lists_recursively(top):
            self._listed_in_depth += (f"{top}/",)


def _real_path(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)


def _list_local(folder: str) -> Listing | None:
    """A folder that cannot be listed is an error: it may hold samples, which must not vanish in silence."""
    if not os.path.isdir(folder):
        return None
    files: list[str] = []
    folders: list[str] = []
    linked_folders: list[str] = []
    dead_links: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_symlink():
                (folders if entry.is_dir() else files).append(entry.name)
                continue
            try:
                (linked_folders if S_ISDIR(entry.stat().st_mode) else files).append(entry.name)
            except OSError as error:  # a link to itself hides nothing
                (files if error.errno == errno.ELOOP else dead_links).append(entry.name)
    return Listing(
        frozenset(files + dead_links),
        frozenset(folders + linked_folders),
        frozenset(linked_folders),
        frozenset(dead_links),
    )


def _stat(now_ns: int, size: int, changed_ns: int, mtime_ns: int = 0, inode: int = 0) -> Stat:
    settled = now_ns - changed_ns > SETTLING_NS
    return Stat(size, make_stamp(b"%d %d %d %d" % (size, changed_ns, mtime_ns, inode)) if settled else None)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN")


def make_stamp(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data)
