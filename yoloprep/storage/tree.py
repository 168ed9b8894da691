"""A view of the source's folders that lists each one once."""

import time
from array import array
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import xxhash

from yoloprep.errors import DataError
from yoloprep.storage import local, pathnames
from yoloprep.storage.entries import Listing
from yoloprep.storage.file_names import FileNames
from yoloprep.storage.files import overlapped
from yoloprep.storage.pathnames import is_remote, real_path
from yoloprep.storage.system import system
from yoloprep.support.text import fold

# File systems round their clocks, some to 2 s. A file this young could change again and keep its stamp.
SETTLING_NS = 3 * 10**9


class Stat(NamedTuple):
    size: int
    stamp: int | None  # differs after any change to the file; None if that cannot be promised


class _Objects(NamedTuple):
    """What a bucket's listing told of the files in a folder, in the order of their names."""

    listed_ns: int
    sizes: array
    mtimes_ns: array


class FileTree:
    def __init__(self) -> None:
        self._listings: dict[str, Listing | None] = {}
        self._objects: dict[str, _Objects] = {}  # by folder
        self._listed_in_depth: tuple[str, ...] = ()
        self._links_below: dict[str, bool] = {}  # by real path
        self._spellings: dict[str, str] = {}

    def listing(self, folder: str) -> Listing:
        """Empty for a folder that does not exist."""
        return self._list(folder) or Listing()

    def is_folder(self, path: str) -> bool:
        return self._list(path) is not None

    def is_file(self, path: str) -> bool:
        folder, name = pathnames.split(path)
        return name in self.listing(folder).files

    def as_listed(self, path: str) -> str:
        """With each part spelled as its folder lists it.

        Windows and macOS open DATA for data. Without this, one file would count as two, or as missing.
        """
        parent, name = pathnames.split(path)
        if is_remote(path) or not (parent and name):
            return path
        if path not in self._spellings:
            parent = self.as_listed(parent)
            self._spellings[path] = pathnames.join(parent, self._listed_name(parent, name))
        return self._spellings[path]

    def _listed_name(self, folder: str, name: str) -> str:
        other_spelling = name.swapcase() if name.isascii() else name
        if other_spelling == name and name.isascii():
            return name
        if not all(local.is_taken(pathnames.join(folder, each)) for each in (other_spelling, name)):
            return name  # so where letter case counts, the folder is not listed
        try:
            listing = self.listing(folder)
        except OSError:
            return name
        if name in listing.folders or name in listing.files:
            return name
        return next((each for each in (*listing.folders, *listing.files) if fold(each) == fold(name)), name)

    def walk(self, top: str) -> Iterator[tuple[str, FileNames]]:
        """Each folder at or below this one, with its sorted file names.

        Links are followed last. A folder that was seen under another name is walked again only if no links lie below
        it, so links that form circles or webs cost no more than their number.
        """
        seen: set[str] = set()
        pending = deque([(top, real_path(top))])
        while pending:
            folder, real = pending.popleft()
            if real in seen and self._has_links_below(real):
                continue
            seen.add(real)
            listing = self.listing(folder)
            yield folder, listing.visible_files
            below = {name: pathnames.join(folder, name) for name in listing.visible_folders}
            list(overlapped(self._list, below.values()))
            links = listing.linked_folders
            pending.extend((path, real_path(path)) for name, path in below.items() if name in links)
            pending.extendleft(
                (below[name], pathnames.join(real, name)) for name in reversed(below) if name not in links
            )

    def _has_links_below(self, folder: str) -> bool:
        if folder not in self._links_below:
            listing = self.listing(folder)
            self._links_below[folder] = any(
                name in listing.linked_folders or self._has_links_below(pathnames.join(folder, name))
                for name in listing.visible_folders
            )
        return self._links_below[folder]

    def refuse_dead_link(self, path: str) -> None:
        """Stop if this path is missing because it, or a folder above it, is a link that leads nowhere."""
        if is_remote(path) or self.is_folder(path):
            return
        parent, name = pathnames.split(path)
        if target := name and local.dead_links_target(path):
            raise DataError(f"{path} is a link to {target}, which is not there. Mount its drive, or delete the link.")
        if name and parent:
            self.refuse_dead_link(parent)

    def stat(self, path: str) -> Stat | None:
        if is_remote(path):
            return self._stat_as_listed(path)
        try:
            size, changed_ns, mtime_ns, inode = system.file_state(system.native(path))
        except OSError, ValueError:
            return None
        # The time of the last change catches an edit that restores the size and the mtime.
        return Stat(size, None) if changed_ns is None else _stat(time.time_ns(), size, changed_ns, mtime_ns, inode)

    def _stat_as_listed(self, url: str) -> Stat | None:
        folder, name = pathnames.split(url)
        place = self.listing(folder).files.place_of(name)
        if place is None:
            return None
        objects = self._objects[folder]
        return _stat(objects.listed_ns, objects.sizes[place], objects.mtimes_ns[place])

    def _list(self, folder: str) -> Listing | None:
        if folder not in self._listings:
            if not is_remote(folder):
                self._listings[folder] = local.listing(folder)
            elif not folder.startswith(self._listed_in_depth):
                self._list_bucket(folder)
        return self._listings.setdefault(folder, None)

    def _list_bucket(self, top: str) -> None:
        from yoloprep.storage import bucket  # pyarrow is slow to import

        began = time.time_ns()
        for folder, found in bucket.listings(top).items():
            folders = frozenset(name for name, each in found.items() if each.is_folder)
            names = FileNames(found.keys() - folders)
            sizes = array("q", (found[name].size for name in names))
            mtimes_ns = array("q", (found[name].mtime_ns for name in names))
            self._objects[folder] = _Objects(began, sizes, mtimes_ns)
            self._listings[folder] = Listing(names, folders)
        if bucket.lists_recursively(top):
            self._listed_in_depth += (f"{top}/",)


def _stat(now_ns: int, size: int, changed_ns: int, mtime_ns: int = 0, inode: int = 0) -> Stat:
    settled = now_ns - changed_ns > SETTLING_NS
    return Stat(size, make_stamp(b"%d %d %d %d" % (size, changed_ns, mtime_ns, inode)) if settled else None)


def make_stamp(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data)
