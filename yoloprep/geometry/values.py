"""The mapping of deep values, 16-bit or floating point, to 8 bits."""

from functools import lru_cache

import numpy as np

from yoloprep.settings import ValueRange

VALUES_AT_ONCE = 2**20  # so that a huge image needs no huge temporaries


def to_8_bits(deep: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """In 256 equal steps. What lies beyond the range is clipped, and NaN becomes 0."""
    out = np.empty(deep.shape, np.uint8)
    rows = max(VALUES_AT_ONCE * len(deep) // deep.size, 1)
    for top in range(0, len(deep), rows):
        band = deep[top : top + rows]
        out[top : top + rows] = _table(value_range)[band] if deep.dtype == np.uint16 else _mapped(band, value_range)
    return out


@lru_cache(4)
def _table(value_range: ValueRange) -> np.ndarray:
    return _mapped(np.arange(2**16), value_range)


@np.errstate(all="ignore")
def _mapped(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    low, high = value_range
    span = high - low + (values.dtype.kind != "f")  # whole numbers count both ends, so a bit depth is a plain shift
    levels = (values.astype(np.float64) - low) * 256 / span
    return np.asarray(np.fmin(np.fmax(levels, 0), 255), np.uint8)
