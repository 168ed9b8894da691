"""Rows of pixels as bits, 64 to a word, the leftmost in the lowest bit."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64

from yoloprep.augment.kernel.jit import count_ones, inlined

ALL = uint64(2**64 - 1)


@inlined
def words_for(width: int) -> int:
    """With room for one more column, where a run that reaches the edge ends."""
    return (width >> 6) + 1


@inlined
def bit_of(column: int) -> np.uint64:
    return uint64(1) << uint64(column & 63)


@inlined
def from_column(column: int, word: int) -> np.uint64:
    """The bits of a word that are at or after the column."""
    skipped = column - 64 * word
    if skipped >= 64:
        return uint64(0)
    return ALL << uint64(max(skipped, 0))


@inlined
def between_toggles(toggles: np.uint64, word_before: np.uint64) -> np.uint64:
    """Each toggle turns the bits on or off from itself onwards. `word_before` is the result for the word before."""
    for shift in (1, 2, 4, 8, 16, 32):
        toggles ^= toggles << uint64(shift)
    return toggles ^ ALL if word_before >> uint64(63) else toggles


@inlined
def _next_column(row: np.ndarray, start: int, end: int, flip: np.uint64) -> int:
    for word in range(start >> 6, (end + 63) >> 6):
        bits = (row[word] ^ flip) & from_column(start, word)
        if bits:
            return min(64 * word + int(np.int64(trailing_zeros(bits))), end)
    return end


@inlined
def next_run(row: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """The first run of ones within start..end. It is empty if there is none."""
    left = _next_column(row, start, end, uint64(0))
    return left, _next_column(row, left, end, ALL)


@inlined
def area_of(rows: np.ndarray) -> int:
    area = 0
    for y in range(rows.shape[0]):
        for word in range(rows.shape[1]):
            area += count_ones(rows[y, word])
    return area
