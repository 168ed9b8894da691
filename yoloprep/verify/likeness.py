"""Whether two thumbnails show the same picture.

Resizing and re-encoding leave differences all over a picture. An object that moved or changed leaves one that stands
out from them. So each pair is judged against its own noise.
"""

from typing import NamedTuple

import cv2
import numpy as np

from yoloprep.verify.perceptual import with_width


class Tolerance(NamedTuple):
    """For the greatest difference, in grey levels."""

    times_noise: float
    at_most: float


SAME_SIZE = Tolerance(3.7, 25)
RESIZED = Tolerance(8.5, 45)  # a filter may keep or lose a thin line

NOISY_SHARE = 0.05  # a pair's noise is the difference that this share of its pixels exceed
ROUNDING = 0.5  # the noise that any pair has
MAX_EXPOSURE_CHANGE = 16
EDGE_CONTRAST = 30  # at an edge of this contrast a difference counts half, since edges are where noise gathers
STEPS = 4  # of a grey level, in 8-bit arithmetic
SHAKY_NOISE = 2.0
MAX_SHIFT = 0.012  # of the side
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


def show_the_same(first: np.ndarray, second: np.ndarray, were_same_size: bool) -> bool:
    """`were_same_size` is about their images."""
    side = min(first.shape[1], second.shape[1])
    first = with_width(first, side)
    second = with_width(second, side)
    exposure_change = round(cv2.mean(first[:side])[0] - cv2.mean(second[:side])[0])
    if abs(exposure_change) > MAX_EXPOSURE_CHANGE:
        return False
    if exposure_change:
        second = np.vstack([cv2.add(second[:side], np.array([exposure_change, 0.0, 0.0, 0.0])), second[side:]])

    differences = _differences(first, second)
    greatest = cv2.minMaxLoc(differences)[1] / STEPS
    tolerance = SAME_SIZE if were_same_size else RESIZED
    noise_needed = greatest / tolerance.times_noise - ROUNDING
    if noise_needed <= 0:
        return True
    if greatest > tolerance.at_most or not _is_noise_over(differences, noise_needed):
        return False
    # A camera that moves makes noise at every edge, and would hide an object that moves with it.
    return not (_is_noise_over(differences, SHAKY_NOISE) and _shift(first[:side], second[:side]) > MAX_SHIFT)


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In STEPS. Only an edge that both have excuses a difference: a new object brings its own."""
    contrasts = [cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _NEIGHBOURHOOD) for each in (first, second)]
    divisors = np.minimum(np.minimum(*contrasts), 255 - EDGE_CONTRAST) + EDGE_CONTRAST
    return cv2.divide(cv2.absdiff(first, second), divisors, scale=STEPS * EDGE_CONTRAST)


def _is_noise_over(differences: np.ndarray, level: float) -> bool:
    return bool(np.count_nonzero(differences >= round(level * STEPS)) >= NOISY_SHARE * differences.size)


def _shift(first: np.ndarray, second: np.ndarray) -> float:
    """As a share of the side."""
    shift_xy, _ = cv2.phaseCorrelate(first.astype(np.float32), second.astype(np.float32))
    return float(np.hypot(*shift_xy)) / len(first)
