"""The renderer: a plan in, pixels out. Each output row is composed in the CPU's cache and written once."""

from typing import Any, NamedTuple

import numpy as np

from yoloprep.augment.kernel import rows
from yoloprep.augment.kernel.colour import recolour
from yoloprep.augment.kernel.jit import compiled, entry_point, inlined
from yoloprep.augment.kernel.lanes import WIDTH
from yoloprep.augment.kernel.layers import PREPARED_LAYER, columns_within, draw_slanted, draw_upright, prepare
from yoloprep.augment.kernel.rows import PAIR_LEAD, Planes, Taps
from yoloprep.augment.layout import MAX_LAYERS


class Scratch(NamedTuple):
    prepared_layers: np.ndarray
    starts: np.ndarray  # with `weights`, the Taps of each layer
    weights: np.ndarray
    source_row: np.ndarray
    scenes: np.ndarray  # the Planes of each scene
    colouring: np.ndarray


@entry_point
def render(
    samples: np.ndarray, layers: np.ndarray, addresses: np.ndarray, stored_hw: np.ndarray, images: np.ndarray
) -> None:
    """Draw the plan into `images`, uint8 (B, 3, H, W).

    `addresses` says for each layer where its image lies, as RGB rows. The PAIR_LEAD bytes before must be readable too.
    """
    width = images.shape[3]
    widest_source = 0
    for i in range(len(samples)):
        for k in range(samples[i].layer_count):
            widest_source = max(widest_source, stored_hw[layers[i, k].image, 1])
    padded = (width + WIDTH - 1) // WIDTH * WIDTH
    scratch = Scratch(
        np.empty(MAX_LAYERS, PREPARED_LAYER),
        np.empty((MAX_LAYERS, 2, padded), np.int32),
        np.empty((MAX_LAYERS, 2, padded), np.uint16),
        np.empty(PAIR_LEAD + 3 * widest_source, np.uint8),
        np.empty((2, 3, padded), np.uint16),
        np.empty((2, padded), np.uint16),
    )
    for i in range(len(samples)):
        for k in range(samples[i].layer_count):
            prepare(layers[i, k], addresses[i, k], stored_hw[layers[i, k].image], scratch.prepared_layers[k])
        _draw_sample(samples[i], layers[i], scratch, images[i])


@compiled
def _draw_sample(sample: Any, layers: np.ndarray, scratch: Scratch, image: np.ndarray) -> None:
    _, height, width = image.shape
    planes = Planes(scratch.scenes[0, 0], scratch.scenes[0, 1], scratch.scenes[0, 2])
    second = Planes(scratch.scenes[1, 0], scratch.scenes[1, 1], scratch.scenes[1, 2])
    fill = _rgb(sample.fill_rgb)
    # The padding is recoloured once, on one pixel, and not in every row.
    rows.fill(planes, 0, 1, fill)
    recolour(planes, 0, 1, sample.hsv, scratch.colouring)
    padding = planes.red[0], planes.green[0], planes.blue[0]
    for y in range(height):
        first = width  # of the columns that any layer covers
        end = 0
        for k in range(sample.layer_count):
            scene = second if k >= sample.second_scene else planes
            if k == 0 or k == sample.second_scene:
                rows.fill(scene, 0, len(scene.red), fill)
            left, right = _draw_layer(layers[k], k, y, width, scratch, scene)
            if left < right:
                first = min(first, left)
                end = max(end, right)
        if sample.second_scene < sample.layer_count:
            rows.mix_planes(planes, second, first, end, sample.second_weight)
        recolour(planes, first, end, sample.hsv, scratch.colouring)
        rows.fill(planes, 0, first, padding)
        rows.fill(planes, max(first, end), width, padding)
        for channel in range(3):
            rows.write_out(scratch.scenes[0, channel], image[channel, y])


@inlined
def _draw_layer(layer: Any, k: int, y: int, width: int, scratch: Scratch, planes: Planes) -> tuple[int, int]:
    """Returns the columns that it covered."""
    prepared = scratch.prepared_layers[k]
    first, end = columns_within(prepared.window_edges, y, width)
    if first >= end:
        return 0, 0
    left, right = first, end  # the columns that show the image, and not its backdrop
    if prepared.has_backdrop:
        rows.fill(planes, first, end, _rgb(layer.backdrop_rgb))
        left, right = columns_within(prepared.image_edges, y, width)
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
def _rgb(colour: np.ndarray) -> tuple[int, int, int]:
    return colour[0], colour[1], colour[2]
