"""Masks by Ultralytics' rule, which its scores depend on. They are about a pixel fatter than their outlines.

At the full size, a mask has every pixel that its outline touches. Shrinking that bilinearly looks at 2 x 2 of those
pixels, its probes, and keeps a pixel of the mask if two are set. Only the probes are ever drawn here.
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
from yoloprep.augment.targets.hulls import Box, holds, project
from yoloprep.augment.targets.raster import Patch, clamped
from yoloprep.model.instances import Instances

SCORED_POINTS = 1000  # that an outline is sampled at for validation, its own points included
POINTS_A_PIXEL = 0.5  # for training, along an edge that is cut; any other is drawn as one line
MOST_STEPS = 8192  # along one edge


class Probes(NamedTuple):
    """Along each axis, (2, size + 2): for the full-size pixels from -1, and for a mask pixel's first and second probe.

    A value is twice the first mask pixel whose probe is not before that pixel, plus 1 if it is that very pixel.
    """

    columns: np.ndarray
    rows: np.ndarray
    toggles: np.ndarray  # (2, 2, mask rows, words), by the probe's row and column
    touched: np.ndarray


@compiled
def locate_probes(mask_size: int, out: np.ndarray) -> None:
    size = out.shape[1] - 2
    for second in range(2):
        at = 0
        for pixel in range(-1, size + 1):
            while at < mask_size and _probe(at, second, size, mask_size) < pixel:
                at += 1
            out[second, pixel + 1] = 2 * at + (at < mask_size and _probe(at, second, size, mask_size) == pixel)


@inlined
def _probe(at: int, second: int, size: int, mask_size: int) -> int:
    centre = (at + 0.5) * size / mask_size - 0.5
    return math.ceil(centre) if second else math.floor(centre)


@compiled
def draw_touched(
    recipe: Any, layer: Any, instances: Instances, instance: int, patch: Patch, probes: Probes, out: np.ndarray
) -> None:
    """As `raster.draw_object`."""
    shown = shown_box(layer, instances, instance)
    parts, points_xy = parts_of(instances, instance)
    matrix = matrices.load(layer.to_output)
    points_a_unit = POINTS_A_PIXEL * math.sqrt(layer.full_area) if recipe.augmenting else 0.0
    for k in range(len(parts)):
        _walk_outline(points_xy[parts[k, 0] : parts[k, 1]], shown, matrix, points_a_unit, patch, probes)
        _resolve(patch, probes, out)


@compiled
def _walk_outline(
    polygon: np.ndarray, shown: Box, matrix: Matrix, points_a_unit: float, patch: Patch, probes: Probes
) -> None:
    """With no `points_a_unit`, the points lie evenly by the edges' numbers, whatever their lengths."""
    count = len(polygon)
    even_step = count / max(SCORED_POINTS - count - 2, 1)
    column, row = _pixel_at(polygon[0, 0], polygon[0, 1], shown, matrix, probes)
    for k in range(count):
        x1, y1 = np.float64(polygon[k, 0]), np.float64(polygon[k, 1])
        x2, y2 = np.float64(polygon[k + 1 - count, 0]), np.float64(polygon[k + 1 - count, 1])
        step = even_step
        along = math.floor(k / step) * step - k
        if points_a_unit:
            step = max(1 / MOST_STEPS, 1 / (points_a_unit * math.hypot(x2 - x1, y2 - y1)))
            along = 0.0
            if _is_in_view(x1, y1, shown, matrix, probes) and _is_in_view(x2, y2, shown, matrix, probes):
                step = 1.0
        was_shown = holds(shown, x1, y1)
        while along < 1:
            along += step
            x, y = (x1 + along * (x2 - x1), y1 + along * (y2 - y1)) if along < 1 else (x2, y2)
            next_column, next_row = _pixel_at(x, y, shown, matrix, probes)
            is_shown = holds(shown, x, y)
            if (next_column, next_row) != (column, row) or is_shown != was_shown:
                _walk_line(column, row, next_column, next_row, is_shown, patch, probes)
            column, row, was_shown = next_column, next_row, is_shown
    if holds(shown, polygon[0, 0], polygon[0, 1]):  # the whole outline may lie within one pixel
        _touch(column, row, patch, probes)


@inlined
def _is_in_view(x: float, y: float, shown: Box, matrix: Matrix, probes: Probes) -> bool:
    frame = 0.0, 0.0, probes.columns.shape[1] - 2.0, probes.rows.shape[1] - 2.0
    return holds(shown, x, y) and holds(frame, *project(matrix, x, y))


@inlined
def _pixel_at(x: float, y: float, shown: Box, matrix: Matrix, probes: Probes) -> tuple[int, int]:
    """Counted from -1, as the probes are. A label that means a pixel's very edge is only there in float32."""
    u, v = project(matrix, *clamped(np.float64(x), np.float64(y), shown))
    limits = -1.0, -1.0, probes.columns.shape[1] - 2.0, probes.rows.shape[1] - 2.0
    u, v = clamped(np.float64(np.float32(u)), np.float64(np.float32(v)), limits)
    return int(u + 1), int(v + 1)


@inlined
def _walk_line(
    column: int, row: int, last_column: int, last_row: int, is_shown: bool, patch: Patch, probes: Probes
) -> None:
    across = last_column - column
    down = last_row - row
    steps = max(abs(across), abs(down), 1)
    for left in range(steps - 1, -1, -1):
        next_column = last_column - (round(across * left / steps) if left else 0)
        next_row = last_row - (round(down * left / steps) if left else 0)
        if next_row != row:
            _toggle(column if row < next_row else next_column, min(row, next_row), patch, probes)
        if is_shown:
            _touch(next_column, next_row, patch, probes)
        column, row = next_column, next_row


@inlined
def _toggle(column: int, row: int, patch: Patch, probes: Probes) -> None:
    for i in range(2):
        y = probes.rows[i, row] >> 1
        if probes.rows[i, row] & 1 and patch.top <= y < patch.bottom:
            for j in range(2):
                x = min(max(probes.columns[j, column] >> 1, patch.left), patch.right)
                probes.toggles[i, j, y, x >> 6] ^= bit_of(x)


@inlined
def _touch(column: int, row: int, patch: Patch, probes: Probes) -> None:
    for i in range(2):
        y = probes.rows[i, row] >> 1
        if probes.rows[i, row] & 1 and patch.top <= y < patch.bottom:
            for j in range(2):
                x = probes.columns[j, column] >> 1
                if probes.columns[j, column] & 1 and patch.left <= x < patch.right:
                    probes.touched[i, j, y, x >> 6] |= bit_of(x)


@compiled
def _resolve(patch: Patch, probes: Probes, out: np.ndarray) -> None:
    """Leaves the probes cleared."""
    for y in range(patch.top, patch.bottom):
        for i in range(2):
            for j in range(2):
                inside = uint64(0)
                for word in range(patch.left >> 6, (patch.right >> 6) + 1):
                    inside = between_toggles(probes.toggles[i, j, y, word], inside)
                    probes.toggles[i, j, y, word] = 0
                    probes.touched[i, j, y, word] |= inside
        for word in range(patch.left >> 6, (patch.right >> 6) + 1):
            once = uint64(0)
            for i in range(2):
                for j in range(2):
                    out[y - patch.top, word] |= once & probes.touched[i, j, y, word]
                    once |= probes.touched[i, j, y, word]
                    probes.touched[i, j, y, word] = 0
