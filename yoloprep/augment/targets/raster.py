"""Drawing an object's warped outline as rows of bits, on a grid of any size.

An outline toggles a bit wherever it crosses a row. What lies between toggles is inside, so holes stay open. A pixel is
inside if its centre is. `touching.py` has the other rule.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from yoloprep.augment import matrices
from yoloprep.augment.kernel.bits import between_toggles, bit_of
from yoloprep.augment.kernel.jit import compiled, inlined
from yoloprep.augment.matrices import Matrix
from yoloprep.augment.targets.boxes import parts_of, shown_box
from yoloprep.augment.targets.hulls import Box, as_box, project
from yoloprep.model.instances import Instances

Point = tuple[float, float]


class Patch(NamedTuple):
    """The pixels of a grid that an object may have."""

    left: int
    top: int
    right: int
    bottom: int


@compiled
def patch_of(placed: Any, gain_x: float, gain_y: float) -> Patch:
    """The gains lead from output pixels to the grid's."""
    x1, y1, x2, y2 = as_box(placed.box_xyxy)
    view = as_box(placed.view_xyxy)
    left = max(math.floor((x1 - 1) * gain_x), math.ceil(view[0] * gain_x - 0.5))
    top = max(math.floor((y1 - 1) * gain_y), math.ceil(view[1] * gain_y - 0.5))
    right = min(math.ceil((x2 + 1) * gain_x), math.ceil(view[2] * gain_x - 0.5))
    bottom = min(math.ceil((y2 + 1) * gain_y), math.ceil(view[3] * gain_y - 0.5))
    return Patch(left, top, max(left, right), max(top, bottom))


@compiled
def draw_object(
    layer: Any, instances: Instances, instance: int, to_grid: Matrix, patch: Patch, toggles: np.ndarray, out: np.ndarray
) -> None:
    """Add it to `out`, which has the patch's rows. `toggles` has all of the grid's, and is zeros before and after."""
    shown = shown_box(layer, instances, instance)
    parts, points_xy = parts_of(instances, instance)
    matrix = matrices.chain(matrices.load(layer.to_output), to_grid)
    for k in range(len(parts)):
        _toggle_outline(points_xy[parts[k, 0] : parts[k, 1]], shown, matrix, patch, toggles)
        for y in range(patch.top, patch.bottom):
            inside = uint64(0)
            for word in range(patch.left >> 6, (patch.right >> 6) + 1):
                inside = between_toggles(toggles[y, word], inside)
                toggles[y, word] = 0
                out[y - patch.top, word] |= inside


@inlined
def clamped(x: float, y: float, box: Box) -> Point:
    """The nearest point of the box. NaN goes to its corner."""
    return min(x, box[2]) if x > box[0] else box[0], min(y, box[3]) if y > box[1] else box[1]


@compiled
def _toggle_outline(polygon: np.ndarray, shown: Box, matrix: Matrix, patch: Patch, toggles: np.ndarray) -> None:
    """What lies beyond `shown` is pressed onto its edges, where it has no area. That cuts the outline truly."""
    start = np.float64(polygon[-1, 0]), np.float64(polygon[-1, 1])
    pen = project(matrix, *clamped(*start, shown))
    for k in range(len(polygon)):
        end = np.float64(polygon[k, 0]), np.float64(polygon[k, 1])
        is_cut = clamped(*start, shown) != start or clamped(*end, shown) != end
        along = 0.0
        while along < 1:
            along = _next_crossing(start, end, shown, along) if is_cut else 1.0
            point = end
            if along < 1:
                point = start[0] + along * (end[0] - start[0]), start[1] + along * (end[1] - start[1])
            following = project(matrix, *clamped(*point, shown))
            _toggle_edge(pen, following, patch, toggles)
            pen = following
        start = end


@inlined
def _next_crossing(start: Point, end: Point, box: Box, after: float) -> float:
    """How far along the edge it next crosses the line of one of the box's sides, or 1."""
    nearest = 1.0
    for side in range(4):
        along = (box[side] - start[side % 2]) / (end[side % 2] - start[side % 2])
        if after < along < nearest:
            nearest = along
    return nearest


@inlined
def _toggle_edge(start: Point, end: Point, patch: Patch, toggles: np.ndarray) -> None:
    (x1, y1), (x2, y2) = (start, end) if start[1] < end[1] else (end, start)
    slope = (x2 - x1) / (y2 - y1)
    for y in range(_first_after(y1, patch.top, patch.bottom), _first_after(y2, patch.top, patch.bottom)):
        column = _first_after(x1 + (y + 0.5 - y1) * slope, patch.left, patch.right)
        toggles[y, column >> 6] ^= bit_of(column)


@inlined
def _first_after(coordinate: float, low: int, high: int) -> int:
    """The first pixel whose centre is not before the coordinate, within low..high."""
    return math.ceil(min(coordinate - 0.5, high)) if coordinate - 0.5 > low else low
