"""How images look: a mean colour, and a hash that survives resizing and re-encoding."""

from typing import NamedTuple

import cv2
import numpy as np

from yoloprep.model.samples import HASH_BYTES

MIN_TEXTURE = 1.0  # the sign of a weaker frequency is noise
SIDE = 32
_BRIGHTNESS = np.array([0.299, 0.587, 0.114])
_COSINES = cv2.dct(np.eye(SIDE), flags=cv2.DCT_ROWS)
_BY_FREQUENCY = np.argsort(np.add.outer(np.arange(SIDE), np.arange(SIDE)).ravel(), kind="stable")
_HASHED = _BY_FREQUENCY[1 : 1 + 8 * HASH_BYTES]  # the very lowest is the mean


class Appearance(NamedTuple):
    perceptual_hash: bytes | None  # None for a blank or flat image
    mean_rgb: list[int]


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Sampling first and averaging after costs a fraction of averaging every pixel."""
    return cv2.resize(pixels, (2 * SIDE, 2 * SIDE))


def appearances_of(thumbnails: list[np.ndarray]) -> list[Appearance]:
    """Many at once, since for one the calls cost far more than the arithmetic."""
    count = len(thumbnails)
    stack = cv2.resize(np.concatenate(thumbnails), (SIDE, count * SIDE), interpolation=cv2.INTER_AREA)
    planes = np.stack(cv2.split(stack)).reshape(3, count, SIDE, SIDE)
    brightness = np.einsum("c,cnyx->nyx", _BRIGHTNESS, planes)
    frequencies = (_COSINES.T @ brightness @ _COSINES).reshape(count, -1)[:, _HASHED]
    textured = np.count_nonzero(np.abs(frequencies[:, :64]) > MIN_TEXTURE, axis=1) >= 32
    hashes = np.packbits(frequencies > MIN_TEXTURE, axis=1)
    means = np.rint(planes.mean(axis=(2, 3)).T).astype(int)
    return [
        Appearance(bits.tobytes() if has_texture else None, mean)
        for bits, has_texture, mean in zip(hashes, textured.tolist(), means.tolist(), strict=True)
    ]
