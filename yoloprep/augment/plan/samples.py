"""Planning samples. It is compiled so that it holds the GIL for microseconds.

The order of the random draws is part of the product: a seed gives the same samples in every release.
"""

import math
from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import brief_entry_point, compiled
from yoloprep.augment.layout import LAYER, MAX_LAYERS, NO_IMAGE, SAMPLE, Frame, Images, Partners
from yoloprep.augment.matrices import Matrix, chain, scaling
from yoloprep.augment.plan import scenes
from yoloprep.augment.plan.draws import around_zero, below, beta, chance, restart
from yoloprep.augment.plan.scenes import PlanContext

MIXUP_BETA = 32


@brief_entry_point
def plan(
    recipe: np.ndarray, images: Images, partners: Partners, frame: Frame, seed: int, epoch: int, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """SAMPLE (B,) and LAYER (B, MAX_LAYERS). Position p shows image p % n, so an image's repeats are drawn anew."""
    samples = np.zeros(len(positions), SAMPLE)
    layers = np.zeros((len(positions), MAX_LAYERS), LAYER)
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
    sample.layer_count = _plan_scene(context, image, layers)
    sample.second_scene = sample.layer_count
    if chance(context.draws, recipe.mixup):
        sample.layer_count += _plan_scene(context, scenes.partner(context), layers[sample.second_scene :])
        sample.second_weight = 128 if recipe.even_mixup else round(256 * beta(context.draws, MIXUP_BETA))
    for k in range(sample.layer_count, MAX_LAYERS):
        layers[k].image = NO_IMAGE

    gain_x = frame.out_width / frame.width
    gain_y = frame.out_height / frame.height
    to_output = chain(_flips(context), scaling(gain_x, gain_y, 0.0, 0.0))
    _move(layers[: sample.layer_count], to_output, gain_x * gain_y)

    if sample.layer_count == 1 and not (recipe.jitter or recipe.stretch):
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


@compiled
def _plan_scene(context: PlanContext, image: int, layers: np.ndarray) -> int:
    """Lay images out on a plane, and warp it into the frame. Returns how many layers that took."""
    frames_across = 1
    if chance(context.draws, context.recipe.mosaic):
        frames_across = 2
        count = scenes.mosaic(context, image, layers)
    elif chance(context.draws, context.recipe.cut_mosaic):
        count = scenes.cut_mosaic(context, image, layers)
    else:
        count = scenes.single(context, image, layers)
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
    zoom = 1 + around_zero(draws, recipe.scale)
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
