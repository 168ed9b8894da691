"""Finding the files that lists and YAML files name, even when they were written on another machine."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from yoloprep.errors import DataError
from yoloprep.model.image_names import IMAGE_SUFFIXES
from yoloprep.sources.references import Reference
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.storage.file_names import FileNames
from yoloprep.storage.pathnames import is_of_another_system, resolve
from yoloprep.support.text import fold, path_text

Tail = tuple[str, ...]


def _parts(path: str) -> Tail:
    return tuple(part for part in re.split(r"[\\/]", fold(path)) if part not in ("", ".", ".."))


def _as_file_name(text: str) -> str:
    """As the system would list a file that is named so in UTF-8, whatever the locale."""
    return text if text.isascii() else os.fsdecode(text.encode(errors="surrogateescape"))


def places(search: Search, written: str, bases: Sequence[str]) -> list[str]:
    """Where a path leads as it is written."""
    path = pathnames.with_home_expanded(_as_file_name(written).replace("\\", "/").replace("\0", "?"))
    if is_of_another_system(path):
        return [_as_file_name(written)]
    return list(dict.fromkeys(search.tree.as_listed(resolve(base, path)) for base in bases))


class _Tails:
    """Local paths by every tail of theirs."""

    def __init__(self, contents: dict[str, FileNames], folders: Iterable[str] = ()) -> None:
        """Of these files and these folders. A path is spelled out only once its name is asked for."""
        self._groups = [(f"{folder}/", names) for folder, names in contents.items()]
        self._groups[:0] = [(path[: path.rfind("/") + 1], FileNames([pathnames.basename(path)])) for path in folders]
        self._starts = np.cumsum([0, *(len(names) for _, names in self._groups)])
        digests = np.fromiter((hash(fold(name)) for _, names in self._groups for name in names), np.int64)
        self._order = np.argsort(digests, kind="stable")
        self._digests = digests[self._order]
        self._known_digests: set[int] = set()
        self._by_tail: dict[Tail, list[str]] = {}

    def _new_paths_named(self, name: str) -> Iterator[str]:
        digest = hash(name)
        if digest in self._known_digests:
            return
        self._known_digests.add(digest)
        for place in self._order[self._digests.searchsorted(digest) : self._digests.searchsorted(digest, "right")]:
            group = self._starts.searchsorted(place, "right") - 1
            prefix, names = self._groups[group]
            yield prefix + names[place - self._starts[group]]

    def longest(self, written: str) -> tuple[int, list[str]]:
        """The length of the longest tail that matches, and the paths that have it."""
        parts = _parts(written)
        for path in self._new_paths_named(parts[-1]) if parts else []:
            local = _parts(path)
            for start in range(len(local)):
                self._by_tail.setdefault(local[start:], []).append(path)
        tail = next((parts[start:] for start in range(len(parts)) if parts[start:] in self._by_tail), ())
        return len(tail), self._by_tail.get(tail, [])


def _only(written: str, matches: list[str]) -> str:
    same_case = [path for path in matches if pathnames.basename(path) == re.split(r"[\\/]", written)[-1]]
    if len(matches) > 1 and len(same_case) != 1:
        raise DataError(
            f"{written} is not on this machine, and both {matches[0]} and {matches[1]} match it equally well. "
            "Correct the path, or move one of them away."
        )
    return (same_case or matches)[0]


def locate_images(
    search: Search, written_paths: Iterable[str], bases: Sequence[str]
) -> Iterator[tuple[int, Reference]]:
    """Each image with its number, in any order.

    It is relative to one of `bases`, else found by the longest matching tail below the root, else missing.
    """
    folders: dict[str, list[str]] = {}
    lost: dict[str, dict[int, str]] = {}  # by the folder as written
    for number, line in enumerate(written_paths):
        written = _as_file_name(line.strip())
        cut = max(written.rfind("/"), written.rfind("\\")) + 1
        folder = written[:cut]
        name = written[cut:]
        if folder not in folders:
            folders[folder] = places(search, folder, bases)
        place = next((place for place in folders[folder] if name in search.tree.listing(place).files), None)
        if place is None:
            lost.setdefault(folder, {})[number] = written
        else:
            yield number, Reference(f"{place.rstrip('/')}/{name}")
    for folder, own in lost.items():
        yield from zip(own, _guesses(search, list(own.values()), folders[folder], bases), strict=True)


def _guesses(search: Search, lost: list[str], tried: list[str], bases: Sequence[str]) -> Iterator[Reference]:
    """For the images of one folder as written, which are in none of the folders that were tried for it."""
    for place in tried:
        search.tree.refuse_dead_link(place)
    if search.root not in search.tails:
        search.tails[search.root] = _Tails(search.contents)
    matches = list(map(search.tails[search.root].longest, lost))
    # An image that matches worse than the others of its folder is missing: what it matches is another image.
    needed = max(1, *(length for length, _ in matches))
    homes = {place for place in tried if any(search.tree.listing(place).files.ending(*IMAGE_SUFFIXES))}
    for written, (length, paths) in zip(lost, matches, strict=True):
        paths = [path for path in paths if pathnames.dirname(path) in homes] if homes else paths
        if paths and (homes or length == needed):
            yield Reference(_only(written, paths), guessed_from=written)
        else:
            yield _missing(search, written, bases)


def locate_entry(search: Search, written: str, bases: Sequence[str]) -> Reference:
    """A folder or a list file, given as the `image` of a Reference."""
    for place in places(search, written, bases):
        search.tree.refuse_dead_link(place)
        if search.tree.is_folder(place) or search.tree.is_file(place):
            return Reference(place)
    is_file = "." in _parts("root/" + written)[-1]
    length, matches = _Tails(search.contents if is_file else {}, folders=search.contents).longest(written)
    if length == 1 and _parts(written)[-1] == "images":  # every split's folder is called that
        matches = [path for path in matches if search.root in (path, pathnames.dirname(path))]
    if matches:
        return Reference(_only(written, matches), guessed_from=written)
    return _missing(search, written, bases)


def _missing(search: Search, written: str, bases: Sequence[str]) -> Reference:
    tried = places(search, written, bases)
    return Reference(tried[0], places_tried=path_text(f"tried {', '.join(tried)}, and by name below {search.root}"))
