"""Oriented boxes through a plan."""

import math
from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import compiled
from yoloprep.augment.targets.boxes import parts_of
from yoloprep.augment.targets.hulls import NO_BOX, Box, area, as_box, grown, project
from yoloprep.model.instances import Instances

MOST_CORNERS = 32  # of a quadrilateral that two boxes have cut, even if it crosses itself
NOISE = 1e-9  # systems round their sines differently, and that must decide nothing


@compiled
def place_rotated_box(
    recipe: Any, layer: Any, placed: Any, instances: Instances, scratch: np.ndarray, out: np.ndarray
) -> None:
    """`out` gets the centre, the width, the height and the angle. `scratch` is (2, MOST_CORNERS, 2).

    Its direction is that of the least rectangle around the whole box. Its sides fit what can be seen of it.
    """
    to_output = matrices.load(layer.to_output)
    corners = scratch[0]
    _load_corners(instances, placed.instance, corners)
    _project_all(to_output, corners[:4])
    angle = _direction(corners[:4])

    count = 4
    if recipe.augmenting:
        _load_corners(instances, placed.instance, corners)
        count = _cut(scratch, count, as_box(layer.window_xyxy))
        _project_all(to_output, corners[:count])
        count = _cut(scratch, count, as_box(placed.view_xyxy))
    extents = _extents(corners[:count], angle)
    if not area(extents):  # its corners lie on a line, so only its upright box is known
        angle = 0.0
        extents = as_box(placed.box_xyxy)

    along = (extents[0] + extents[2]) / 2
    across = (extents[1] + extents[3]) / 2
    width = extents[2] - extents[0]
    height = extents[3] - extents[1]
    out[0] = _without_noise(along * math.cos(angle) - across * math.sin(angle))
    out[1] = _without_noise(along * math.sin(angle) + across * math.cos(angle))
    out[2] = max(width, height)
    out[3] = min(width, height)
    turned = angle if width >= height * (1 - NOISE) else angle + math.pi / 2
    # Rounding to float32 must not carry it out of its range.
    in_range = min(max((turned + math.pi / 4 + 1e-6) % math.pi - 1e-6, 1e-7), math.pi - 1e-6) - math.pi / 4
    out[4] = _without_noise(in_range)


@compiled
def _without_noise(value: float) -> float:
    """Rounding to float32 removes it everywhere but near zero."""
    return value if abs(value) > NOISE else 0.0


@compiled
def _load_corners(instances: Instances, instance: int, corners: np.ndarray) -> None:
    """Tools save a box that is not turned as a plain one."""
    parts, points_xy = parts_of(instances, instance)
    box = instances.boxes_xyxy[instance]
    for k in range(4):
        corners[k, 0] = points_xy[k, 0] if len(parts) else box[2 if k in (1, 2) else 0]
        corners[k, 1] = points_xy[k, 1] if len(parts) else box[3 if k >= 2 else 1]


@compiled
def _project_all(matrix: matrices.Matrix, points: np.ndarray) -> None:
    for k in range(len(points)):
        points[k, 0], points[k, 1] = project(matrix, points[k, 0], points[k, 1])


@compiled
def _direction(corners: np.ndarray) -> float:
    """The least rectangle has a side through two of the corners."""
    best_angle = 0.0
    least = math.inf
    for i in range(4):
        for j in range(i):
            angle = math.atan2(corners[i, 1] - corners[j, 1], corners[i, 0] - corners[j, 0])
            size = area(_extents(corners, angle))
            if 0 < size < least * (1 - NOISE):
                best_angle = angle
                least = size
    return best_angle


@compiled
def _extents(points: np.ndarray, angle: float) -> Box:
    """Their box on axes that are turned by the angle."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    box = NO_BOX
    for k in range(len(points)):
        box = grown(box, points[k, 0] * cos + points[k, 1] * sin, points[k, 1] * cos - points[k, 0] * sin)
    return box


@compiled
def _cut(scratch: np.ndarray, count: int, box: Box) -> int:
    """Sutherland and Hodgman's method, on the polygon in `scratch[0]`. Returns its new number of corners."""
    for side in range(4):
        polygon = scratch[side % 2, :count]
        kept = scratch[1 - side % 2]
        inward = 1 if side < 2 else -1
        count = 0
        for k in range(min(len(polygon), MOST_CORNERS // 2)):
            before = inward * (polygon[k - 1, side % 2] - box[side])
            after = inward * (polygon[k, side % 2] - box[side])
            if before * after < 0:
                for axis in range(2):
                    step = polygon[k, axis] - polygon[k - 1, axis]
                    kept[count, axis] = polygon[k - 1, axis] + step * before / (before - after)
                count += 1
            if after >= 0:
                kept[count, 0], kept[count, 1] = polygon[k, 0], polygon[k, 1]
                count += 1
    return count
