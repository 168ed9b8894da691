"""What is done to a sample after it is rendered: blur and noise."""

import math
from functools import lru_cache

import cv2
import numpy as np

from yoloprep.augment.settings import Augment
from yoloprep.geometry.boxes import corners_of

NOISE_STARTS = 2**22


def blur(image: np.ndarray, labels: np.ndarray, augment: Augment) -> None:
    """`image` is (3, H, W), and is changed in place."""
    side = 2 * augment.blur_radius + 1
    sharp = image.copy()
    for plane, out in zip(sharp, image, strict=True):
        cv2.GaussianBlur(plane, (side, side), 0, dst=out)
    if augment.blur_spares_boxes:
        for x1, y1, x2, y2 in np.rint(corners_of(labels[:, 1:], *image.shape[1:])).astype(int):
            image[:, y1:y2, x1:x2] = sharp[:, y1:y2, x1:x2]


def add_noise(image: np.ndarray, seed: int, sigma: float) -> None:
    """A random stretch of one long table: drawing a million normal numbers would cost ten times the rendering."""
    flat = image.reshape(-1, image.shape[2])
    table = _noise_table(sigma, blocks=math.ceil(image.size / NOISE_STARTS) + 1)
    noise = table[seed % NOISE_STARTS :][: image.size].reshape(flat.shape)
    cv2.add(flat, noise, dst=flat, dtype=cv2.CV_8U)


@lru_cache(4)
def _noise_table(sigma: float, blocks: int) -> np.ndarray:
    return np.rint(sigma * np.random.default_rng(0).standard_normal(blocks * NOISE_STARTS, np.float32)).astype(np.int16)
