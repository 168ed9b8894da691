"""Fitting an image into a shape, as training does, and taking boxes back out of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from yoloprep.errors import UsageError, require_whole
from yoloprep.geometry.sizes import resized_hw
from yoloprep.geometry.values import to_8_bits
from yoloprep.settings import parse_value_range
from yoloprep.support.keywords import public


def centre_in(height: int, width: int, out_height: int, out_width: int) -> tuple[int, int, int, int]:
    """Centre, and shrink if need be: (left, top, width, height). An odd pixel pads the bottom or the right.

    The planners compile this function, so it keeps to plain arithmetic.
    """
    gain = min(out_height / height, out_width / width, 1.0)
    new_height = max(round(height * gain), 1)
    new_width = max(round(width * gain), 1)
    return (out_width - new_width) // 2, (out_height - new_height) // 2, new_width, new_height


class Shapes(NamedTuple):
    """How an image lies in its letterbox. It unpacks as YOLOv5's `shapes` does."""

    original_hw: tuple[int, int]
    ratio_pad: tuple[tuple[float, float], tuple[float, float]]  # (gain of the height, of the width), (left, top)

    @classmethod
    def of(cls, original_hw: tuple[int, int], left: int, top: int, width: int, height: int) -> Shapes:
        return cls(original_hw, ((height / original_hw[0], width / original_hw[1]), (left, top)))

    @property
    def local(self) -> Shapes:
        """For a tile, how the tile itself lies in the letterbox."""
        return self

    def with_local(self, local: Shapes) -> Shapes:
        """Of the same sample, as it lies in another frame."""
        return local

    @property
    def image_xyxy(self) -> tuple[int, int, int, int]:
        """The pixels of the letterbox that are no padding."""
        (height, width), ((gain_y, gain_x), pads) = self.local
        left, top = map(round, pads)
        return left, top, left + round(width * gain_x), top + round(height * gain_y)

    def to_original(self, boxes_xyxy: ArrayLike) -> np.ndarray:
        """From pixels of the letterbox to pixels of the original image, clipped to it."""
        (gain_y, gain_x), (left, top) = self.ratio_pad
        boxes = (np.asarray(boxes_xyxy, np.float64).reshape(-1, 4) - (left, top) * 2) / ((gain_x, gain_y) * 2)
        return np.clip(boxes, 0, self.original_hw[::-1] * 2)


class TileShapes(Shapes):
    """Of a tile. The original is its whole file, whose corner lies outside the letterbox."""

    _local: Shapes | None = None
    crop: tuple[int, ...] = ()  # its left and top in the file, and the file's width and height

    @classmethod
    def around(cls, local: Shapes, crop: Sequence[int]) -> TileShapes:
        left, top, width, height = crop
        (gain_y, gain_x), (pad_x, pad_y) = local.ratio_pad
        shapes = cls((height, width), ((gain_y, gain_x), (pad_x - left * gain_x, pad_y - top * gain_y)))
        shapes._local = local
        shapes.crop = tuple(crop)
        return shapes

    @property
    def local(self) -> Shapes:
        return self._local or self

    def with_local(self, local: Shapes) -> Shapes:
        return self.around(local, self.crop)


class MovedShapes(Shapes):
    """Of a sample that was augmented after it was letterboxed, so that nothing leads back to the original."""

    content_xyxy: tuple[int, int, int, int] | None = None  # around the image as it lies now; None if that is unknown


@public()
def letterbox(
    image: np.ndarray,
    size: int | tuple[int, int] = 640,
    *,
    stride: int | None = None,
    pad: float = 0.0,
    stretch: bool = False,
    enlarge: bool = True,
    fill: int = 114,
    value_range: Sequence[float] | None = None,
) -> tuple[np.ndarray, Shapes]:
    """Resize and pad an image for inference, to the very pixels that training would see.

    Args:
        image: (H, W, C) or (H, W).
        size: The side of a square, or (height, width).
        stride: Pad only to the smallest multiple of this that holds the image and `pad` strides more.
        pad: In strides. Validation usually has 0.5.
        stretch: Fill `size`, and give up the aspect ratio.
        enlarge: Whether a smaller image is scaled up.
        fill: The grey of the padding.
        value_range: Turns 16-bit or floating-point values into 8 bits. A cache has its own in `info`'s `pixel_format`.

    Returns:
        The new image, and its `Shapes`, whose `to_original` takes boxes back.

    Example:
        >>> pixels, shapes = yoloprep.letterbox(np.zeros((720, 1280, 3), np.uint8), 640, stride=32)
        >>> boxes_xyxy = shapes.to_original([[100, 50, 300, 200]])
    """
    from yoloprep.geometry.resizing import resized  # the loader needs the rest of this module, and not OpenCV

    out_hw = (size, size) if isinstance(size, int) else (size[0], size[1])
    for side in out_hw:
        require_whole("size", side, 1)
    if stride is not None:
        require_whole("stride", stride, 1)
    if image.ndim not in (2, 3) or not image.size:
        raise UsageError(f"letterbox needs an array of (height, width, channels), not of shape {image.shape}.")
    deep_range = parse_value_range(value_range)
    if deep_range and image.dtype != np.uint8:
        image = to_8_bits(image, deep_range)
    original_hw = image.shape[0], image.shape[1]
    new_hw = np.array(out_hw) if stretch else resized_hw(original_hw, out_hw)
    height, width = (new_hw if enlarge else np.minimum(new_hw, original_hw)).tolist()
    if stride:
        out_hw = math.ceil(height / stride + pad) * stride, math.ceil(width / stride + pad) * stride
    left, top, _, _ = centre_in(height, width, *out_hw)
    out = np.full((*out_hw, *image.shape[2:]), fill, image.dtype)
    new = resized(np.atleast_3d(image), (height, width))
    np.atleast_3d(out)[top : top + height, left : left + width] = new
    return out, Shapes.of(original_hw, left, top, width, height)
