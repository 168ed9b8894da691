"""The renderer: a plan in, pixels out. Each output row is composed in the CPU's cache and written once."""

from typing import Any, NamedTuple

import numpy as np

from yoloprep.augment.kernel import rows
from yoloprep.augment.kernel.bits import next_run
from yoloprep.augment.kernel.colour import recolour
from yoloprep.augment.kernel.jit import CACHE_LINE, allocating, compiled, entry_point, inlined
from yoloprep.augment.kernel.lanes import TABLE_BYTES, WIDTH
from yoloprep.augment.kernel.layers import PREPARED_LAYER, columns_within, draw_slanted, draw_upright, prepare
from yoloprep.augment.kernel.rows import PAIR_BYTES, Planes, Taps
from yoloprep.augment.layout import CUT_SCENE, MIXED_SCENE, NO_STENCIL, SCENES

Span = tuple[int, int]  # of columns; (0, 0) for none
Rgb = tuple[int, int, int]


class Scratch(NamedTuple):
    prepared_layers: np.ndarray
    starts: np.ndarray  # with `weights`, the Taps of each layer
    weights: np.ndarray
    source_row: np.ndarray
    scenes: np.ndarray  # the Planes of the row, and of the scene that is mixed with it
    colouring: np.ndarray


@entry_point
def render(
    samples: np.ndarray,
    layers: np.ndarray,
    stencils: np.ndarray,
    addresses: np.ndarray,
    stored_hw: np.ndarray,
    images: np.ndarray,
    group: tuple[int, ...],
) -> None:
    """Draw the plan into `images`, uint8 (B, C, H, W), as many planes at a time as `group` is long: see `group_for`.

    `addresses` says for each layer where its image lies. A pair and a pixel before that must be readable too.
    `stencils` have rows of bits, for the pasted layers.
    """
    _, channels, _, width = images.shape
    most_layers = layers.shape[1]
    widest_source = 0
    for i in range(len(samples)):
        for k in range(samples[i].scene_starts[SCENES]):
            widest_source = max(widest_source, stored_hw[layers[i, k].image, 1])
    padded = (width + WIDTH - 1) // WIDTH * WIDTH
    scratch = Scratch(
        np.empty(most_layers, PREPARED_LAYER),
        _aligned(most_layers * 2 * padded, np.int32).reshape(most_layers, 2, padded),
        _aligned(most_layers * 2 * padded, np.uint16).reshape(most_layers, 2, padded),
        np.empty(PAIR_BYTES + channels * (widest_source + 1) + TABLE_BYTES, np.uint8),
        _aligned(2 * 3 * padded, np.uint16).reshape(2, 3, padded),
        _aligned(2 * padded, np.uint16).reshape(2, padded),
    )
    for i in range(len(samples)):
        for band in range(0, channels, len(group)):
            for k in range(samples[i].scene_starts[SCENES]):
                size_hw = stored_hw[layers[i, k].image]
                prepare(layers[i, k], addresses[i, k], size_hw, channels, band, group, scratch.prepared_layers[k])
            _draw_sample(samples[i], layers[i], stencils, scratch, group, images[i, band : band + len(group)])


@allocating
def _aligned(count: int, dtype: Any) -> np.ndarray:
    """A vector that lies across two cache lines takes twice as long to load or store."""
    memory = np.empty(count + CACHE_LINE, dtype)
    start = -np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize
    return memory[start : start + count]


def group_for(channels: int) -> tuple[int, ...]:
    """RGB is drawn at once, since its colours change together. Other bands are drawn one by one."""
    return (0, 1, 2) if channels == 3 else (0,)


@inlined
def _planes(rows_by_plane: np.ndarray, group: tuple[int, ...]) -> Planes:
    if len(group) == 1:
        return (rows_by_plane[0],)
    return rows_by_plane[0], rows_by_plane[1], rows_by_plane[2]


@compiled
def _draw_sample(
    sample: Any, layers: np.ndarray, stencils: np.ndarray, scratch: Scratch, group: tuple[int, ...], image: np.ndarray
) -> None:
    _, height, width = image.shape
    planes = _planes(scratch.scenes[0], group)
    second = _planes(scratch.scenes[1], group)
    fill = _rgb(sample.fill_rgb)
    # The padding is recoloured once, on one pixel, and not in every row.
    rows.fill(planes, 0, 1, fill)
    recolour(planes, 0, 1, sample.hsv, scratch.colouring)
    padding = planes[0][0], planes[len(group) // 2][0], planes[-1][0]
    for y in range(height):
        first, end = 0, 0  # the columns that are painted. Only the gaps between layers need filling.
        for scene in range(SCENES):
            start, stop = _columns_of(sample, scene, y, width)
            if start >= stop:
                continue
            target = second if scene == MIXED_SCENE else planes
            painted = (0, 0) if scene == MIXED_SCENE else (first, end)
            if scene == CUT_SCENE:
                rows.fill(target, start, stop, fill)
            for k in range(sample.scene_starts[scene], sample.scene_starts[scene + 1]):
                if not scratch.prepared_layers[k].top <= y <= scratch.prepared_layers[k].bottom:
                    continue
                left, right = _next_piece(layers[k], stencils, y, start, stop)
                while left < right:
                    drawn = _draw_layer(layers[k], k, y, left, right, scratch, target)
                    painted = _joined(target, painted, drawn, fill)
                    left, right = _next_piece(layers[k], stencils, y, right, stop)
            if scene == MIXED_SCENE:
                painted = _mix_scenes(planes, (first, end), second, painted, fill, sample.mixed_weight)
            first, end = painted
        recolour(planes, first, end, sample.hsv, scratch.colouring)
        rows.fill(planes, 0, first, padding)
        rows.fill(planes, end, width, padding)
        for plane in range(len(group)):
            rows.write_out(planes[plane], image[len(group) - 1 - plane if sample.is_bgr else plane, y])


@inlined
def _joined(planes: Planes, one: Span, other: Span, fill: Rgb) -> Span:
    """The columns that take in both. A gap between them is filled."""
    if one[0] >= one[1]:
        return other
    if other[0] >= other[1]:
        return one
    gap = min(one[1], other[1]), max(one[0], other[0])
    if gap[0] < gap[1]:
        rows.fill(planes, gap[0], gap[1], fill)
    return min(one[0], other[0]), max(one[1], other[1])


@compiled
def _mix_scenes(planes: Planes, painted: Span, second: Planes, in_second: Span, fill: Rgb, weight: int) -> Span:
    for each, (left, right) in ((planes, painted), (second, in_second)):
        rows.fill(each, 0, left, fill)
        rows.fill(each, right, len(each[0]), fill)
    first, end = _joined(planes, painted, in_second, fill)
    rows.mix_planes(planes, second, first, end, weight)
    return first, end


@inlined
def _columns_of(sample: Any, scene: int, y: int, width: int) -> tuple[int, int]:
    """Where the scene is seen in this row."""
    if scene == CUT_SCENE:
        x1, y1, x2, y2 = sample.cut_xyxy[0], sample.cut_xyxy[1], sample.cut_xyxy[2], sample.cut_xyxy[3]
        return x1, x2 if y1 <= y < y2 else x1
    return 0, width if sample.scene_starts[scene] < sample.scene_starts[scene + 1] else 0


@inlined
def _next_piece(layer: Any, stencils: np.ndarray, y: int, start: int, stop: int) -> tuple[int, int]:
    """The first columns within start..stop where the layer may be drawn."""
    if not layer.is_pasted:
        return start, stop
    if layer.stencil == NO_STENCIL:
        return stop, stop
    return next_run(stencils[layer.stencil, y], start, stop)


@inlined
def _draw_layer(layer: Any, k: int, y: int, start: int, stop: int, scratch: Scratch, planes: Planes) -> tuple[int, int]:
    """Returns the columns that it covered, within start..stop."""
    prepared = scratch.prepared_layers[k]
    first, end = columns_within(prepared.window_edges, y, stop)
    first = max(first, start)
    if first >= end:
        return 0, 0
    left, right = first, end  # the columns that show the image, and not its backdrop
    if prepared.has_backdrop:
        rows.fill(planes, first, end, _rgb(layer.backdrop_rgb))
        left, right = columns_within(prepared.image_edges, y, stop)
        left = max(left, first)
        right = min(right, end)
    if left < right:
        taps = Taps(scratch.starts[k, 0], scratch.starts[k, 1], scratch.weights[k, 0], scratch.weights[k, 1])
        if prepared.upright:
            draw_upright(prepared, y, left, right, taps, scratch.source_row, planes)
        else:
            draw_slanted(prepared, y, left, right, taps, planes)
    recolour(planes, first, end, layer.hsv, scratch.colouring)
    return first, end


@inlined
def _rgb(colour: np.ndarray) -> Rgb:
    return colour[0], colour[1], colour[2]
