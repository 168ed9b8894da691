"""Gathering the parts into one dataset, and sorting each split into rect batches."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.building.indexing import SHARED_FILES, IndexedPart, summed_by_file
from yoloprep.building.job import Job
from yoloprep.building.ledger import findings_table
from yoloprep.building.parts import in_order
from yoloprep.cache.manifest import NamedFile, StoredFile
from yoloprep.cache.shards import stored_as_named
from yoloprep.cache.tables import RECT, write_table
from yoloprep.findings import Finding
from yoloprep.geometry.sizes import aspect_ratios, rect_order, rect_shapes
from yoloprep.support.ragged import lists_of

VALIDATION_PAD = 0.5  # in strides
PARTS_AT_ONCE = 32


@dataclass(frozen=True)
class IndexedDataset:
    parts: list[IndexedPart]
    rect_files: dict[str, NamedFile]  # by split
    part_files: dict[str, StoredFile]  # all that the parts need
    live_bytes: dict[str, int]  # by shard
    # Of the findings that only the whole dataset shows:
    late_counts: Counter[str] = field(default_factory=Counter)
    late_examples: dict[str, Finding] = field(default_factory=dict)  # the first of each code
    late_files: list[NamedFile] = field(default_factory=list)

    @property
    def examples(self) -> list[Finding]:
        """Of the findings that no part's tally counts. The first of each code is among them."""
        return [*self.parts[0].dataset_findings, *self.late_examples.values()]

    @property
    def finding_counts(self) -> Counter[str]:
        return Counter(finding.code for finding in self.parts[0].dataset_findings) + self.late_counts

    def with_findings(self, findings: list[Finding], images: list[str | None], job: Job) -> IndexedDataset:
        if not findings:
            return self
        examples = dict(self.late_examples)
        for finding in findings:
            examples.setdefault(finding.code, finding)
        counts = self.late_counts + Counter(finding.code for finding in findings)
        file = write_table(job.output, "index/findings", findings_table(findings, images))
        return replace(self, late_counts=counts, late_examples=examples, late_files=[*self.late_files, file])


def compute_rect_batches(unordered: Iterable[IndexedPart], job: Job) -> IndexedDataset:
    parts = in_order(unordered, lambda part: part.number)
    settings = job.settings
    rect_files = {}
    for split in dict.fromkeys(part.split for part in parts):
        aspects = aspect_ratios(np.concatenate([part.hashes.original_hw for part in parts if part.split == split]))
        order = rect_order(aspects)
        pad = 0.0 if split == "train" else VALIDATION_PAD
        heights, widths = rect_shapes(aspects[order], settings.batch_size, settings.img_size, settings.stride, pad).T
        batches = lists_of(order, np.bincount(np.arange(len(order)) // settings.batch_size))
        table = pa.table([batches, heights, widths], schema=RECT)
        rect_files[split] = write_table(job.output, f"index/rect-{split}", table)
    shared = _shared_files(parts)
    part_files = {each["name"]: stored_as_named(each["name"], each["size"]) for each in shared}
    part_files |= {name: file for part in parts for name, file in part.own_files.items()}
    live_bytes = {each["name"]: each["live_bytes"] for each in shared if each["live_bytes"]}
    return IndexedDataset(parts, rect_files, part_files, live_bytes)


def _shared_files(parts: list[IndexedPart]) -> list[dict[str, Any]]:
    """Each part may use every shard, so they are summed a few parts at a time."""
    totals = SHARED_FILES.empty_table()
    for start in range(0, len(parts), PARTS_AT_ONCE):
        totals = summed_by_file([totals, *(part.shared_files.unpacked() for part in parts[start:][:PARTS_AT_ONCE])])
    return list(totals.to_pylist())
