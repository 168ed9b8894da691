"""How images look: a mean colour, a thumbnail, and a hash that survives resizing and re-encoding.

A thumbnail is a square of brightness, above the two colour differences at half the size, side by side. It is made
from the image at its own size, so that no setting of the cache changes it.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from yoloprep.geometry.resizing import resized
from yoloprep.model.pixel_format import RGB, as_rgb
from yoloprep.model.samples import HASH_BYTES

THUMBNAIL_SIDES = {160: 32, 1024: 64, math.inf: 128}  # by the longest side of the images that get it
MIN_TEXTURE = 1.0  # the sign of a weaker frequency is noise
HASHED_SIDE = 32
_COSINES = cv2.dct(np.eye(HASHED_SIDE), flags=cv2.DCT_ROWS).astype(np.float32)
_BY_FREQUENCY = np.argsort(np.add.outer(np.arange(HASHED_SIDE), np.arange(HASHED_SIDE)).ravel(), kind="stable")
_HASHED = _BY_FREQUENCY[1 : 1 + 8 * HASH_BYTES]  # the very lowest is the mean


def shrunk(pixels: np.ndarray, is_frame: bool = False) -> np.ndarray:
    """RGB, at the side of its thumbnail. Sampling first and averaging after costs a fifth of averaging every pixel.

    A video's frame is sampled more thinly, since it is so cheap to decode.
    """
    pixels = pixels[..., : RGB if pixels.shape[2] >= RGB else 1]
    longest = max(pixels.shape[:2])
    side = next(side for limit, side in THUMBNAIL_SIDES.items() if longest <= limit)
    if 5 * side < longest <= 11 * side and not is_frame:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    sampled_side = side * (2 if longest <= 11 * side or is_frame else 4)
    return np.asarray(as_rgb(np.atleast_3d(with_width(cv2.resize(pixels, (sampled_side, sampled_side)), side))))


def with_width(picture: np.ndarray, width: int) -> np.ndarray:
    """By halving, which OpenCV does many times faster than any other averaging."""
    while picture.shape[1] > width:
        picture = cv2.resize(picture, (picture.shape[1] // 2, len(picture) // 2), interpolation=cv2.INTER_AREA)
    return picture


def thumbnails_of(squares: Sequence[np.ndarray]) -> list[np.ndarray]:
    """From what `shrunk` gives. Many at once, since for one the calls cost far more than the arithmetic."""
    thumbnails: dict[int, np.ndarray] = {}
    for side in {len(square) for square in squares}:
        chosen = [at for at, square in enumerate(squares) if len(square) == side]
        stack = np.concatenate([squares[at] for at in chosen])
        brightness, *colours = cv2.split(cv2.cvtColor(stack, cv2.COLOR_RGB2YCrCb))
        planes = brightness, np.hstack([with_width(each, side // 2) for each in colours])
        joined = np.concatenate([plane.reshape(len(chosen), -1, side) for plane in planes], axis=1)
        thumbnails.update(zip(chosen, joined, strict=True))
    return [thumbnails[at] for at in range(len(squares))]


def thumbnail_from(data: bytes | np.ndarray) -> np.ndarray:
    """From its bytes."""
    return np.frombuffer(data, np.uint8).reshape(-1, math.isqrt(len(data) * 2 // 3))


def hashes_of(thumbnails: Sequence[np.ndarray]) -> list[bytes | None]:
    """None for a blank or flat image."""
    brightness = np.array([with_width(each, HASHED_SIDE)[:HASHED_SIDE] for each in thumbnails], np.float32)
    frequencies = (_COSINES.T @ brightness @ _COSINES).reshape(len(thumbnails), -1)[:, _HASHED]
    textured = np.count_nonzero(np.abs(frequencies[:, :64]) > MIN_TEXTURE, axis=1) >= 32
    hashes = np.packbits(frequencies > MIN_TEXTURE, axis=1)
    return [bits.tobytes() if has_texture else None for bits, has_texture in zip(hashes, textured, strict=True)]


def colour_sample(pixels: np.ndarray) -> np.ndarray:
    return resized(pixels, (64, 64))


def mean_colours(samples: Sequence[np.ndarray]) -> list[list[int]]:
    """From what `colour_sample` gives."""
    halved = resized(np.concatenate(samples), (32 * len(samples), 32), by_area=True)
    planes = np.ascontiguousarray(halved.transpose(2, 0, 1)).reshape(halved.shape[2], len(samples), -1)
    return list(np.rint(planes.mean(axis=2).T).astype(int).tolist())
