"""Findings for duplicates within a split, and for leaks from train into the other splits."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from yoloprep.building.job import Job
from yoloprep.building.ledger import findings_table
from yoloprep.building.rect import IndexedDataset
from yoloprep.cache.tables import decode_table, write_table
from yoloprep.findings import Finding
from yoloprep.insight.duplicates import Hashes, find_twins
from yoloprep.ragged import starts_from
from yoloprep.storage import files


def find_duplicates(dataset: IndexedDataset, job: Job) -> IndexedDataset:
    """An image gets at most one finding for an earlier twin in its split, and one for a twin in train."""
    parts = dataset.parts
    hashes = Hashes(*map(np.concatenate, zip(*(part.hashes for part in parts), strict=True)))
    starts = starts_from(np.array([len(part.original_hw) for part in parts]))
    splits = np.repeat([part.split for part in parts], np.diff(starts))
    twins = find_twins(hashes)
    leaked_from = repeats = np.full(len(splits), -1)
    for split in {part.split for part in parts}:
        inside = splits == split
        earlier = twins.earlier(inside)
        repeats = np.where(inside, earlier, repeats)
        if split == "train":  # the first split, so its images come before all others
            leaked_from = np.where(inside, -1, earlier)
    if (np.maximum(leaked_from, repeats) < 0).all():
        return dataset

    paths = pa.concat_tables(decode_table(files.read(f"{job.output}/{part.index}"), ["path"]) for part in parts)["path"]
    kinds = np.where(twins.same_file[repeats] == twins.same_file, "duplicate-exact", "duplicate-near")
    findings = []
    for codes, twin in ((np.full(len(splits), "split-leak"), leaked_from), (kinds, repeats)):
        images = np.flatnonzero(twin >= 0)
        named = (paths.take(each).to_pylist() for each in (twin[images], images))
        rows = zip(codes[images].tolist(), *named, splits[images].tolist(), strict=True)
        findings += [Finding(code, before, file=path, split=split) for code, before, path, split in rows]
    stored = write_table(job.output, "index/findings", findings_table(findings, [finding.file for finding in findings]))
    return replace(dataset, twins=findings, twins_file=stored)
