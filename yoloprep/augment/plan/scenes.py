"""The planners that lay images out on a plane: alone, in YOLOv5's mosaic, or in YOLOv4's.

Each fills the first of the layers that it is given, and returns how many.
"""

from typing import Any, NamedTuple

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import compiled
from yoloprep.augment.layout import NO_STENCIL, Frame, Images, Partners
from yoloprep.augment.plan.draws import Draws, around_zero, below, chance, uniform, weighted
from yoloprep.geometry.letterbox import centre_in

Rectangle = tuple[float, float, float, float]  # left, top, width, height
_centre_in = compiled(centre_in)


class PlanContext(NamedTuple):
    recipe: Any
    draws: Draws
    images: Images
    partners: Partners
    frame: Frame


@compiled
def partner(context: PlanContext) -> int:
    images, weights = context.partners
    chosen = weighted(context.draws, weights) if len(weights) else below(context.draws, len(images))
    return int(images[chosen])


@compiled
def letterbox(context: PlanContext, image: int) -> tuple[int, int, int, int]:
    size_hw = context.images.size_hw[image]
    return _centre_in(size_hw[0], size_hw[1], context.frame.height, context.frame.width)


@compiled
def single(context: PlanContext, image: int, layers: np.ndarray) -> int:
    frame = 0.0, 0.0, float(context.frame.width), float(context.frame.height)
    _lay(context, image, _framed(context, image), frame, layers[0])
    return 1


@compiled
def mosaic(context: PlanContext, image: int, layers: np.ndarray) -> int:
    """Four images touch a random point of a plane twice the frame's size."""
    draws = context.draws
    plane = 0.0, 0.0, 2.0 * context.frame.width, 2.0 * context.frame.height
    x = np.floor(uniform(draws, 0.5, 1.5) * context.frame.width)
    y = np.floor(uniform(draws, 0.5, 1.5) * context.frame.height)
    own_quarter = below(draws, 4)
    for k in range(4):
        tile = image if k == 0 else partner(context)
        is_below, is_right = divmod((own_quarter + k) % 4, 2)
        height = float(context.images.size_hw[tile, 0])
        width = float(context.images.size_hw[tile, 1])
        place = x if is_right else x - width, y if is_below else y - height, width, height
        _lay(context, tile, place, _common(place, plane), layers[k])
    return 4


@compiled
def cut_mosaic(context: PlanContext, image: int, layers: np.ndarray) -> int:
    """The frame is cut in four. Each quarter shows a corner of its own framed and flipped image."""
    draws = context.draws
    frame_height = float(context.frame.height)
    frame_width = float(context.frame.width)
    frame = 0.0, 0.0, frame_width, frame_height
    x = np.floor(uniform(draws, 0.2, 0.8) * frame_width)
    y = np.floor(uniform(draws, 0.2, 0.8) * frame_height)
    own_quarter = below(draws, 4)
    for k in range(4):
        tile = image if k == 0 else partner(context)
        is_below, is_right = divmod((own_quarter + k) % 4, 2)
        left, top, width, height = _framed(context, tile)
        if chance(draws, context.recipe.fliplr):
            left = frame_width - left
            width = -width
        left = _against_cut(left, width, x, frame_width, is_right == 1)
        top = _against_cut(top, height, y, frame_height, is_below == 1)
        quarter = x if is_right else x - frame_width, y if is_below else y - frame_height, frame_width, frame_height
        _lay(context, tile, (left, top, width, height), _common(quarter, frame), layers[k])
    return 4


@compiled
def mirrored(originals: np.ndarray, plane_width: float, layers: np.ndarray) -> int:
    """The same plane in a mirror, to paste from."""
    for k in range(len(originals)):
        layers[k] = originals[k]
        place = layers[k].place_xywh
        place[0] = plane_width - place[0]
        place[2] = -place[2]
        matrices.store(matrices.scaling(place[2], place[3], place[0], place[1]), layers[k].to_output)
    return len(originals)


@compiled
def _against_cut(start: float, extent: float, cut: float, size: float, after: bool) -> float:
    """Where a framed image starts once its frame touches the cut. It slides over any backdrop there."""
    if after:
        backdrop = max(min(start, start + extent), 0.0)
        return start + cut - min(backdrop, cut)
    backdrop = max(size - max(start, start + extent), 0.0)
    return start + cut - size + min(backdrop, size - cut)


@compiled
def _framed(context: PlanContext, image: int) -> Rectangle:
    """Where an image lies when it has the frame to itself: cropped or extended by the jitter, then fitted."""
    recipe = context.recipe
    frame = context.frame
    if not (recipe.jitter or recipe.stretch):
        x, y, new_width, new_height = letterbox(context, image)
        return float(x), float(y), float(new_width), float(new_height)
    # The edges of what is shown, as shares of the image.
    left = around_zero(context.draws, recipe.jitter)
    right = 1 + around_zero(context.draws, recipe.jitter)
    top = around_zero(context.draws, recipe.jitter)
    bottom = 1 + around_zero(context.draws, recipe.jitter)
    width = frame.width / (right - left)
    height = frame.height / (bottom - top)
    if not recipe.stretch:
        aspect = context.images.size_hw[image, 0] / context.images.size_hw[image, 1]
        width, height = min(width, height / aspect), min(height, width * aspect)
    return (frame.width - (left + right) * width) / 2, (frame.height - (top + bottom) * height) / 2, width, height


@compiled
def _common(a: Rectangle, b: Rectangle) -> Rectangle:
    left = max(a[0], b[0])
    top = max(a[1], b[1])
    right = min(a[0] + a[2], b[0] + b[2])
    bottom = min(a[1] + a[3], b[1] + b[3])
    return left, top, right - left, bottom - top


@compiled
def _lay(context: PlanContext, image: int, place: Rectangle, shown: Rectangle, layer: Any) -> None:
    """Put an image at `place`, mirrored if its width is negative, and let it fill `shown`."""
    recipe = context.recipe
    left, top, width, height = place
    layer.image = image
    layer.full_area = abs(width * height)
    layer.stencil = NO_STENCIL
    for k in range(4):
        layer.place_xywh[k] = place[k]
    matrices.store(matrices.scaling(width, height, left, top), layer.to_output)

    window = layer.window_xyxy
    x1 = (shown[0] - left) / width
    x2 = (shown[0] + shown[2] - left) / width
    window[0] = min(x1, x2)
    window[1] = (shown[1] - top) / height
    window[2] = max(x1, x2)
    window[3] = (shown[1] + shown[3] - top) / height
    if not recipe.jitter:  # only Darknet's jitter extends an image, with its mean colour
        for k in range(4):
            window[k] = min(max(window[k], 0.0), 1.0)

    for channel in range(3):
        layer.backdrop_rgb[channel] = context.images.mean_rgb[image, channel]
    layer.hsv[0] = around_zero(context.draws, recipe.hue)
    layer.hsv[1] = _times_or_over(context.draws, recipe.saturation)
    layer.hsv[2] = _times_or_over(context.draws, recipe.exposure)


@compiled
def _times_or_over(draws: Draws, limit: float) -> float:
    gain = uniform(draws, 1.0, limit)
    return gain if chance(draws, 0.5) else 1 / gain
