"""Predictions as YOLO text. A row has a class, a box or a polygon, any keypoints, a confidence, and perhaps an id."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from yoloprep.errors import DataError
from yoloprep.formats.number_rows import NumberRows, is_class_number
from yoloprep.settings import KptShape
from yoloprep.storage import files
from yoloprep.storage.encoding import decode_text
from yoloprep.support.ragged import ranks_within, starts_from
from yoloprep.support.text import excerpt

MAX_TEXT_BYTES = 2**24
FILES_AT_ONCE = 4096
BOX_COLUMNS = 6  # with the class and the confidence
NO_POSES = 0
# For keypoints that the cache does not describe:
FEWEST_POSES = 10  # fewer outlines may have one length by chance
FEWEST_POSE_COLUMNS = 12  # oriented boxes have one length too, and up to 11 columns
BOX_OVERHANG = 0.02


class PredictedRows(NamedTuple):
    files: np.ndarray  # places among the paths
    classes: np.ndarray
    boxes_xyxy: np.ndarray
    confidences: np.ndarray


def read_rows(paths: list[str], kpt_shape: KptShape | None) -> Iterator[PredictedRows]:
    """For each run of files that has any. `kpt_shape` is the cache's, which need not be the model's."""
    pose_columns = None
    for start in range(0, len(paths), FILES_AT_ONCE):
        own_paths = paths[start : start + FILES_AT_ONCE]
        rows = NumberRows(list(files.overlapped(_read_text, own_paths)))
        if not len(rows.counts):
            continue
        if pose_columns is None:  # one model wrote them all
            pose_columns = _pose_columns(rows, kpt_shape)
        predicted = _predicted(rows, pose_columns, own_paths)
        yield predicted._replace(files=predicted.files + start)


def _read_text(path: str) -> str:
    return decode_text(files.read(path, MAX_TEXT_BYTES))


def _pose_columns(rows: NumberRows, kpt_shape: KptShape | None) -> int:
    """How many columns a sound row with keypoints has here, without a track's id. Or NO_POSES.

    One row may read as a pose and as a polygon. But all of a model's poses have one length, and its outlines have many.
    """
    is_long = rows.counts > BOX_COLUMNS + 1
    if not is_long.any():
        return NO_POSES
    counts = rows.counts[is_long]
    starts = rows.starts[is_long]
    last_values = rows.values[starts + counts - 1]
    may_have_id = is_class_number(last_values)

    def most_have(columns: int) -> bool:
        return bool(((counts == columns) | ((counts == columns + 1) & may_have_id)).mean() > 0.5)

    if kpt_shape:
        count, dimensions = kpt_shape
        as_labelled = BOX_COLUMNS + count * dimensions
        if most_have(as_labelled) or most_have(as_labelled - 1):  # the latter lack their confidence, and are refused
            return as_labelled
        otherwise = BOX_COLUMNS + count * (2 if dimensions == 3 else 3)
        if most_have(otherwise):
            return otherwise

    commonest = int(np.bincount(counts - (may_have_id & (last_values > 0))).argmax())
    are_alike = len(counts) >= FEWEST_POSES and commonest >= FEWEST_POSE_COLUMNS and most_have(commonest)
    if not (are_alike and _start_with_boxes(rows.values, starts)):
        return NO_POSES
    keypoint_values = commonest - BOX_COLUMNS
    if (keypoint_values + 1) % 3 == 0:  # the last column is a keypoint's confidence, so the object's is missing
        return commonest + 1
    return commonest if keypoint_values % 3 == 0 or keypoint_values % 2 == 0 else NO_POSES


def _start_with_boxes(values: np.ndarray, starts: np.ndarray) -> bool:
    """Whether each row's first four coordinates are the centre and the size of a box within the image."""
    centres = values[starts[:, None] + [1, 2]]
    sizes = values[starts[:, None] + [3, 4]]
    return bool((np.abs(centres - 0.5) + sizes / 2 <= 0.5 + BOX_OVERHANG).all())


def _predicted(rows: NumberRows, pose_columns: int, paths: list[str]) -> PredictedRows:
    box_counts = [BOX_COLUMNS, pose_columns]
    may_be_polygon = (rows.counts > BOX_COLUMNS + 1) & (pose_columns == NO_POSES)
    has_one_more = np.isin(rows.counts - 1, box_counts) | (may_be_polygon & (rows.counts % 2 == 1))
    last_values = rows.values[rows.starts + rows.counts - 1]
    has_track_id = has_one_more & (rows.counts > BOX_COLUMNS) & is_class_number(last_values)
    counts = rows.counts - has_track_id
    classes = rows.values[rows.starts]
    confidences = rows.values[rows.starts + counts - 1]
    is_box = np.isin(counts, box_counts)
    is_sound = is_box | (may_be_polygon & (counts % 2 == 0))
    is_sound &= is_class_number(classes) & (confidences >= 0) & (confidences <= 1)
    if not is_sound.all():
        row = int(np.argmin(is_sound))
        raise DataError(
            f"{paths[rows.files[row]]}:{rows.lines[row]} is not a prediction: {excerpt(rows.text(row))}. A row is a "
            "class, a box or a polygon, any keypoints, and a confidence from 0 to 1. Ultralytics adds that with "
            "save_conf=True."
        )
    boxes_xyxy = _boxes_around(rows, counts, is_box)
    return PredictedRows(rows.files, classes.astype(np.int64), boxes_xyxy, confidences.astype(np.float32))


def _boxes_around(rows: NumberRows, counts: np.ndarray, is_box: np.ndarray) -> np.ndarray:
    """A box is taken for a polygon of its two corners."""
    point_counts = np.where(is_box, 2, counts // 2 - 1)
    x_places = np.repeat(rows.starts + 1, point_counts) + 2 * ranks_within(point_counts)
    points_xy = np.column_stack([rows.values[x_places], rows.values[x_places + 1]]).astype(np.float32)
    firsts = starts_from(point_counts)[:-1]
    centres = points_xy[firsts[is_box]]
    halves = points_xy[firsts[is_box] + 1] / 2
    points_xy[firsts[is_box]] = centres - halves
    points_xy[firsts[is_box] + 1] = centres + halves
    return np.hstack([np.minimum.reduceat(points_xy, firsts), np.maximum.reduceat(points_xy, firsts)])
