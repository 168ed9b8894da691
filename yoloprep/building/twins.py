"""Findings for duplicates within a split, and for leaks from train into the other splits."""

from functools import cache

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
from yoloprep.verify.duplicates import NO_TWIN, Hashes, ThumbnailReader, Twins


def find_duplicates(dataset: IndexedDataset, job: Job) -> IndexedDataset:
    """An image gets at most one finding for an earlier twin in its split, and one for a twin or its group in train."""
    parts = dataset.parts
    if _are_one_clip(parts):
        return dataset

    @cache
    def index() -> pa.Table:
        """Most datasets never need it."""
        contents = (files.read(f"{job.output}/{part.index_file}") for part in parts)
        return pa.concat_tables(decode_table(data, ["path", "classes", *thumbnails.COLUMNS]) for data in contents)

    memo_paths = [f"{job.output}/{part.memo.file}" for part in parts]
    stored = thumbnails.StoredThumbnails(job.cache, memo_paths, dataset.part_files, PixelFormat.of(parts[0].facts))
    splits = np.repeat([part.split for part in parts], [len(part.groups) for part in parts])
    same_file, repeats, in_train = _twins_of(parts, splits, lambda images: stored.of(images, index().take(images)))
    leaked_from = np.where(in_train == NO_TWIN, _group_in_train(parts, splits), in_train)
    # Tiles have their file's hashes, so the first speaks for all. A video's frames are meant to be alike.
    repeats[np.concatenate([part.are_frames for part in parts]) & _share_a_group(parts, repeats)] = NO_TWIN
    are_later_tiles = np.concatenate([part.are_later_tiles for part in parts])
    repeats[are_later_tiles] = leaked_from[are_later_tiles] = NO_TWIN
    if (repeats == NO_TWIN).all() and (leaked_from == NO_TWIN).all():
        return dataset

    paths = index()["path"]
    repeat_codes = np.where(same_file[repeats] == same_file, "duplicate-exact", "duplicate-near")
    findings = [
        *_findings(np.full(len(splits), "split-leak"), leaked_from, paths, splits),
        *_findings(repeat_codes, repeats, paths, splits),
    ]
    if not job.settings.tile:  # a tile has only some of its file's objects
        findings += _disagreements(np.where(repeats == NO_TWIN, in_train, repeats), index(), splits)
    return dataset.with_findings(findings, [finding.file for finding in findings], job)


def _are_one_clip(parts: list[IndexedPart]) -> bool:
    if not all(part.are_frames.all() for part in parts):
        return False
    return len({(part.split, group) for part in parts for group in np.unique(part.groups).tolist()}) == 1


def _share_a_group(parts: list[IndexedPart], twins: np.ndarray) -> np.ndarray:
    groups = np.concatenate([part.groups for part in parts])
    return np.asarray(groups == groups[twins])


def _twins_of(parts: list[IndexedPart], splits: np.ndarray, read: ThumbnailReader) -> tuple[np.ndarray, ...]:
    """By image: the first with its bytes, an earlier twin in its split, and a twin in train."""
    twins = Twins(Hashes.joined([part.hashes for part in parts]), read)
    repeats = np.full(len(splits), NO_TWIN)
    for split in dict.fromkeys(part.split for part in parts):
        inside = splits == split
        repeats[inside] = twins.earlier(inside)[inside]
    in_train = splits == "train"  # the first split, so its images come before all others
    return twins.same_file, repeats, twins.across(~in_train, in_train)


def _group_in_train(parts: list[IndexedPart], splits: np.ndarray) -> np.ndarray:
    """For each image outside train, one of its group inside it."""
    in_train = splits == "train"
    groups = np.concatenate([part.groups for part in parts])
    first_of_group = first_equal(groups)
    return np.where((groups != 0) & ~in_train & in_train[first_of_group], first_of_group, NO_TWIN)


def _disagreements(twins: np.ndarray, index: pa.Table, splits: np.ndarray) -> list[Finding]:
    """Of the images that do not have as many objects of each class as their twins."""
    classes = index["classes"].combine_chunks()
    counts = lengths_of(classes)
    codes = np.random.default_rng(0).integers(2**63, size=(pc.max(classes.flatten()).as_py() or 0) + 1, dtype=np.uint64)
    running_sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(codes[np.asarray(classes.flatten())])])
    digests = np.diff(running_sums[starts_from(counts)])
    in_a_labelled_split = np.isin(splits, np.unique(splits[counts > 0]))
    twins = np.where((twins != NO_TWIN) & (digests != digests[twins]) & in_a_labelled_split, twins, NO_TWIN)
    images = np.flatnonzero(twins != NO_TWIN)
    texts = [
        f"{counted(own, 'box', 'boxes')} against {other:,}" if own != other else "their classes differ"
        for own, other in zip(counts[images].tolist(), counts[twins[images]].tolist(), strict=True)
    ]
    findings = _findings(np.full(len(splits), "twins-disagree"), twins, index["path"], splits)
    return [finding._replace(after=text) for finding, text in zip(findings, texts, strict=True)]


def _findings(codes: np.ndarray, twins: np.ndarray, paths: pa.ChunkedArray, splits: np.ndarray) -> list[Finding]:
    """Each argument has a value for each image."""
    images = np.flatnonzero(twins != NO_TWIN)
    own_paths = paths.take(images).to_pylist()
    twin_paths = paths.take(twins[images]).to_pylist()
    rows = zip(codes[images].tolist(), own_paths, twin_paths, splits[images].tolist(), strict=True)
    return [Finding(code, before=twin, file=path, split=split) for code, path, twin, split in rows]
