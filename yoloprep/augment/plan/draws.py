"""Random numbers as a pure function of (seed, epoch, position): SplitMix64 in a one-element array."""

import numpy as np
from numpy import uint64

from yoloprep.augment.kernel.jit import compiled

Draws = np.ndarray


@compiled
def _next_bits(draws: Draws) -> np.uint64:
    draws[0] += uint64(0x9E3779B97F4A7C15)
    bits = draws[0]
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return uint64(bits ^ bits >> uint64(31))


@compiled
def restart(draws: Draws, seed: int, epoch: int, position: int) -> None:
    draws[0] = 0
    for part in (seed, epoch, position):
        draws[0] ^= uint64(part)
        draws[0] = _next_bits(draws)


@compiled
def uniform(draws: Draws, low: float, high: float) -> float:
    return low + (high - low) * float(_next_bits(draws) >> uint64(11)) / 2.0**53


@compiled
def around_zero(draws: Draws, limit: float) -> float:
    return uniform(draws, -limit, limit)


@compiled
def chance(draws: Draws, probability: float) -> bool:
    return uniform(draws, 0.0, 1.0) < probability


@compiled
def below(draws: Draws, count: int) -> int:
    return int(np.int64(_next_bits(draws) % uint64(count)))


@compiled
def weighted(draws: Draws, cumulative_weights: np.ndarray) -> int:
    """An index, by bisection. One of weight 0 is never drawn."""
    target = uniform(draws, 0.0, cumulative_weights[-1])
    low = 0
    high = len(cumulative_weights) - 1
    while low < high:
        middle = (low + high) // 2
        if target < cumulative_weights[middle]:
            high = middle
        else:
            low = middle + 1
    return low


@compiled
def beta(draws: Draws, shape: int) -> float:
    """Beta(shape, shape), from two sums of exponentials."""
    first = 0.0
    second = 0.0
    for _ in range(shape):
        first -= np.log1p(-uniform(draws, 0.0, 1.0))
        second -= np.log1p(-uniform(draws, 0.0, 1.0))
    return first / (first + second)
