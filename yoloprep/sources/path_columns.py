"""File names and paths as Arrow columns, in the bytes that the system has for them: they need not be Unicode."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.storage.file_names import FileNames
from yoloprep.support.components import members_by_root

BYTES = pa.large_binary()
NAMES_AT_ONCE = 2**10
LOOKUPS_AT_ONCE = 2**16
MOST_STRETCHES = 8
_NOTHING = pa.scalar(b"", BYTES)
_NO_NAMES = pa.array([], BYTES)


def names_column(names: Iterable[str]) -> pa.Array:
    """Of names that a folder lists, which hold no NUL."""
    batches = itertools.batched(names, NAMES_AT_ONCE, strict=False)
    return end_to_end(pa.array(os.fsencode("\0".join(batch)).split(b"\0"), BYTES) for batch in batches)


def texts_of(column: pa.Array) -> list[str]:
    """Of a column with no nulls."""
    return list(map(os.fsdecode, column.to_pylist()))


def stems_of(names: pa.Array) -> pa.Array:
    """Each name up to its last dot."""
    batches = (names.slice(start, NAMES_AT_ONCE) for start in range(0, len(names), NAMES_AT_ONCE))
    return end_to_end(pc.list_element(pc.split_pattern(each, b".", max_splits=1, reverse=True), 0) for each in batches)


def concatenated(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(first, second, _NOTHING)


def end_to_end(columns: Iterable[pa.Array]) -> pa.Array:
    """Of names. A single one is not copied."""
    filled = [column for column in columns if len(column)]
    return pa.concat_arrays(filled) if len(filled) > 1 else next(iter(filled), _NO_NAMES)


def places_among(values: pa.Array, others: pa.Array) -> pa.Array:
    """Where each value first is among the others, or null.

    A hash table takes 100 bytes an entry. Names mostly come sorted, so each stretch of them needs only a small one.
    """
    if len(others) <= LOOKUPS_AT_ONCE or not len(values):
        return pc.index_in(values, others)
    step = max(LOOKUPS_AT_ONCE, len(values) // MOST_STRETCHES)
    places = []
    for start in range(0, len(values), step):
        stretch = values.slice(start, step)
        lowest, highest = pc.min_max(stretch).values()
        near = pc.indices_nonzero(pc.and_(pc.greater_equal(others, lowest), pc.less_equal(others, highest)))
        places.append(near.take(pc.index_in(stretch, others.take(near))))
    return pa.concat_arrays(places)


def are_among(values: pa.Array, others: pa.Array) -> np.ndarray:
    if values.equals(others):
        return np.ones(len(values), bool)
    return np.asarray(places_among(values, others).is_valid())


def repeating(values: Sequence[str], picks: np.ndarray) -> pa.DictionaryArray:
    """`values[pick]` for each pick, and null for a negative one."""
    distinct = pa.array(map(os.fsencode, values), BYTES).dictionary_encode()
    indices = distinct.indices.take(pa.array(picks, mask=picks < 0))
    return compacted(pa.DictionaryArray.from_arrays(indices, distinct.dictionary))


def compacted(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """With only the values that are in use, in the order of their first use."""
    used = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))


class FilesOfAFolder(Sequence[str]):
    """Their paths, each made when it is asked for."""

    def __init__(self, folder: str, names: pa.Array) -> None:
        self._folder = folder
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, place: Any) -> str:
        return f"{self._folder}/{os.fsdecode(self._names[place].as_py())}"


class Paths(NamedTuple):
    """Each folder is held once. Both columns are null where there is no path."""

    prefixes: pa.DictionaryArray  # a folder and its slash
    names: pa.Array

    @classmethod
    def of(cls, paths: Sequence[str | None]) -> Self:
        encoded = [os.fsencode(path) if path else None for path in paths]
        prefixes = [path and path[: path.rfind(b"/") + 1] for path in encoded]
        names = [path and path[path.rfind(b"/") + 1 :] for path in encoded]
        return cls(pa.array(prefixes, BYTES).dictionary_encode(), pa.array(names, BYTES))

    def whole(self) -> pa.Array:
        return concatenated(self.prefixes.dictionary_decode(), self.names)

    def folders(self) -> list[str]:
        return [prefix[:-1] or "/" for prefix in texts_of(self.prefixes.dictionary)]

    def rows_by_folder(self) -> dict[str, np.ndarray]:
        if len(self.prefixes.dictionary) == 1 and not self.names.null_count:  # there may be thousands of such
            return {self.folders()[0]: np.arange(len(self.names))}
        rows = np.flatnonzero(self.names.is_valid())
        groups = members_by_root(np.asarray(self.prefixes.indices.drop_null())) if len(rows) else []
        return {folder: rows[members] for folder, members in zip(self.folders(), groups, strict=True)}

    def by_folder(self) -> Iterator[tuple[str, np.ndarray, pa.Array]]:
        """Each folder, with its rows and their names."""
        for folder, rows in self.rows_by_folder().items():
            is_one_stretch = rows[-1] - rows[0] + 1 == len(rows)  # which needs no copy
            yield folder, rows, self.names.slice(rows[0], len(rows)) if is_one_stretch else self.names.take(rows)

    def names_by_folder(self) -> dict[str, pa.Array]:
        return {folder: names for folder, _, names in self.by_folder()}

    def are_among(self, paths: Sequence[str]) -> np.ndarray:
        others = FilesByFolder([Paths.of(paths)])
        found = np.zeros(len(self.names), bool)
        for folder, rows, names in self.by_folder():
            found[rows] = others.has_each(folder, names)
        return found

    def first_rows(self) -> np.ndarray:
        """For each row, the first with the same path."""
        firsts = np.arange(len(self.names))
        for _, rows, names in self.by_folder():
            if not _rise(names):
                firsts[rows] = rows[np.asarray(places_among(names, names))]
        return firsts

    def order(self) -> np.ndarray:
        """The rows, sorted by their whole paths' bytes. Only a folder below another needs spelling out."""
        prefixes = self.prefixes.dictionary.to_pylist()
        ranks = np.zeros(len(prefixes), np.int32)
        remainders = [b""] * len(prefixes)
        rank = 0
        top = None
        for code in sorted(range(len(prefixes)), key=prefixes.__getitem__):
            if top is None or not prefixes[code].startswith(top):
                top = prefixes[code]
                rank += 1
            ranks[code] = rank
            remainders[code] = prefixes[code][len(top) :]
        codes = self.prefixes.indices
        below = concatenated(pa.array(remainders, BYTES).take(codes), self.names) if any(remainders) else self.names
        keys = pa.table({"top": ranks[np.asarray(codes)], "below": below})
        return np.asarray(pc.sort_indices(keys, [("top", "ascending"), ("below", "ascending")]))


class FilesByFolder:
    """A set of files."""

    def __init__(self, columns: Iterable[Paths]) -> None:
        self._names: dict[str, list[pa.Array]] = {}
        for paths in columns:
            for folder, _, names in paths.by_folder():
                self._names.setdefault(folder, []).append(names)
        self.folders = self._names.keys()
        self._as_text: dict[str, FileNames] = {}

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if folder not in self._as_text:
            self._as_text[folder] = FileNames(texts_of(self.names_in(folder or "/")))
        return name in self._as_text[folder]

    def names_in(self, folder: str) -> pa.Array:
        return end_to_end(self._names.get(folder, []))

    def has_each(self, folder: str, names: pa.Array) -> np.ndarray:
        return are_among(names, self.names_in(folder))


def _rise(names: pa.Array) -> bool:
    return len(names) < 2 or bool(pc.all(pc.less(names[:-1], names[1:])).as_py())
