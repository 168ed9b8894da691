"""Planning samples. It is compiled so that it holds the GIL for microseconds.

The order of the random draws is part of the product: a seed gives the same samples in every release. So a newer
setting draws nothing while it is off.
"""

import math
from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import brief_entry_point, compiled
from yoloprep.augment.layout import (
    CUT_SCENE,
    CUTS,
    LAYER,
    MIXED_SCENE,
    MOSAIC_LAYERS,
    NO_IMAGE,
    OWN_SCENE,
    SAMPLE,
    SCENES,
    Frame,
    Images,
    Partners,
)
from yoloprep.augment.matrices import Matrix, chain, scaling
from yoloprep.augment.plan import scenes
from yoloprep.augment.plan.draws import around_zero, below, beta, chance, restart, uniform
from yoloprep.augment.plan.scenes import PlanContext

MIXUP_BETA = 32


@brief_entry_point
def plan(
    recipe: np.ndarray, images: Images, partners: Partners, frame: Frame, seed: int, epoch: int, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """SAMPLE (B,) and LAYER (B, L). Position p shows image p % n, so an image's repeats are drawn anew."""
    samples = np.zeros(len(positions), SAMPLE)
    scene_layers = MOSAIC_LAYERS * (2 if recipe[0].copy_paste else 1)
    layers = np.zeros((len(positions), scene_layers * (SCENES if recipe[0].cutmix else 2)), LAYER)
    context = PlanContext(recipe[0], np.zeros(1, np.uint64), images, partners, frame)
    for i in range(len(positions)):
        restart(context.draws, seed, epoch, positions[i])
        _plan_geometry(context, positions[i] % len(images.size_hw), samples[i], layers[i])
        _plan_effects(context, samples[i])
    return samples, layers


@compiled
def _plan_geometry(context: PlanContext, image: int, sample: Any, layers: np.ndarray) -> None:
    recipe = context.recipe
    frame = context.frame
    draws = context.draws
    count = 0
    for scene in range(SCENES):
        sample.scene_starts[scene] = count
        is_mixed = scene == MIXED_SCENE and chance(draws, recipe.mixup)
        is_cut = scene == CUT_SCENE and recipe.cutmix > 0 and chance(draws, recipe.cutmix)
        if scene == OWN_SCENE or is_mixed or is_cut:
            count += _plan_scene(context, image if scene == OWN_SCENE else scenes.partner(context), layers[count:])
        if is_mixed:
            sample.mixed_weight = 128 if recipe.even_mixup else round(256 * beta(draws, MIXUP_BETA))
        if is_cut:
            _plan_cuts(context, sample.cuts_xyxy)
    sample.scene_starts[SCENES] = count
    for k in range(count, len(layers)):
        layers[k].image = NO_IMAGE

    gain_x = frame.out_width / frame.width
    gain_y = frame.out_height / frame.height
    to_output = chain(_flips(context), scaling(gain_x, gain_y, 0.0, 0.0))
    _move(layers[:count], to_output, gain_x * gain_y)

    if count == 1 and not (recipe.jitter or recipe.stretch):
        left, top, width, height = scenes.letterbox(context, image)
        sample.letterbox_xywh[0] = round(left * gain_x)
        sample.letterbox_xywh[1] = round(top * gain_y)
        sample.letterbox_xywh[2] = round(width * gain_x)
        sample.letterbox_xywh[3] = round(height * gain_y)


@compiled
def _plan_effects(context: PlanContext, sample: Any) -> None:
    recipe = context.recipe
    draws = context.draws
    for channel in range(3):
        sample.fill_rgb[channel] = recipe.fill
    sample.hsv[0] = around_zero(draws, recipe.hsv_h)
    sample.hsv[1] = 1 + around_zero(draws, recipe.hsv_s)
    sample.hsv[2] = 1 + around_zero(draws, recipe.hsv_v)
    sample.blurred = chance(draws, recipe.blur)
    noise_seed = 1 + below(draws, 2**62)
    sample.noise_seed = noise_seed if chance(draws, recipe.noise) else 0
    sample.is_bgr = chance(draws, recipe.bgr)


@compiled
def _plan_cuts(context: PlanContext, cuts_xyxy: np.ndarray) -> None:
    sizes = context.frame.out_width, context.frame.out_height
    for attempt in range(CUTS):
        share = math.sqrt(1 - uniform(context.draws, 0.0, 1.0))
        for axis in range(2):
            centre = below(context.draws, sizes[axis])
            reach = int(share * sizes[axis]) // 2
            cuts_xyxy[attempt, axis] = max(centre - reach, 0)
            cuts_xyxy[attempt, axis + 2] = min(centre + reach, sizes[axis])


@compiled
def _plan_scene(context: PlanContext, image: int, layers: np.ndarray) -> int:
    """A plane, and what may be pasted on it. Returns how many layers that took."""
    recipe = context.recipe
    count = _plan_plane(context, image, layers)
    first_pasted = count // 2 if recipe.pastes_mirrored else count
    if recipe.copy_paste and not recipe.pastes_mirrored:
        count += _plan_plane(context, scenes.partner(context), layers[count:])
    for k in range(first_pasted, count):
        layers[k].is_pasted = True
    return count


@compiled
def _plan_plane(context: PlanContext, image: int, layers: np.ndarray) -> int:
    """Lay images out on a plane, and warp it into the frame."""
    frames_across = 1
    if chance(context.draws, context.recipe.mosaic):
        frames_across = 2
        count = scenes.mosaic(context, image, layers)
    elif chance(context.draws, context.recipe.cut_mosaic):
        count = scenes.cut_mosaic(context, image, layers)
    else:
        count = scenes.single(context, image, layers)
    if context.recipe.pastes_mirrored:
        count += scenes.mirrored(layers[:count], float(frames_across * context.frame.width), layers[count:])
    warp, zoom = _warp(context, frames_across)
    _move(layers[:count], warp, zoom * zoom)
    return count


@compiled
def _warp(context: PlanContext, frames_across: int) -> tuple[Matrix, float]:
    """The random matrix from a plane of that size to the frame, and its zoom."""
    recipe = context.recipe
    draws = context.draws
    height, width = context.frame.height, context.frame.width
    tilt_x = around_zero(draws, recipe.perspective)
    tilt_y = around_zero(draws, recipe.perspective)
    zoom = recipe.scale_centre + around_zero(draws, recipe.scale)
    shear_x = math.tan(math.radians(around_zero(draws, recipe.shear)))
    shear_y = math.tan(math.radians(around_zero(draws, recipe.shear)))
    centre_x = 0.5 + around_zero(draws, recipe.translate)
    centre_y = 0.5 + around_zero(draws, recipe.translate)
    degrees = around_zero(draws, recipe.degrees)

    warp = scaling(1.0, 1.0, -frames_across * width / 2, -frames_across * height / 2)
    warp = chain(warp, ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (tilt_x, tilt_y, 1.0)))
    warp = chain(warp, matrices.rotation(degrees, zoom))
    warp = chain(warp, ((1.0, shear_x, 0.0), (shear_y, 1.0, 0.0), (0.0, 0.0, 1.0)))
    return chain(warp, scaling(1.0, 1.0, centre_x * width, centre_y * height)), zoom


@compiled
def _flips(context: PlanContext) -> Matrix:
    sideways = 1.0 if chance(context.draws, context.recipe.fliplr) else 0.0
    upside_down = 1.0 if chance(context.draws, context.recipe.flipud) else 0.0
    frame = context.frame
    return scaling(1 - 2 * sideways, 1 - 2 * upside_down, sideways * frame.width, upside_down * frame.height)


@compiled
def _move(layers: np.ndarray, matrix: Matrix, area_gain: float) -> None:
    for k in range(len(layers)):
        matrices.store(chain(matrices.load(layers[k].to_output), matrix), layers[k].to_output)
        layers[k].full_area *= area_gain
