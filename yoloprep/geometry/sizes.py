"""The sizes of resized images, and of rect batches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TINY_BOX_PX = 3  # a box with a shorter side is too small to learn


def resized_hw(original_hw: ArrayLike, img_size: int | tuple[int, int]) -> np.ndarray:
    """(..., 2) sizes that just fit a square of `img_size`, or a (height, width). They are rounded up, in float64."""
    original = np.asarray(original_hw)
    limit = np.asarray(img_size)
    gain = (limit / original).min(-1, keepdims=True)
    return np.minimum(np.ceil(original * gain), limit).astype(np.int32)


def aspect_ratios(original_hw: np.ndarray) -> np.ndarray:
    return original_hw[:, 0] / original_hw[:, 1]


def rect_order(aspects: np.ndarray) -> np.ndarray:
    """Indices from the widest image to the tallest. Ties keep their order."""
    return np.argsort(aspects, kind="stable")


def rect_shapes(aspects: np.ndarray, batch_size: int, img_size: int, stride: int, pad: float) -> np.ndarray:
    """The (height, width) of each run of `batch_size` aspect ratios: the smallest that holds them all."""
    starts = np.arange(0, len(aspects), batch_size)
    lowest = np.minimum.reduceat(aspects, starts)
    highest = np.maximum.reduceat(aspects, starts)
    factors = np.stack([np.minimum(highest, 1), np.minimum(1 / lowest, 1)], axis=1)
    return (np.ceil(factors * img_size / stride + pad) * stride).astype(np.int32)


class Padding(NamedTuple):
    padding: float  # the share of the frames' pixels that show no image
    saved: float  # the share of pixels that these frames save against squares


def padding_of(images_hw: np.ndarray, frames_hw: np.ndarray, img_size: int) -> Padding:
    """Of images that are each letterboxed into their own frame."""
    if not len(images_hw):
        return Padding(0.0, 0.0)
    shown = images_hw.prod(axis=1, dtype=np.int64).sum()
    framed = frames_hw.prod(axis=1, dtype=np.int64).sum()
    return Padding(float(1 - shown / framed), float(1 - framed / (len(images_hw) * img_size**2)))
