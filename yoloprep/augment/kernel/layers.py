"""A layer made ready for drawing, and the drawing of one row of it."""

import math
from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel import rows
from yoloprep.augment.kernel.jit import bytes_at, compiled, inlined
from yoloprep.augment.kernel.rows import ComingRows, Planes, Taps, lead_bytes, pixel_bytes
from yoloprep.augment.matrices import Matrix

SEAM_OVERLAP = 1e-6  # in pixels: rounding must not open a gap between two layers that touch
ROWS_AHEAD = 4  # how far below the current row the source is prefetched

PreparedLayer = Any  # for annotations: a record of PREPARED_LAYER
PREPARED_LAYER = np.dtype(
    [
        ("address", np.int64),  # of the band that is being drawn, less its lead
        ("byte_count", np.int64),
        ("channels", np.int64),
        ("height", np.int64),
        ("width", np.int64),
        ("to_source", np.float64, (3, 3)),
        ("image_edges", np.float64, (4, 3)),  # output point (x, y) is inside if a x + b y + c >= 0 for each
        ("window_edges", np.float64, (4, 3)),
        ("top", np.float64),  # no row outside these shows it
        ("bottom", np.float64),
        ("has_backdrop", np.bool_),
        ("upright", np.bool_),  # output rows are source rows, so all have the same columns and x taps
        ("left", np.int64),  # the columns that the taps were last found for, and the bytes of a row that they read
        ("right", np.int64),
        ("first_byte", np.int64),
        ("end_byte", np.int64),
    ],
    align=True,
)


@compiled
def prepare(
    layer: Any,
    address: int,
    size_hw: np.ndarray,
    channels: int,
    band: int,
    group: tuple[int, ...],
    prepared: PreparedLayer,
) -> None:
    """For drawing a group of planes, which begins with that band."""
    lead = lead_bytes(group, channels)
    prepared.channels = channels
    prepared.height = size_hw[0]
    prepared.width = size_hw[1]
    prepared.address = address + band - lead
    prepared.byte_count = lead + channels * prepared.height * prepared.width - band
    to_unit = matrices.inverse(matrices.load(layer.to_output))
    to_source = matrices.chain(to_unit, matrices.scaling(float(prepared.width), float(prepared.height), 0.0, 0.0))
    matrices.store(to_source, prepared.to_source)

    prepared.has_backdrop = False
    for side in range(4):  # left, top, right, bottom
        window_edge = layer.window_xyxy[side]
        image_edge = min(max(window_edge, 0.0), 1.0)
        prepared.has_backdrop |= window_edge != image_edge
        inward = 1 if side < 2 else -1
        along = to_unit[side % 2]
        for j in range(3):
            prepared.window_edges[side, j] = inward * (along[j] - window_edge * to_unit[2][j])
            prepared.image_edges[side, j] = inward * (along[j] - image_edge * to_unit[2][j])
    prepared.upright = to_unit[0][1] == 0 and to_unit[1][0] == 0 and to_unit[2][0] == 0 and to_unit[2][1] == 0
    prepared.top, prepared.bottom = _rows_spanned(layer)
    prepared.left = -1
    prepared.right = -1


@compiled
def _rows_spanned(layer: Any) -> tuple[float, float]:
    """With a row to spare."""
    top = math.inf
    bottom = -math.inf
    for i in (0, 2):
        for j in (1, 3):
            _, v, depth = matrices.apply(matrices.load(layer.to_output), layer.window_xyxy[i], layer.window_xyxy[j])
            if not depth > 0:  # past the horizon of a strong perspective
                return -math.inf, math.inf
            top = min(top, v / depth)
            bottom = max(bottom, v / depth)
    return top - 1, bottom + 1


@compiled
def columns_within(edges: np.ndarray, y: int, width: int) -> tuple[int, int]:
    """The output columns of row `y` whose centres lie within the edges."""
    left = 0.0
    right = float(width)
    for side in range(4):
        slope = edges[side, 0]
        level = edges[side, 1] * (y + 0.5) + edges[side, 2]
        if slope > 0:
            left = max(left, -level / slope - SEAM_OVERLAP)
        elif slope < 0:
            right = min(right, -level / slope + SEAM_OVERLAP)
        elif not level + abs(edges[side, 1]) * SEAM_OVERLAP >= 0:  # true of NaN too
            return 0, 0
    if left >= right:
        return 0, 0
    return math.ceil(left - 0.5), math.floor(right + 0.5)


@inlined
def _find_taps(layer: PreparedLayer, to_source: Matrix, y: int, left: int, right: int, stride: int, taps: Taps) -> None:
    start = matrices.apply(to_source, left + 0.5, y + 0.5)
    step = to_source[0][0], to_source[1][0], to_source[2][0]
    rows.find_taps(start, step, layer.height, layer.width, stride, left, right, taps)


@inlined
def draw_upright(
    layer: PreparedLayer, y: int, left: int, right: int, taps: Taps, mixed: np.ndarray, planes: Planes
) -> None:
    """Mix two source rows into one, then pick from it."""
    to_source = matrices.load(layer.to_source)
    stride = pixel_bytes(planes, layer.channels)
    if layer.left != left or layer.right != right:
        layer.left = left
        layer.right = right
        _find_taps(layer, (to_source[0], (0.0, 0.0, 0.0), to_source[2]), y, left, right, stride, taps)
        lead = lead_bytes(planes, layer.channels)
        layer.first_byte = lead + max(min(taps.lower[left], taps.lower[right - 1]) - stride, 0)
        layer.end_byte = lead + max(taps.lower[left], taps.lower[right - 1]) + len(planes)

    _, v, depth = matrices.apply(to_source, 0.0, y + 0.5)
    source_y = min(max(v / depth - 0.5, 0.0), layer.height - 1)
    row, weight = divmod(int(source_y * 256 + 0.5), 256)
    source = bytes_at(layer.address, layer.byte_count)
    row_bytes = stride * layer.width
    first, end = layer.first_byte, layer.end_byte
    upper = source[row * row_bytes :]
    lower = source[min(row + 1, layer.height - 1) * row_bytes :]
    rows.mix_source_rows(upper[first:end], lower[first:end], weight, mixed[first:end])

    coming_row = int(source_y + ROWS_AHEAD * to_source[1][1] / depth)
    coming = ComingRows(source, coming_row * row_bytes, (coming_row + 1) * row_bytes)
    rows.pick_from_row(mixed, stride, taps, left, right, coming, planes)


@inlined
def draw_slanted(layer: PreparedLayer, y: int, left: int, right: int, taps: Taps, planes: Planes) -> None:
    """Pick the four pixels around each point straight from the source."""
    to_source = matrices.load(layer.to_source)
    source = bytes_at(layer.address, layer.byte_count)
    stride = pixel_bytes(planes, layer.channels)
    _find_taps(layer, to_source, y, left, right, stride, taps)
    # The CPU does not foresee a diagonal walk, so ask for what the rows below will read.
    ahead = stride * (round(ROWS_AHEAD * to_source[1][1]) * layer.width + round(ROWS_AHEAD * to_source[0][1]))
    rows.pick_from_image(source, stride, taps, left, right, ahead, y % 4, planes)
