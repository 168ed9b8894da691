"""Finding the files that lists and YAML files name, even when they were written on another machine."""

import os
import re
from collections.abc import Iterable, Sequence

from yoloprep.errors import DataError
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Reference
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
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

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = {}
        self._by_tail: dict[Tail, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(fold(pathnames.basename(path)), []).append(path)

    def longest(self, written: str) -> tuple[int, list[str]]:
        """The length of the longest tail that matches, and the paths that have it."""
        parts = _parts(written)
        for path in self._by_name.pop(parts[-1], []) if parts else []:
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


def locate_images(search: Search, written_paths: Sequence[str], bases: Sequence[str]) -> list[Reference]:
    """Each image: relative to one of `bases`, else by the longest matching tail below the root, else as missing."""
    written_paths = [_as_file_name(written.strip()) for written in written_paths]
    references: list[Reference] = []
    folders: dict[str, list[str]] = {}
    lost: dict[str, list[int]] = {}  # by the folder as written
    for written in written_paths:
        cut = max(written.rfind("/"), written.rfind("\\")) + 1
        folder = written[:cut]
        name = written[cut:]
        if folder not in folders:
            folders[folder] = places(search, folder, bases)
        place = next((place for place in folders[folder] if name in search.tree.listing(place).files), None)
        if place is None:
            lost.setdefault(folder, []).append(len(references))
        references.append(Reference(written if place is None else f"{place.rstrip('/')}/{name}"))

    if lost and search.root not in search.tails:
        search.tails[search.root] = _Tails(search.paths_ending(""))
    for folder, indices in lost.items():
        for place in folders[folder]:
            search.tree.refuse_dead_link(place)
        matches = [search.tails[search.root].longest(written_paths[index]) for index in indices]
        # An image that matches worse than the others of its folder is missing: what it matches is another image.
        needed = max(1, *(length for length, _ in matches))
        homes = {place for place in folders[folder] if any(map(is_image, search.tree.listing(place).files))}
        for index, (length, paths) in zip(indices, matches, strict=True):
            written = written_paths[index]
            paths = [path for path in paths if pathnames.dirname(path) in homes] if homes else paths
            if paths and (homes or length == needed):
                references[index] = Reference(_only(written, paths), guessed_from=written)
            else:
                references[index] = _missing(search, written, bases)
    return references


def locate_entry(search: Search, written: str, bases: Sequence[str]) -> Reference:
    """A folder or a list file, given as the `image` of a Reference."""
    for place in places(search, written, bases):
        search.tree.refuse_dead_link(place)
        if search.tree.is_folder(place) or search.tree.is_file(place):
            return Reference(place)
    is_file = "." in _parts("root/" + written)[-1]
    length, matches = _Tails([*search.contents, *(search.paths_ending("") if is_file else [])]).longest(written)
    if length == 1 and _parts(written)[-1] == "images":  # every split's folder is called that
        matches = [path for path in matches if search.root in (path, pathnames.dirname(path))]
    if matches:
        return Reference(_only(written, matches), guessed_from=written)
    return _missing(search, written, bases)


def _missing(search: Search, written: str, bases: Sequence[str]) -> Reference:
    tried = places(search, written, bases)
    return Reference(tried[0], places_tried=path_text(f"tried {', '.join(tried)}, and by name below {search.root}"))
