"""Labels that seem to be of one object, and boxes around everything. None is repaired: that would be a guess."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from yoloprep.geometry.overlaps import Pairs, areas_of, greatest_by, lookalike_pairs
from yoloprep.support.ragged import lengths_of, owners_from, starts_from

LEAST_IOU = 0.7
CERTAIN_IOU = 0.95
CERTAIN_DISTANCE = 0.0015  # of the image, between edges. Moving a small box by this much costs a lot of its IoU.
MOST_SHAPE_DIFFERENCE = 0.1
WHOLE_IMAGE_MARGIN = 0.005
LARGE_AREA = 0.5
CERTAIN_DOUBT = 0.75  # under a twentieth of the class is large


def doubles(columns: Mapping[str, pa.Array], images: np.ndarray, only_certain: bool) -> Pairs:
    """Each object that looks like an earlier one of its image, as the second of a pair with the likest of those.

    `columns` are the index's, by object.
    """
    boxes_xyxy = np.asarray(columns["boxes_xyxy"].flatten()).reshape(-1, 4)
    pairs = lookalike_pairs(boxes_xyxy, images, LEAST_IOU)
    if only_certain:
        pairs = pairs.where(are_certain(pairs, boxes_xyxy))
    involved, places = np.unique(np.concatenate([pairs.first, pairs.second]), return_inverse=True)
    outlines = _outline_measures(columns["polygons"].take(involved), boxes_xyxy[involved])
    poses = _pose_measures(columns["keypoints"].take(involved), boxes_xyxy[involved])
    first, second = np.hstack([outlines, poses])[places].reshape(2, len(pairs.ious), outlines.shape[1] + poses.shape[1])
    pairs = pairs.where(~(np.abs(first - second) > MOST_SHAPE_DIFFERENCE).any(axis=1))  # a lacking shape is NaN
    pairs = pairs.where(np.lexsort((pairs.first, -pairs.ious, pairs.second)))
    return pairs.where(np.diff(pairs.second, prepend=-1) > 0)


def are_certain(pairs: Pairs, boxes_xyxy: np.ndarray) -> np.ndarray:
    distances = np.abs(boxes_xyxy[pairs.first] - boxes_xyxy[pairs.second]).max(axis=1)
    return np.asarray((pairs.ious >= CERTAIN_IOU) | (distances <= CERTAIN_DISTANCE))


def whole_image_doubts(boxes_xyxy: np.ndarray, classes: np.ndarray, is_outlined: np.ndarray) -> np.ndarray:
    """By object, from 0 to 1: high for a box around its whole image, in a class whose other objects are small.

    An outline, such as a road's, may well reach all four sides.
    """
    left, top, right, bottom = boxes_xyxy.T
    margins = np.maximum(np.maximum(left, top), 1 - np.minimum(right, bottom))
    chosen = np.flatnonzero((margins <= WHOLE_IMAGE_MARGIN) & ~is_outlined)
    doubts = np.zeros(len(classes))
    if len(chosen):
        _, numbers, counts = np.unique(classes, return_inverse=True, return_counts=True)
        large_others = np.bincount(numbers, areas_of(boxes_xyxy) > LARGE_AREA) - 1
        large_shares = (large_others + 0.15) / (counts - 1 + 0.3)  # a half, in a class of one
        doubts[chosen] = (1 - large_shares[numbers[chosen]]) ** 6
    return doubts


def _within_boxes(points_xy: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.asarray((points_xy - boxes_xyxy[:, :2]) / (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]), np.float64)


@np.errstate(all="ignore")
def _outline_measures(polygons: pa.Array, boxes_xyxy: np.ndarray) -> np.ndarray:
    """Its area, and its reach towards each corner of its box. These tell the two bars of an X apart."""
    counts = lengths_of(polygons) // 2
    owners = owners_from(counts)
    x, y = _within_boxes(np.asarray(polygons.flatten()).reshape(-1, 2), boxes_xyxy[owners]).T
    starts = starts_from(counts)
    following = np.arange(1, len(x) + 1)
    following[starts[1:][counts > 0] - 1] = starts[:-1][counts > 0]
    areas = np.abs(np.bincount(owners, x * y[following] - y * x[following], len(counts))) / 2
    reaches = [greatest_by(owners, (across + down) / 2, len(counts)) for across in (x, 1 - x) for down in (y, 1 - y)]
    return np.where(counts[:, None] > 0, np.column_stack([areas, *reaches]), np.nan)


@np.errstate(all="ignore")
def _pose_measures(keypoints: pa.Array, boxes_xyxy: np.ndarray) -> np.ndarray:
    """The middle of its visible keypoints."""
    points = np.asarray(keypoints.flatten()).reshape(-1, 3)
    owners = owners_from(lengths_of(keypoints) // 3)
    is_visible = points[:, 2] > 0
    sums = [
        np.bincount(owners, values * is_visible, len(boxes_xyxy))
        for values in _within_boxes(points[:, :2], boxes_xyxy[owners]).T
    ]
    return np.asarray(np.column_stack(sums) / np.bincount(owners, is_visible, len(boxes_xyxy))[:, None])
