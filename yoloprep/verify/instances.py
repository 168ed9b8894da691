"""The repair of boxes, for many images at once."""

from typing import NamedTuple

import numpy as np

ROUNDING = 1e-4  # labels are written with few digits: an edge this close to the border lies on it


class Repaired(NamedTuple):
    boxes_xyxy: np.ndarray  # float32, inside 0..1; with positive area where kept
    kept: np.ndarray
    faults: dict[str, np.ndarray]  # by finding code: which boxes have it


def repair_boxes(
    boxes_xyxy: np.ndarray, limits_xyxy: np.ndarray, images: np.ndarray, classes: np.ndarray, shapes: np.ndarray
) -> Repaired:
    """Clip each normalised box to its limits. Drop those with nothing left, and repeats within an image.

    `shapes` are float32 digests of whatever else tells objects apart.
    """
    clipped = np.clip(boxes_xyxy, limits_xyxy[:, [0, 1, 0, 1]], limits_xyxy[:, [2, 3, 2, 3]])
    stored = clipped.astype(np.float32) + np.float32(0)  # the sum turns -0.0 into 0.0
    has_size = _has_area(boxes_xyxy)
    was_clipped = (np.abs(clipped - boxes_xyxy) > ROUNDING).any(axis=1)
    visible = has_size & _has_area(stored)

    first = _are_first(images, classes, np.column_stack([stored, shapes]))
    kept = visible & first
    outside = has_size & ~visible & was_clipped
    faults = {
        "box-empty": ~visible & ~outside,
        "box-outside": outside,
        "box-duplicate": visible & ~first,
        "box-clipped": kept & was_clipped,
    }
    return Repaired(stored, kept, faults)


def _are_first(images: np.ndarray, classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """False for each repeat. A row is compared as one run of bytes, which is much faster than by its columns."""
    rows = np.column_stack([images, classes, values.view(np.int32)]).astype(np.int32, order="C")
    _, firsts = np.unique(rows.view(f"V{4 * rows.shape[1]}").ravel(), return_index=True)
    first = np.zeros(len(rows), bool)
    first[firsts] = True
    return first


def _has_area(boxes_xyxy: np.ndarray) -> np.ndarray:
    """The floor keeps the product of the sides from vanishing in float32."""
    return np.asarray((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2] > 1e-9).all(axis=1))
