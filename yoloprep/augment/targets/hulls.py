"""The upright box around a warped box or polygon."""

import math
from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import compiled
from yoloprep.augment.matrices import Matrix

Box = tuple[float, float, float, float]
TOLERANCE = 1e-6
NO_BOX = math.inf, math.inf, -math.inf, -math.inf


@compiled
def hull_of_corners(box: Box, to_output: Matrix) -> Box:
    hull = NO_BOX
    for x in (box[0], box[2]):
        for y in (box[1], box[3]):
            u, v, depth = matrices.apply(to_output, x, y)
            if depth <= 0:  # past the horizon of a strong perspective
                return NO_BOX
            hull = grown(hull, u / depth, v / depth)
    return hull


@compiled
def hull_of_polygon(polygon: np.ndarray, shown: Box, to_output: Matrix, frame: Box) -> Box:
    """Of the part that can be seen. Its corners are ends of visible edges, or corners of the view that it covers."""
    return union(_visible_edges(polygon, shown, to_output, frame), _covered_corners(polygon, shown, to_output, frame))


@compiled
def _visible_edges(polygon: np.ndarray, shown: Box, to_output: Matrix, frame: Box) -> Box:
    hull = NO_BOX
    for k in range(len(polygon)):
        edge = as_box((polygon[k - 1, 0], polygon[k - 1, 1], polygon[k, 0], polygon[k, 1]))
        is_shown, (x1, y1, x2, y2) = _clip_segment(edge, shown)
        if not is_shown:
            continue
        projected = (*project(to_output, x1, y1), *project(to_output, x2, y2))
        is_in_frame, (x1, y1, x2, y2) = _clip_segment(projected, frame)
        if not is_in_frame:
            continue
        larger = grown(grown(hull, x1, y1), x2, y2)
        # A bridge's ends are real points, so it matters only where it is cut. That keeps the search for it rare.
        if larger != hull and not (_is_cut(edge, shown, to_output, frame) and _is_bridge(polygon, edge)):
            hull = larger
    return hull


@compiled
def _covered_corners(polygon: np.ndarray, shown: Box, to_output: Matrix, frame: Box) -> Box:
    hull = NO_BOX
    to_unit = matrices.inverse(to_output)
    for i in (0, 2):
        for j in (1, 3):
            for x, y in ((shown[i], shown[j]), project(to_unit, frame[i], frame[j])):
                u, v = project(to_output, x, y)
                if holds(shown, x, y) and holds(frame, u, v) and _encloses(polygon, x, y):
                    hull = grown(hull, u, v)
    return hull


@compiled
def _is_cut(edge: Box, shown: Box, to_output: Matrix, frame: Box) -> bool:
    for x, y in ((edge[0], edge[1]), (edge[2], edge[3])):
        u, v = project(to_output, x, y)
        if not (holds(shown, x, y) and holds(frame, u, v)):
            return True
    return False


@compiled
def _is_bridge(polygon: np.ndarray, edge: Box) -> bool:
    """An edge that is also walked backwards has no width. That is how a YOLO row joins an object's parts."""
    for k in range(len(polygon)):
        if as_box((polygon[k, 0], polygon[k, 1], polygon[k - 1, 0], polygon[k - 1, 1])) == edge:
            return True
    return False


@compiled
def _clip_segment(segment: Box, box: Box) -> tuple[bool, Box]:
    """Liang and Barsky's method."""
    enter = 0.0
    leave = 1.0
    for axis in range(2):
        start = segment[axis]
        step = segment[axis + 2] - start
        if step:
            low = (box[axis] - start) / step
            high = (box[axis + 2] - start) / step
            enter = max(enter, min(low, high))
            leave = min(leave, max(low, high))
        elif not box[axis] - TOLERANCE <= start <= box[axis + 2] + TOLERANCE:
            return False, segment
    x, y, x2, y2 = segment
    across = x2 - x
    down = y2 - y
    return enter <= leave, (x + enter * across, y + enter * down, x + leave * across, y + leave * down)


@compiled
def _encloses(polygon: np.ndarray, x: float, y: float) -> bool:
    inside = False
    for k in range(len(polygon)):
        x1, y1 = polygon[k - 1, 0], polygon[k - 1, 1]
        x2, y2 = polygon[k, 0], polygon[k, 1]
        if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1):
            inside = not inside
    return inside


@compiled
def project(matrix: Matrix, x: float, y: float) -> tuple[float, float]:
    u, v, depth = matrices.apply(matrix, x, y)
    return u / depth, v / depth


@compiled
def holds(box: Box, x: float, y: float) -> bool:
    return box[0] - TOLERANCE <= x <= box[2] + TOLERANCE and box[1] - TOLERANCE <= y <= box[3] + TOLERANCE


@compiled
def grown(box: Box, x: float, y: float) -> Box:
    return min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)


@compiled
def union(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@compiled
def overlap(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


@compiled
def as_box(xyxy: Any) -> Box:
    return np.float64(xyxy[0]), np.float64(xyxy[1]), np.float64(xyxy[2]), np.float64(xyxy[3])


@compiled
def store_box(box: Box, xyxy: np.ndarray) -> None:
    xyxy[0], xyxy[1], xyxy[2], xyxy[3] = box


@compiled
def area(box: Box) -> float:
    """0 for a box that is empty, or no box."""
    return (box[2] - box[0]) * (box[3] - box[1]) if box[0] < box[2] and box[1] < box[3] else 0.0
