"""Fitting labels to their decoded images: units, orientation, and the repair of boxes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.building.objects import Objects, box_texts
from yoloprep.geometry.orientation import upright_boxes, upright_points
from yoloprep.ragged import lists_of, starts_of
from yoloprep.verify.boxes import repair_boxes


class Fitted(NamedTuple):
    """By object. All is normalised to the upright image."""

    kept: np.ndarray
    boxes_xyxy: np.ndarray
    polygons: pa.Array
    keypoints: pa.Array


def fit_labels(objects: Objects) -> Fitted:
    """Adds its findings, and those of the images, to `objects`."""
    part, rows = objects.part, objects.rows
    objects.ledger.adopt("image.findings")
    units_wh, turns = _frames(objects)
    boxes_xyxy = upright_boxes(objects.boxes_xyxy / np.tile(units_wh, 2)[rows], turns[rows])

    # What is left of an image that was cut off.
    real_xyxy = np.tile([0.0, 0.0, 1.0, 1.0], (len(turns), 1))
    real_xyxy[:, 3] = part.numbers("image.real_share", 1)
    real_xyxy = upright_boxes(real_xyxy, part.numbers("image.orientation", 1))

    considered = ~objects.rejected[rows] & (objects.classes >= 0)
    repaired = repair_boxes(boxes_xyxy, real_xyxy[rows], rows, objects.classes)
    for code, mask in repaired.faults.items():
        faulty = np.flatnonzero(mask & considered)
        if len(faulty):
            after = box_texts(repaired.boxes_xyxy[faulty]) if code == "box-clipped" else None
            objects.report(code, faulty, box_texts(boxes_xyxy[faulty]), after)
    is_background = (np.bincount(rows, minlength=len(turns)) == 0) & ~objects.rejected
    objects.ledger.add("label-empty", np.flatnonzero(is_background & ~objects.ledger.has("label-missing")))
    return Fitted(
        repaired.kept & considered,
        repaired.boxes_xyxy,
        _fit_points(objects.fields.field("polygon"), 2, units_wh[rows], turns[rows]),
        _fit_points(objects.fields.field("keypoints"), 3, units_wh[rows], turns[rows]),
    )


def _frames(objects: Objects) -> tuple[np.ndarray, np.ndarray]:
    """By sample: the width and height that its coordinates are parts of, and the orientation that they need."""
    part = objects.part
    actual = np.column_stack([part.numbers("image.original_width", 1), part.numbers("image.original_height", 1)])
    stated = np.column_stack([part.numbers("labels.stated_width"), part.numbers("labels.stated_height")])
    units = np.where(objects.in_pixels[:, None], actual, 1.0)
    orientations, turns = part.numbers("image.orientation", 1), np.ones(len(actual), np.int8)
    has_objects = np.bincount(objects.rows, minlength=len(actual)) > 0
    differs = (stated > 0).all(axis=1) & (stated != actual).any(axis=1)
    for row in np.flatnonzero(differs & has_objects & ~objects.rejected & part.numbers("image.height").astype(bool)):
        units[row] = stated[row]
        if _same_shape(stated[row], actual[row]):
            code = "label-rescaled"
        elif orientations[row] >= 5 and _same_shape(stated[row], actual[row, ::-1]):
            code, turns[row] = "label-rotated", orientations[row]
        else:
            code = "label-size-mismatch"
        objects.ledger.add(
            code, np.array([row]), ["{:g}x{:g}".format(*stated[row])], ["{:g}x{:g}".format(*actual[row])]
        )
    return units, turns


def _same_shape(first_wh: np.ndarray, second_wh: np.ndarray) -> bool:
    """Up to the rounding of a resize."""
    return bool(abs(first_wh[0] * second_wh[1] / (first_wh[1] * second_wh[0]) - 1) <= 1.5 / min(*first_wh, *second_wh))


def _fit_points(lists: pa.Array, per_point: int, units_wh: np.ndarray, turns: np.ndarray) -> pa.Array:
    lengths = np.diff(starts_of(lists))
    points = np.array(lists.flatten()).reshape(-1, per_point)
    owners = np.repeat(np.arange(len(lists)), lengths // per_point)
    points[:, :2] = upright_points(points[:, :2] / units_wh[owners], turns[owners])
    return lists_of(points.ravel(), lengths)
