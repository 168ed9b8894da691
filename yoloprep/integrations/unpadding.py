"""Samples without their letterboxes, for models that pad images in their own way."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from yoloprep.augment.kernel.floats import write_floats
from yoloprep.geometry.boxes import corners_of
from yoloprep.geometry.letterbox import MovedShapes, Shapes
from yoloprep.support.buffers import BufferPool
from yoloprep.training.batches import AnyBatch, AnySample, Batch, TaskBatch, batch_of_one, masks_from_map, task_fields

SPARE_BUFFERS = 3
THINNEST_BOX = 0.01  # px. Models refuse a box whose sides meet in float32.
_POOLS = {dtype: BufferPool(SPARE_BUFFERS) for dtype in (torch.float32, torch.int64)}


class Unpadded(NamedTuple):
    """One sample. Its labels are in the pixels of its crop."""

    frame: np.ndarray  # uint8 (C, H, W), with the padding
    crop_xyxy: tuple[int, int, int, int]
    path: str
    shapes: Shapes | None  # how the original lies in the crop; None if it was augmented
    classes: np.ndarray
    boxes_xyxy: np.ndarray
    masks: np.ndarray | None  # uint8 (N, height, width)
    keypoints: np.ndarray | None

    @property
    def size_hw(self) -> tuple[int, int]:
        left, top, right, bottom = self.crop_xyxy
        return bottom - top, right - left

    def write_pixels(self, out: np.ndarray, gains: np.ndarray, offsets: np.ndarray) -> None:
        write_floats(self.frame, self.crop_xyxy, gains, offsets, out)


def unpadded(samples: AnyBatch | Sequence[AnySample], crops_augmented: bool = True) -> list[Unpadded]:
    """From a batch of the loader, or from a DataLoader's list of samples."""
    batches = [samples] if isinstance(samples, Batch | TaskBatch) else map(batch_of_one, samples)
    return [picture for batch in batches for picture in _of_batch(batch, crops_augmented)]


def new_tensor(shape: tuple[int, ...], dtype: torch.dtype, like: object) -> torch.Tensor:
    """Pinned if the batch `like` is. Otherwise it reuses memory, since fresh pages cost more than filling them."""
    if isinstance(like, Batch | TaskBatch) and like.images.is_pinned():
        return torch.empty(shape, dtype=dtype, pin_memory=True)
    memory = _POOLS[dtype].take((math.prod(shape) * dtype.itemsize,))
    return torch.from_numpy(memory.view(np.float32 if dtype.is_floating_point else np.int64).reshape(shape))


def _of_batch(batch: AnyBatch, crops_augmented: bool) -> Iterator[Unpadded]:
    images, targets, paths, all_shapes = batch
    fields = task_fields(batch)
    rows = targets.numpy()
    height, width = images.shape[2:]
    all_boxes_xyxy = corners_of(rows[:, 2:], height, width).astype(np.float32)
    bounds = rows[:, 0].searchsorted(np.arange(len(paths) + 1)).tolist()
    for index, (frame, path, shapes) in enumerate(zip(images.numpy(), paths, all_shapes, strict=True)):
        if isinstance(shapes, MovedShapes) and not crops_augmented:
            shapes = None
        own = slice(bounds[index], bounds[index + 1])
        left, top, right, bottom = _crop(shapes, all_boxes_xyxy[own], height, width)
        boxes_xyxy = np.maximum(all_boxes_xyxy[own] - np.array([left, top] * 2, np.float32), 0)
        np.maximum(boxes_xyxy[:, 2:], boxes_xyxy[:, :2] + THINNEST_BOX, out=boxes_xyxy[:, 2:])
        masks = keypoints = None
        if "masks" in fields:
            masks = _full_masks(fields["masks"].numpy(), index, own, height, width)[:, top:bottom, left:right]
        if "keypoints" in fields:
            keypoints = fields["keypoints"].numpy()[own] * np.array([width, height, 1], np.float32)
            keypoints[keypoints[..., 2] > 0] -= left, top, 0
        in_crop = None
        if shapes and not isinstance(shapes, MovedShapes):
            own_hw, (gains, (pad_x, pad_y)) = shapes.local
            in_crop = shapes.with_local(Shapes(own_hw, (gains, (pad_x - left, pad_y - top))))
        classes = rows[own, 1].astype(np.int64)
        yield Unpadded(frame, (left, top, right, bottom), path, in_crop, classes, boxes_xyxy, masks, keypoints)


def _crop(shapes: Shapes | None, boxes_xyxy: np.ndarray, height: int, width: int) -> tuple[int, int, int, int]:
    """The image's own pixels, or the whole frame if a box lies beyond those, as a transform may make it."""
    whole = 0, 0, width, height
    if shapes is None:
        return whole
    left, top, right, bottom = (shapes.content_xyxy or whole) if isinstance(shapes, MovedShapes) else shapes.image_xyxy
    right = min(right, width)
    bottom = min(bottom, height)
    are_inside = (boxes_xyxy[:, :2] > (left - 1, top - 1)).all() and (boxes_xyxy[:, 2:] < (right + 1, bottom + 1)).all()
    return (left, top, right, bottom) if left < right and top < bottom and are_inside else whole


def _full_masks(masks: np.ndarray, index: int, own: slice, height: int, width: int) -> np.ndarray:
    """One for each of the sample's objects, at the frame's size."""
    masks = masks[own] if masks.dtype == np.uint8 else masks_from_map(masks[index], own.stop - own.start)
    if masks.shape[1:] == (height, width):
        return masks
    import cv2

    enlarged = np.empty((len(masks), height, width), np.uint8)
    for mask, out in zip(masks, enlarged, strict=True):
        cv2.resize(mask, (width, height), out, interpolation=cv2.INTER_LINEAR_EXACT)  # it rounds to 0 or 1
    return enlarged
