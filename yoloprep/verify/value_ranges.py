"""Choosing the deep values that become 0 and 255."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from yoloprep.settings import ValueRange

MOST_PIXELS = 2**19  # that are looked at in one image
KEPT_VALUES = 2**16
TAIL_PERCENT = 0.1
REACH = 0.5  # how far the range goes past those tails to take in a small hot object, as a share of their span
STEPS = 16  # the ends are rounded outwards to about this many, so that a few new images rarely move them
NO_DATA_BELOW = -9998
USUAL_RANGES = {"f": [(0.0, 1.0), (0.0, 255.0)], "u": [(0.0, 2.0**bits - 1) for bits in (8, 10, 12, 14, 16)]}


class Values(NamedTuple):
    """Of one image."""

    some: np.ndarray
    lowest: float
    highest: float
    kind: str  # NumPy's letter


def values_of(pixels: np.ndarray) -> Values | None:
    """Without lone hot or dead pixels, and without the values that stand for no data. None if that leaves nothing."""
    step = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1] / MOST_PIXELS))
    with np.errstate(all="ignore"):
        bands = np.nan_to_num(pixels[::step, ::step].astype(np.float32), nan=-np.inf).transpose(2, 0, 1)
    values = np.concatenate([cv2.medianBlur(np.ascontiguousarray(band), 3).ravel() for band in bands])
    values = values[holds_data(values)]
    if not len(values):
        return None
    some = values[:: math.ceil(len(values) / KEPT_VALUES) | 1].copy()
    return Values(some, float(values.min()), float(values.max()), pixels.dtype.kind)


def holds_data(values: np.ndarray) -> np.ndarray:
    return np.asarray((values > NO_DATA_BELOW) & (values != 0) & (values != 2**16 - 1) & (values < 1e30))


def range_for(images: Sequence[Values]) -> ValueRange:
    low, high = np.percentile(np.concatenate([each.some for each in images]), [TAIL_PERCENT, 100 - TAIL_PERCENT])
    reach = REACH * (high - low)
    lowest = min(each.lowest for each in images)
    highest = max(each.highest for each in images)
    low, high = (max(lowest, low - reach), min(highest, high + reach)) if reach else (lowest, highest)
    for usual_low, usual_high in USUAL_RANGES.get(images[0].kind, []):
        if usual_low <= low and high <= usual_high and 2 * (high - low) > usual_high - usual_low:
            return usual_low, usual_high
    if low == high:  # flat, so any range will do
        return float(min(low, 0)), float(max(high, 1))
    step = 2.0 ** math.floor(math.log2((high - low) / STEPS))
    if images[0].kind != "f":
        step = max(step, 1.0)
    return math.floor(low / step) * step, math.ceil(high / step) * step
