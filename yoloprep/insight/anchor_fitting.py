"""Fitting anchors to the sizes of boxes, and scoring them."""

from typing import Any

import numpy as np

from yoloprep.errors import DataError

BIN = 0.03  # sizes within 3% of each other are fitted as one, so the time does not grow with the dataset
MIN_SIDE_PX = 2
RESTARTS = 4
LLOYD_STEPS = 30


def score(sizes_wh: np.ndarray, anchors_wh: np.ndarray, threshold: float) -> dict[str, Any]:
    ratios = np.exp(-_distances(np.log(sizes_wh.T.astype(np.float32)), anchors_wh))
    fits = ratios > 1 / threshold
    best = ratios.max(axis=0)
    return {
        "anchors": anchors_wh.tolist(),
        "recall": float(fits.any(axis=0).mean()),
        "anchors_per_box": float(fits.sum(axis=0).mean()),
        "fitness": float((best * (best > 1 / threshold)).mean()),
    }


def fit_anchors(sizes_wh: np.ndarray, count: int, threshold: float, generations: int, seed: int) -> np.ndarray:
    """k-means on whitened sizes, then mutation that keeps whatever raises the fitness. Sorted by area."""
    log_sizes, weights = _binned(sizes_wh)
    rng = np.random.default_rng(seed)

    def fitness(anchors_wh: np.ndarray) -> float:
        nearest = _distances(log_sizes, anchors_wh).min(axis=0)
        return float((np.exp(-nearest) * (nearest < np.log(threshold)) * weights).sum())

    best = max((_k_means(np.exp(log_sizes), weights, count, rng) for _ in range(RESTARTS)), key=fitness)
    highest = fitness(best)
    for _ in range(generations):
        # From all the sides a little to a few a lot: late in the search, only narrow changes still help.
        steps = rng.normal(0, 0.2 * rng.random(), best.shape)
        is_changed = rng.random(best.shape) < rng.choice([0.1, 0.3, 0.9])
        mutant = np.maximum(best * np.exp(steps * is_changed), MIN_SIDE_PX)
        value = fitness(mutant)
        if value > highest:
            best = mutant
            highest = value
    return np.asarray(best[np.argsort(best.prod(axis=1))])


def _binned(sizes_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each bin's mean size, as (2, bins), and each bin's share of the boxes."""
    logs = np.log(sizes_wh[(sizes_wh >= MIN_SIDE_PX).any(axis=1)])
    if not len(logs):
        raise DataError(f"No box has a side of {MIN_SIDE_PX} px or more at this size, so there is nothing to fit to.")
    cells = np.rint(logs / BIN).astype(np.int64)
    _, bins, counts = np.unique(cells[:, 0] * 2**20 + cells[:, 1], return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(bins, side) / counts for side in logs.T])
    return means.astype(np.float32), (counts / counts.sum()).astype(np.float32)


def _distances(log_sizes: np.ndarray, anchors_wh: np.ndarray) -> np.ndarray:
    """(anchors, boxes): the logarithm of the worse of the two side ratios."""
    logs = np.log(anchors_wh).astype(np.float32)
    return np.asarray(np.maximum(np.abs(log_sizes[0] - logs[:, :1]), np.abs(log_sizes[1] - logs[:, 1:])))


def _k_means(sizes: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    spread = np.sqrt(np.diag(np.cov(sizes, aweights=weights, ddof=0)))[:, None].astype(np.float32) + 1e-3
    points = sizes / spread
    chances = weights.astype(np.float64)
    centres = points[:, rng.choice(len(weights), count, replace=count > len(weights), p=chances / chances.sum())]
    for _ in range(LLOYD_STEPS):
        owners = ((points[0] - centres[0, :, None]) ** 2 + (points[1] - centres[1, :, None]) ** 2).argmin(axis=0)
        masses = np.bincount(owners, weights, count)
        sums = np.stack([np.bincount(owners, side * weights, count) for side in points])
        centres = np.where(masses > 0, sums / np.maximum(masses, 1e-30), centres).astype(np.float32)
    return np.asarray((centres * spread).T)
