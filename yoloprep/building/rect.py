"""Gathering the parts into one dataset, and sorting each split into rect batches."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from yoloprep.building.indexing import IndexedPart
from yoloprep.building.job import Job
from yoloprep.building.parts import in_order
from yoloprep.cache.manifest import StoredFile
from yoloprep.cache.tables import RECT, write_table
from yoloprep.findings import Finding
from yoloprep.geometry.sizes import aspect_ratios, rect_order, rect_shapes


@dataclass(frozen=True)
class IndexedDataset:
    parts: list[IndexedPart]
    rect: dict[str, tuple[str, StoredFile]]  # by split
    twins: list[Finding] = field(default_factory=list)
    twins_file: tuple[str, StoredFile] | None = None

    @property
    def general(self) -> list[Finding]:
        """The findings that no part's tally counts."""
        return [*self.parts[0].general, *self.twins]


def compute_rect_batches(unordered: Iterable[IndexedPart], job: Job) -> IndexedDataset:
    parts = in_order(unordered, lambda part: part.number)
    settings, rect = job.settings, {}
    for split in dict.fromkeys(part.split for part in parts):
        aspects = aspect_ratios(np.concatenate([part.original_hw for part in parts if part.split == split]))
        order, pad = rect_order(aspects), 0.0 if split == "train" else 0.5
        shapes = rect_shapes(aspects[order], settings.batch_size, settings.img_size, settings.stride, pad)
        starts = np.append(np.arange(0, len(order), settings.batch_size), len(order)).astype(np.int32)
        table = pa.table([pa.ListArray.from_arrays(starts, order), shapes[:, 0], shapes[:, 1]], schema=RECT)
        rect[split] = write_table(job.output, f"index/rect-{split}", table)
    return IndexedDataset(parts, rect)
