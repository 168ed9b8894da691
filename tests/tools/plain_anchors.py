"""Anchors by the textbook method."""

import numpy as np
from scipy.cluster.vq import kmeans


def fitness(sizes, anchors):
    ratios = sizes[:, None].astype(np.float32) / anchors.astype(np.float32)
    ratios = np.minimum(ratios, 1 / ratios)
    best = np.minimum(ratios[..., 0], ratios[..., 1]).max(1)
    return float((best * (best > 0.25)).mean())


def plain_anchors(sizes, restarts=30, passes=1000):
    """SciPy's k-means, then mutation with a pass over every box each round."""
    rng, sizes = np.random.default_rng(0), sizes[(sizes >= 2).any(1)]
    best = kmeans(sizes / sizes.std(0), 9, iter=restarts, rng=0)[0] * sizes.std(0)
    highest = fitness(sizes, best)
    for _ in range(passes):
        mutant = np.maximum(
            best * (1 + rng.normal(0, 0.1 * rng.random(), best.shape) * (rng.random(best.shape) < 0.9)), 2
        )
        if (value := fitness(sizes, mutant)) > highest:
            best, highest = mutant, value
    return best
