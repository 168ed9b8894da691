"""Proposing twins, in time that grows with the number of images however alike they are.

Hashes gather look-alikes into crowds. A hash does not see small objects, so all the frames of a fixed camera are one
crowd. Within it, sketches of the thumbnails say which are nearest.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from yoloprep.support.components import joined_roots
from yoloprep.verify.perceptual import HASHED_SIDE, with_width

NEAR_BITS = 32  # of all 256
NEAR_LOW_BITS = 8  # of the lowest 64, which alone tell smooth pictures apart
BANDS = 20
BAND_BITS = 22
NEIGHBOURS = 8  # that each hash is compared with in a band

SKETCH_LENGTH = 48
NEAREST = 2  # how many are proposed for each image
NOBODY = -1
LEAF_SIZE = 256  # this many sketches are all compared with each other
TREES = 4
_PROJECTION = np.random.default_rng(0).standard_normal((HASHED_SIDE**2 * 3 // 2, SKETCH_LENGTH), np.float32)


def crowds_of(hashes: np.ndarray) -> np.ndarray:
    """For each of the (n, 4) hashes, the first one that a chain of near hashes leads to.

    Near hashes very likely agree in all the bits of some band. Bands take from the lower, steadier half.
    """
    rng = np.random.default_rng(0)
    roots = np.arange(len(hashes))
    for band in range(BANDS):
        bits = np.uint64(1) << rng.permutation(64)[:BAND_BITS].astype(np.uint64)
        shuffled = rng.permutation(len(hashes))
        keys = hashes[shuffled, band % 2] & np.bitwise_or.reduce(bits)
        by_key = np.argsort(keys, kind="stable")
        order = shuffled[by_key]
        keys = keys[by_key]
        ordered_roots = roots[order]
        pairs = []
        for gap in range(1, NEIGHBOURS + 1):
            at = np.flatnonzero((keys[gap:] == keys[:-gap]) & (ordered_roots[gap:] != ordered_roots[:-gap]))
            candidates = np.column_stack([order[at], order[at + gap]])
            pairs.append(candidates[are_near(hashes[candidates[:, 0]], hashes[candidates[:, 1]])])
        roots = joined_roots(roots, np.concatenate(pairs))
    return roots


def are_near(first_hashes: np.ndarray, second_hashes: np.ndarray) -> np.ndarray:
    distances = np.bitwise_count(first_hashes ^ second_hashes)
    return np.asarray((distances[:, 0] <= NEAR_LOW_BITS) & (distances.sum(axis=1) <= NEAR_BITS))


def sketches_of(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """A few numbers for each, which lie about as far apart as the pictures do."""
    small = np.array([with_width(each, HASHED_SIDE) for each in thumbnails], np.float32)
    brightness = small[:, :HASHED_SIDE]
    brightness -= brightness.mean(axis=(1, 2), keepdims=True)
    return np.asarray(small.reshape(len(small), -1) @ _PROJECTION)


def nearest_earlier(sketches: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """(n, NEAREST): for each sketch, the nearest eligible ones before it, or NOBODY. In a crowd it is approximate."""
    everyone = np.arange(len(sketches))
    if len(sketches) <= TREES * LEAF_SIZE:
        return _nearest_within(everyone, sketches, is_eligible)[0]
    rng = np.random.default_rng(0)
    found = np.empty((len(sketches), TREES, NEAREST), np.int64)
    distances = np.empty(found.shape, np.float32)
    for tree in range(TREES):
        for leaf in _leaves(everyone, sketches, rng):
            found[leaf, tree], distances[leaf, tree] = _nearest_within(leaf, sketches, is_eligible)
    return _take_nearest(found.reshape(len(found), -1), distances.reshape(len(found), -1))


def _leaves(members: np.ndarray, sketches: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halves the members again and again, across the line between two of them."""
    if len(members) <= LEAF_SIZE:
        yield np.sort(members)
        return
    first, second = sketches[rng.choice(members, 2)]
    places = sketches[members] @ (first - second)
    for half in np.array_split(members[np.argpartition(places, len(members) // 2)], 2):
        yield from _leaves(half, sketches, rng)


def _nearest_within(
    members: np.ndarray, sketches: np.ndarray, is_eligible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """And their squared distances. `members` are sorted."""
    centred = sketches[members] - sketches[members].mean(axis=0)  # what they share would drown the rest
    squares = np.square(centred).sum(axis=1)
    distances = centred @ (-2 * centred.T)
    distances += np.where(is_eligible[members], squares, np.inf)
    np.copyto(distances, np.inf, where=~np.tri(len(members), k=-1, dtype=bool))
    rows = np.arange(len(members))
    found = []
    least = []
    for _ in range(NEAREST):
        columns = distances.argmin(axis=1)
        least.append(distances[rows, columns] + squares)
        found.append(np.where(np.isinf(least[-1]), NOBODY, members[columns]))
        distances[rows, columns] = np.inf
    return np.column_stack(found), np.column_stack(least)


def _take_nearest(found: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Of each row, the NEAREST different ones."""
    rows = np.arange(len(found))
    taken = []
    for _ in range(NEAREST):
        columns = distances.argmin(axis=1)
        taken.append(np.where(np.isinf(distances[rows, columns]), NOBODY, found[rows, columns]))
        distances[found == taken[-1][:, None]] = np.inf
    return np.column_stack(taken)
