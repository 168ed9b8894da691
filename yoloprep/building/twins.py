"""Findings for duplicates within a split, and for leaks from train into the other splits."""

import numpy as np
import pyarrow as pa

from yoloprep.building.job import Job
from yoloprep.building.rect import IndexedDataset
from yoloprep.cache.tables import decode_table
from yoloprep.findings import Finding
from yoloprep.storage import files
from yoloprep.verify.duplicates import NO_TWIN, Hashes, find_twins


def find_duplicates(dataset: IndexedDataset, job: Job) -> IndexedDataset:
    """An image gets at most one finding for an earlier twin in its split, and one for a twin in train."""
    parts = dataset.parts
    splits = np.repeat([part.split for part in parts], [len(part.original_hw) for part in parts])
    twins = find_twins(Hashes.joined([part.hashes for part in parts]))
    repeats = np.full(len(splits), NO_TWIN)
    leaked_from = np.full(len(splits), NO_TWIN)
    for split in {part.split for part in parts}:
        inside = splits == split
        earlier = twins.earlier(inside)
        repeats[inside] = earlier[inside]
        if split == "train":  # the first split, so its images come before all others
            leaked_from[~inside] = earlier[~inside]
    if (repeats == NO_TWIN).all() and (leaked_from == NO_TWIN).all():
        return dataset

    indexes = (decode_table(files.read(f"{job.output}/{part.index_file}"), ["path"]) for part in parts)
    paths = pa.concat_tables(indexes)["path"]
    repeat_codes = np.where(twins.same_file[repeats] == twins.same_file, "duplicate-exact", "duplicate-near")
    findings = [
        *_findings(np.full(len(splits), "split-leak"), leaked_from, paths, splits),
        *_findings(repeat_codes, repeats, paths, splits),
    ]
    return dataset.with_findings(findings, [finding.file for finding in findings], job)


def _findings(codes: np.ndarray, twins: np.ndarray, paths: pa.ChunkedArray, splits: np.ndarray) -> list[Finding]:
    """Each argument has a value for each image."""
    images = np.flatnonzero(twins != NO_TWIN)
    own_paths = paths.take(images).to_pylist()
    twin_paths = paths.take(twins[images]).to_pylist()
    rows = zip(codes[images].tolist(), own_paths, twin_paths, splits[images].tolist(), strict=True)
    return [Finding(code, before=twin, file=path, split=split) for code, path, twin, split in rows]
