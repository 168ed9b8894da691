"""Gathering the parts into one dataset, and sorting each split into rect batches."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from yoloprep.building.indexing import IndexedPart
from yoloprep.building.job import Job
from yoloprep.building.ledger import findings_table
from yoloprep.building.parts import in_order
from yoloprep.cache.manifest import NamedFile, StoredFile
from yoloprep.cache.tables import RECT, write_table
from yoloprep.findings import Finding
from yoloprep.geometry.sizes import aspect_ratios, rect_order, rect_shapes
from yoloprep.support.ragged import lists_of

VALIDATION_PAD = 0.5  # in strides


@dataclass(frozen=True)
class IndexedDataset:
    parts: list[IndexedPart]
    rect_files: dict[str, NamedFile]  # by split
    late_findings: list[Finding] = field(default_factory=list)  # that only the whole dataset shows
    late_files: list[NamedFile] = field(default_factory=list)  # their tables

    @property
    def findings(self) -> list[Finding]:
        """Those that no part's tally counts."""
        return [*self.parts[0].dataset_findings, *self.late_findings]

    @property
    def part_files(self) -> dict[str, StoredFile]:
        return {name: file for part in self.parts for name, file in part.files.items()}

    def with_findings(self, findings: list[Finding], images: list[str | None], job: Job) -> "IndexedDataset":
        if not findings:
            return self
        file = write_table(job.output, "index/findings", findings_table(findings, images))
        return replace(self, late_findings=[*self.late_findings, *findings], late_files=[*self.late_files, file])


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
    return IndexedDataset(parts, rect_files)
