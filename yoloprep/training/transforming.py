"""The user's own last step for each sample."""

import inspect
from typing import NamedTuple

import cv2
import numpy as np

from yoloprep.errors import UsageError
from yoloprep.training.batches import Transform, masks_from_map
from yoloprep.training.tasks import TargetFormat


class Objects(NamedTuple):
    """Of one sample."""

    labels: np.ndarray  # (N, 5)
    shapes: np.ndarray | None  # its part of the batch's field


def apply_transform(
    transform: Transform, image: np.ndarray, objects: Objects, target_format: TargetFormat, rng: np.random.Generator
) -> Objects:
    """Changes `image` in place."""
    field = target_format.field
    given = np.atleast_3d(cv2.merge(list(image)))
    keywords = {}
    if field and objects.shapes is not None and field in inspect.signature(transform).parameters:
        is_a_map = target_format.has_mask_maps
        keywords[field] = masks_from_map(objects.shapes, len(objects.labels)) if is_a_map else objects.shapes.copy()
    pixels, labels, *others = transform(given, objects.labels.copy(), rng, **keywords)
    pixels = np.atleast_3d(pixels)  # OpenCV drops a lone channel
    if pixels.shape != given.shape or pixels.dtype != np.uint8:
        raise UsageError(
            f"The transform must return uint8 pixels of shape {given.shape}, not {pixels.dtype} {pixels.shape}."
        )
    labels = np.asarray(labels, np.float32)
    if labels.size and labels.shape[1:] != (5,):
        raise UsageError(f"The transform must return rows of class, x, y, width, height, not shape {labels.shape}.")
    labels = labels.reshape(-1, 5)
    cv2.split(pixels, list(image))

    if not field:
        return Objects(labels, None)
    if keywords:
        shapes = _checked_shapes(others, field, len(labels), keywords[field])
        return Objects(labels, map_from_masks(shapes) if target_format.has_mask_maps else shapes)
    if labels.shape != objects.labels.shape or not np.allclose(labels[:, 1:], objects.labels[:, 1:], atol=1e-4):
        raise UsageError(
            f"The transform changed the boxes, so the {field} would no longer fit them. Give it a parameter "
            f"called {field}, and return the new ones third."
        )
    return Objects(labels, objects.shapes)


def _checked_shapes(returned: list[np.ndarray], field: str, count: int, given: np.ndarray) -> np.ndarray:
    wanted = count, *given.shape[1:]
    shapes = np.asarray(returned[0], given.dtype) if len(returned) == 1 else None
    if shapes is None or (shapes.shape != wanted and (count or shapes.size)):
        raise UsageError(f"The transform must return its {field} third, one for each label, with the shape {wanted}.")
    return shapes.reshape(wanted)


def map_from_masks(masks: np.ndarray) -> np.ndarray:
    maps = np.zeros((1, *masks.shape[1:]), np.int16)
    for number, mask in enumerate(masks, 1):
        np.copyto(maps, number, where=mask > 0)
    return maps
