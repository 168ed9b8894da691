"""The two ways to write a box."""

import numpy as np


def corners_of(boxes_xywh: np.ndarray, height: int = 1, width: int = 1) -> np.ndarray:
    """From normalised centres and sizes to corners in an image of this size."""
    centres = boxes_xywh[:, :2]
    halves = boxes_xywh[:, 2:] / 2
    return np.hstack([centres - halves, centres + halves]).clip(0, 1) * np.array([width, height] * 2, boxes_xywh.dtype)


def centres_of(boxes_xyxy: np.ndarray) -> np.ndarray:
    """From corners to centres and sizes, in the same units."""
    return np.hstack([(boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])


def are_parallelograms(points_xy: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By polygon, of normalised points. A turned rectangle is one, whatever its image's aspect ratio."""
    has_four = lengths == 4
    corners = points_xy[np.repeat(has_four, lengths)].reshape(-1, 4, 2)
    skew = corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]
    found = np.zeros(len(lengths), bool)
    found[has_four] = np.abs(skew).sum(axis=1) < 0.01
    return found
