"""Findings for duplicates within a split, and for leaks from train into the other splits."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building import thumbnails
from yoloprep.building.indexing import IndexedPart
from yoloprep.building.job import Job
from yoloprep.building.rect import IndexedDataset
from yoloprep.cache.tables import decode_table
from yoloprep.findings import Finding
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.storage import files
from yoloprep.support.components import first_equal
from yoloprep.support.ragged import lengths_of, starts_from
from yoloprep.support.text import counted
from yoloprep.verify.duplicates import NO_TWIN, Hashes, Twins

IMAGES_AT_ONCE = 2**15  # that have twins, and whose findings make one table


class _Pairs(NamedTuple):
    """By image, with NO_TWIN for none."""

    leaked_from: np.ndarray  # a twin in train, or one of its group there
    repeated: np.ndarray  # an earlier twin in its split
    compared: np.ndarray  # the twin whose labels should be its own
    same_file: np.ndarray  # the first with its bytes


class _Index:
    """The rows of all the parts. They are read only when they are needed, which for most datasets is never."""

    def __init__(self, parts: list[IndexedPart], job: Job) -> None:
        self._paths = [f"{job.output}/{part.index_file}" for part in parts]
        counts = np.array([len(part.groups) for part in parts])
        self._starts = starts_from(counts)
        self.split_names = list(dict.fromkeys(part.split for part in parts))
        self.splits = np.repeat(np.array([self.split_names.index(part.split) for part in parts], np.int8), counts)

    def is_in(self, split: str) -> np.ndarray:
        return np.array([name == split for name in self.split_names])[self.splits]

    def rows(self, images: np.ndarray, columns: list[str]) -> Iterator[pa.Table]:
        """Of these images, which are sorted, a part at a time."""
        cuts = images.searchsorted(self._starts)
        needed = np.flatnonzero(np.diff(cuts))
        contents = files.overlapped(files.read, [self._paths[number] for number in needed])
        for number, data in zip(needed, contents, strict=True):
            yield decode_table(data, columns).take(images[cuts[number] : cuts[number + 1]] - self._starts[number])

    def described(self, images: np.ndarray) -> pa.Table:
        """Each one's path, its count of objects, and a digest of their classes. They are sorted, and not none."""
        return pa.concat_tables(map(_described, self.rows(images, ["path", "classes"]))).combine_chunks()


def _described(rows: pa.Table) -> pa.Table:
    classes = rows["classes"].combine_chunks()
    counts = lengths_of(classes)
    codes = np.random.default_rng(0).integers(2**63, size=(pc.max(classes.flatten()).as_py() or 0) + 1, dtype=np.uint64)
    running_sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(codes[np.asarray(classes.flatten())])])
    digests = np.diff(running_sums[starts_from(counts)])
    return pa.table({"path": rows["path"].cast(pa.large_string()), "count": counts, "digest": digests})


def find_duplicates(dataset: IndexedDataset, job: Job) -> IndexedDataset:
    """An image gets at most one finding for an earlier twin in its split, and one for a twin or its group in train."""
    if _are_one_clip(dataset.parts):
        return dataset
    index = _Index(dataset.parts, job)
    pairs = _pairs_of(dataset, index, job)
    images = np.flatnonzero((pairs.repeated != NO_TWIN) | (pairs.leaked_from != NO_TWIN) | (pairs.compared != NO_TWIN))
    if not len(images):
        return dataset
    is_a_twin = np.zeros(len(index.splits), bool)
    for others in (pairs.repeated, pairs.leaked_from, pairs.compared):
        is_a_twin[others[others != NO_TWIN]] = True
    twins = _Described.of(np.flatnonzero(is_a_twin), index)
    for start in range(0, len(images), IMAGES_AT_ONCE):
        findings = _findings(_Described.of(images[start : start + IMAGES_AT_ONCE], index), twins, pairs, index)
        dataset = dataset.with_findings(findings, [finding.file for finding in findings], job)
    return dataset


def _are_one_clip(parts: list[IndexedPart]) -> bool:
    if not all(part.are_frames.all() for part in parts):
        return False
    return len({(part.split, group) for part in parts for group in np.unique(part.groups).tolist()}) == 1


def _pairs_of(dataset: IndexedDataset, index: _Index, job: Job) -> _Pairs:
    parts = dataset.parts
    twins = _twins_of(dataset, index, job)
    repeated = np.full(len(index.splits), NO_TWIN)
    for inside in map(index.is_in, index.split_names):
        np.copyto(repeated, twins.earlier(inside), where=inside)
    in_train = index.is_in("train")  # the first split, so its images come before all others
    twin_in_train = twins.across(~in_train, in_train)
    groups = np.concatenate([part.groups for part in parts])
    leaked_from = np.where(twin_in_train == NO_TWIN, _group_in_train(groups, in_train), twin_in_train)

    # Tiles have their file's hashes, so the first speaks for all. A video's frames are meant to be alike.
    repeated[np.concatenate([part.are_frames for part in parts]) & (groups == groups[repeated])] = NO_TWIN
    are_later_tiles = np.concatenate([part.are_later_tiles for part in parts])
    repeated[are_later_tiles] = leaked_from[are_later_tiles] = NO_TWIN

    compared = np.where(repeated == NO_TWIN, twin_in_train, repeated)
    labelled_splits = {part.split for part in parts if part.tally.boxes}
    for split in index.split_names:
        if job.settings.tile or split not in labelled_splits:  # a tile has only some of its file's objects
            compared[index.is_in(split)] = NO_TWIN
    return _Pairs(leaked_from, repeated, compared, twins.same_file)


def _twins_of(dataset: IndexedDataset, index: _Index, job: Job) -> Twins:
    parts = dataset.parts
    memo_paths = [f"{job.output}/{part.memo.file}" for part in parts]
    stored = thumbnails.StoredThumbnails(job.cache, memo_paths, dataset.part_files, PixelFormat.of(parts[0].facts))
    return Twins(
        Hashes.joined([part.hashes for part in parts]),
        lambda images: stored.of(images, pa.concat_tables(index.rows(images, thumbnails.COLUMNS))),
    )


def _group_in_train(groups: np.ndarray, in_train: np.ndarray) -> np.ndarray:
    """For each image outside train, one of its group inside it."""
    found = np.full(len(groups), NO_TWIN)
    grouped = np.flatnonzero(groups)
    firsts = grouped[first_equal(groups[grouped])]
    found[grouped] = np.where(~in_train[grouped] & in_train[firsts], firsts, NO_TWIN)
    return found


class _Described(NamedTuple):
    images: np.ndarray
    rows: pa.Table

    @classmethod
    def of(cls, images: np.ndarray, index: _Index) -> _Described:
        return cls(images, index.described(images))

    def column(self, name: str, images: np.ndarray) -> pa.ChunkedArray:
        return self.rows[name].take(self.images.searchsorted(images))


def _findings(own: _Described, twins: _Described, pairs: _Pairs, index: _Index) -> list[Finding]:
    def about(images: np.ndarray, others: np.ndarray, codes: list[str], texts: Iterable[str | None]) -> list[Finding]:
        paths = own.column("path", images).to_pylist()
        twin_paths = twins.column("path", others[images]).to_pylist()
        splits = (index.split_names[number] for number in index.splits[images].tolist())
        rows = zip(codes, twin_paths, texts, paths, splits, strict=False)
        return [Finding(code, twin, text, file=path, split=split) for code, twin, text, path, split in rows]

    leaks, repeats, compared = (own.images[others[own.images] != NO_TWIN] for others in pairs[:3])
    findings = about(leaks, pairs.leaked_from, ["split-leak"] * len(leaks), itertools.repeat(None))
    are_exact = pairs.same_file[pairs.repeated[repeats]] == pairs.same_file[repeats]
    codes = ["duplicate-exact" if is_exact else "duplicate-near" for is_exact in are_exact.tolist()]
    findings += about(repeats, pairs.repeated, codes, itertools.repeat(None))

    differ = pc.not_equal(own.column("digest", compared), twins.column("digest", pairs.compared[compared]))
    images = compared[np.asarray(differ, bool)]
    counts = own.column("count", images).to_pylist(), twins.column("count", pairs.compared[images]).to_pylist()
    return findings + about(images, pairs.compared, ["twins-disagree"] * len(images), map(_difference, *counts))


def _difference(count: int, of_its_twin: int) -> str:
    if count == of_its_twin:
        return "their classes differ"
    return f"{counted(count, 'box', 'boxes')} against {of_its_twin:,}"
