"""Batches in the form that YOLOv4 trainers take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from yoloprep.errors import UsageError
from yoloprep.geometry.boxes import corners_of
from yoloprep.support.ragged import ranks_within
from yoloprep.training.batches import AnyBatch, AnySample, Batch, TaskBatch, collate


class DarknetBatch(NamedTuple):
    images: torch.Tensor
    boxes: torch.Tensor


@dataclass(frozen=True)
class DarknetCollate:
    """Turns a batch into `(images, boxes)`, for `create_dataloader(collate=...)` or a DataLoader's `collate_fn`.

    `images` are float32 RGB (B, 3, H, W), from 0 to 1. `boxes` are float32 (B, max_boxes, 5): x1, y1, x2, y2 in pixels
    and then the class, padded with zeros.

    Args:
        max_boxes: A sample with more is an error. By default, each batch is padded to its fullest sample.

    Example:
        >>> loader = yoloprep.create_dataloader("cache", collate=yoloprep.DarknetCollate(max_boxes=90))
        >>> images, boxes = next(iter(loader))
    """

    max_boxes: int | None = None

    def __call__(self, samples: AnyBatch | Sequence[AnySample]) -> DarknetBatch:
        batch = samples if isinstance(samples, Batch | TaskBatch) else collate(samples)
        sample_count, _, height, width = batch.images.shape
        targets = batch.targets.numpy()
        owners = targets[:, 0].astype(int)
        counts = np.bincount(owners, minlength=sample_count)
        if self.max_boxes is not None and counts.max() > self.max_boxes:
            raise UsageError(
                f"The sample of {batch.paths[counts.argmax()]} has {counts.max()} boxes, and max_boxes is "
                f"{self.max_boxes}. Raise it, or leave it out to pad each batch to its fullest sample."
            )
        rows = np.column_stack([corners_of(targets[:, 2:], height, width), targets[:, 1]])
        boxes = np.zeros((sample_count, self.max_boxes or max(int(counts.max()), 1), 5), np.float32)
        boxes[owners, ranks_within(counts)] = rows
        # NumPy stays on this thread, and asks for huge pages.
        images = torch.from_numpy(np.divide(batch.images.numpy(), 255, dtype=np.float32))
        return DarknetBatch(images.pin_memory() if batch.images.is_pinned() else images, torch.from_numpy(boxes))
