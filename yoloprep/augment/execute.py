"""Carrying out a plan in one stretch without the GIL. Each task has its own entry, so that it alone is compiled."""

from typing import NamedTuple

import numpy as np

from yoloprep.augment.kernel.bits import words_for
from yoloprep.augment.kernel.jit import allocating, entry_point
from yoloprep.augment.kernel.render import render
from yoloprep.augment.layout import NO_STENCIL, PLACED
from yoloprep.augment.matrices import scaling
from yoloprep.augment.targets.boxes import write_targets
from yoloprep.augment.targets.keypoints import place_keypoints
from yoloprep.augment.targets.masks import draw_masks
from yoloprep.augment.targets.placing import most_placed, place_sample
from yoloprep.augment.targets.raster import draw_object, patch_of
from yoloprep.augment.targets.rotated import MOST_CORNERS, place_rotated_box
from yoloprep.model.instances import Instances


class Work(NamedTuple):
    recipe: np.ndarray
    samples: np.ndarray
    layers: np.ndarray
    instances: Instances
    addresses: np.ndarray  # of each layer's image
    stored_hw: np.ndarray
    images: np.ndarray  # to render into
    group: tuple[int, ...]  # from `group_for`


@entry_point
def with_boxes(work: Work) -> np.ndarray:
    """The targets."""
    return _targets(work, _place_and_render(work))


@entry_point
def with_mask_maps(work: Work, ratio: int, by_touch: bool) -> tuple[np.ndarray, np.ndarray]:
    """The targets, and for each sample a map of its rows."""
    placed = _place_and_render(work)
    count, _, height, width = work.images.shape
    masks = np.zeros((count, height // ratio, width // ratio), np.int16)
    draw_masks(work.recipe[0], work.layers, work.instances, placed, (height, width), by_touch, True, masks)
    return _targets(work, placed), masks


@entry_point
def with_masks(work: Work, ratio: int, by_touch: bool) -> tuple[np.ndarray, np.ndarray]:
    """The targets, and a mask for each."""
    placed = _place_and_render(work)
    _, _, height, width = work.images.shape
    masks = np.zeros((len(placed), height // ratio, width // ratio), np.uint8)
    draw_masks(work.recipe[0], work.layers, work.instances, placed, (height, width), by_touch, False, masks)
    return _targets(work, placed), masks


@entry_point
def with_keypoints(work: Work, flip_idx: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    placed = _place_and_render(work)
    _, _, height, width = work.images.shape
    keypoints = np.zeros((len(placed), len(flip_idx), 3), np.float32)
    for row in range(len(placed)):
        layer = work.layers[placed[row].sample, placed[row].layer]
        stated = work.instances.keypoints[placed[row].instance]
        place_keypoints(work.recipe[0], layer, placed[row], stated, flip_idx, (height, width), keypoints[row])
    return _targets(work, placed), keypoints


@entry_point
def with_rotated_boxes(work: Work) -> tuple[np.ndarray, np.ndarray]:
    placed = _place_and_render(work)
    boxes = np.empty((len(placed), 5), np.float32)
    scratch = np.empty((2, MOST_CORNERS, 2))
    for row in range(len(placed)):
        layer = work.layers[placed[row].sample, placed[row].layer]
        place_rotated_box(work.recipe[0], layer, placed[row], work.instances, scratch, boxes[row])
    return _targets(work, placed), boxes


@entry_point
def _place_and_render(work: Work) -> np.ndarray:
    """A PLACED row for each object that the images show."""
    _, _, height, width = work.images.shape
    frame = 0.0, 0.0, float(width), float(height)
    placed = np.empty(most_placed(work.samples, work.layers, work.instances), PLACED)
    count = 0
    for i in range(len(work.samples)):
        end = count + place_sample(
            work.recipe[0], work.samples[i], work.layers[i], work.instances, frame, placed[count:]
        )
        for row in range(count, end):
            placed[row].sample = i
        count = end
    stencils = _draw_stencils(work, placed[:count])
    render(work.samples, work.layers, stencils, work.addresses, work.stored_hw, work.images, work.group)
    return placed[:count]


@allocating
def _draw_stencils(work: Work, placed: np.ndarray) -> np.ndarray:
    """For each pasted layer that shows any object, the bits of the pixels where it does."""
    count = 0
    for row in range(len(placed)):
        layer = work.layers[placed[row].sample, placed[row].layer]
        if layer.is_pasted and layer.stencil == NO_STENCIL:
            layer.stencil = count
            count += 1
    _, _, height, width = work.images.shape
    # The last is for the toggles.
    stencils = np.zeros((count + 1, height if count else 0, words_for(width)), np.uint64)
    for row in range(len(placed)):
        layer = work.layers[placed[row].sample, placed[row].layer]
        if layer.is_pasted:
            patch = patch_of(placed[row], 1.0, 1.0)
            out = stencils[layer.stencil, patch.top :]
            as_it_is = scaling(1.0, 1.0, 0.0, 0.0)
            draw_object(layer, work.instances, placed[row].instance, as_it_is, patch, stencils[count], out)
    return stencils


@allocating
def _targets(work: Work, placed: np.ndarray) -> np.ndarray:
    targets = np.empty((len(placed), 6), np.float32)
    write_targets(placed, work.instances, work.images.shape[2], work.images.shape[3], targets)
    return targets
