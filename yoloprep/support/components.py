"""The connected parts of a graph. Each node has a root: the first node of its part."""

import numpy as np


def joined_roots(roots: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The roots once these (k, 2) pairs are connected too."""
    roots = roots.copy()
    while len(pairs := pairs[roots[pairs[:, 0]] != roots[pairs[:, 1]]]):
        ends = roots[pairs]
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots


def first_equal(keys: np.ndarray) -> np.ndarray:
    """The roots where equal keys are connected."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[groups])


def matching_rows(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the keys that both have are in each. `np.intersect1d` makes several copies of them."""
    order = np.argsort(first)
    ordered = first[order]
    places = ordered.searchsorted(second)
    rows = np.flatnonzero(places < ordered.searchsorted(second, "right"))
    return order[places[rows]], rows


def pairs_from(roots: np.ndarray) -> np.ndarray:
    """Pairs that would give these roots."""
    return np.column_stack([np.arange(len(roots)), roots])


def members_by_root(roots: np.ndarray) -> list[np.ndarray]:
    """Each part's nodes, in order."""
    order = np.argsort(roots, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(roots[order])) + 1)
