"""The masks of a batch, drawn at their own size."""

from typing import Any, NamedTuple

import numpy as np

from yoloprep.augment.kernel.bits import area_of, next_run, words_for
from yoloprep.augment.kernel.jit import allocating, compiled
from yoloprep.augment.layout import SCENES
from yoloprep.augment.matrices import scaling
from yoloprep.augment.targets.raster import draw_object, patch_of
from yoloprep.augment.targets.touching import Probes, draw_touched, locate_probes
from yoloprep.model.instances import Instances


class _Grid(NamedTuple):
    gain_x: float  # from output pixels
    gain_y: float
    by_touch: bool
    probes: Probes
    pasted: np.ndarray  # the bits of each scene's pasted objects


@allocating
def draw_masks(
    recipe: Any,
    layers: np.ndarray,
    instances: Instances,
    placed: np.ndarray,
    frame_hw: tuple[int, int],
    by_touch: bool,
    overlapping: bool,
    out: np.ndarray,
) -> None:
    """`out` is zeros, with a mask for each row of `placed`. Or, if `overlapping`, for each sample: then each sample's
    rows are sorted by area, the largest first, and a pixel has the number of the last row that covers it, from 1.
    """
    _, height, width = out.shape
    words = words_for(width)
    probes = Probes(
        np.empty((2, frame_hw[1] + 2), np.int32),
        np.empty((2, frame_hw[0] + 2), np.int32),
        np.zeros((2, 2, height, words), np.uint64),
        np.zeros((2, 2, height, words), np.uint64),
    )
    locate_probes(width, probes.columns)
    locate_probes(height, probes.rows)
    grid = _Grid(
        width / frame_hw[1], height / frame_hw[0], by_touch, probes, np.empty((SCENES, height, words), np.uint64)
    )
    first = 0
    for sample in range(len(layers)):
        end = first
        rows = 0
        while end < len(placed) and placed[end].sample == sample:
            patch = patch_of(placed[end], grid.gain_x, grid.gain_y)
            placed[end].first_bits = rows
            rows += patch.bottom - patch.top
            end += 1
        own = placed[first:end]
        bits = np.zeros((rows, words), np.uint64)
        _draw_bits(recipe, layers[sample], instances, own, grid, bits)
        if overlapping:
            _sort_by_rank(own)
        for row in range(len(own)):
            _paint(own[row], grid, bits, row + 1 if overlapping else 1, out[sample if overlapping else first + row])
        first = end


@compiled
def _draw_bits(
    recipe: Any, layers: np.ndarray, instances: Instances, objects: np.ndarray, grid: _Grid, bits: np.ndarray
) -> None:
    """Backwards, so that a scene's pasted objects come before those that they hide."""
    to_grid = scaling(grid.gain_x, grid.gain_y, 0.0, 0.0)
    if recipe.copy_paste:
        grid.pasted[:] = 0
    for row in range(len(objects) - 1, -1, -1):
        placed = objects[row]
        layer = layers[placed.layer]
        patch = patch_of(placed, grid.gain_x, grid.gain_y)
        own = bits[placed.first_bits : placed.first_bits + patch.bottom - patch.top]
        if grid.by_touch:
            draw_touched(recipe, layer, instances, placed.instance, patch, grid.probes, own)
        else:
            draw_object(layer, instances, placed.instance, to_grid, patch, grid.probes.toggles[0, 0], own)
        if recipe.copy_paste:
            _paste_or_hide(layer.is_pasted, own, grid.pasted[placed.scene, patch.top :])
        placed.rank = -area_of(own)


@compiled
def _paste_or_hide(is_pasted: bool, own: np.ndarray, pasted: np.ndarray) -> None:
    for y in range(own.shape[0]):
        for word in range(own.shape[1]):
            if is_pasted:
                pasted[y, word] |= own[y, word]
            else:
                own[y, word] &= ~pasted[y, word]


@allocating
def _sort_by_rank(objects: np.ndarray) -> None:
    """Stable. Counting is quick for the few objects of a sample, and a library sort takes seconds to compile."""
    unsorted = objects.copy()
    for i in range(len(unsorted)):
        place = 0
        for j in range(len(unsorted)):
            place += (unsorted[j].rank, j) < (unsorted[i].rank, i)
        objects[place] = unsorted[i]


@compiled
def _paint(placed: Any, grid: _Grid, bits: np.ndarray, value: int, out: np.ndarray) -> None:
    patch = patch_of(placed, grid.gain_x, grid.gain_y)
    for y in range(patch.top, patch.bottom):
        row = bits[placed.first_bits + y - patch.top]
        left, right = next_run(row, patch.left, patch.right)
        while left < right:
            run = out[y, left:right]
            for x in range(len(run)):
                run[x] = value
            left, right = next_run(row, right, patch.right)
