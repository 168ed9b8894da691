"""Faults of many polygons at once. They are given as all their (n, 2) points, and the number that each has."""

import numpy as np

from yoloprep.support.ragged import owners_from, starts_from

MOST_NEIGHBOURS = 64  # that an edge is compared with, so that no zigzag takes quadratic time
TOUCHING = 1e-4  # as a share of two edges' lengths multiplied: ends that meet, after rounding


def _following(sizes: np.ndarray) -> np.ndarray:
    """The next point of each."""
    starts = starts_from(sizes)
    following = np.arange(1, starts[-1] + 1)
    following[starts[1:][sizes > 0] - 1] = starts[:-1][sizes > 0]
    return following


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])


def swept_areas(points_xy: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Zero just where a polygon's points lie on one line. Unlike its area, that is not so of a bow tie."""
    owners = owners_from(sizes)
    offsets = points_xy - points_xy[starts_from(sizes)[owners]]
    return np.bincount(owners, np.abs(_cross(offsets, offsets[_following(sizes)])), len(sizes)) / 2


def cross_themselves(points_xy: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """By polygon. Edges that only touch do not count, as a bridge's do not. Coordinates are about 0..1."""
    owners = owners_from(sizes)
    ends_xy = points_xy[_following(sizes)]
    # Edges are sorted by their left ends, with the polygons side by side.
    lefts = np.minimum(points_xy[:, 0], ends_xy[:, 0]).clip(-1, 2) + 4.0 * owners
    rights = np.maximum(points_xy[:, 0], ends_xy[:, 0]).clip(-1, 2) + 4.0 * owners
    order = np.argsort(lefts)
    lefts = np.append(lefts[order], np.full(MOST_NEIGHBOURS, np.inf))
    rights = rights[order]
    tops = np.minimum(points_xy[:, 1], ends_xy[:, 1])[order]
    bottoms = np.maximum(points_xy[:, 1], ends_xy[:, 1])[order]

    crosses = np.zeros(len(sizes), bool)
    at = np.arange(len(order))
    for gap in range(1, MOST_NEIGHBOURS + 1):
        at = at[lefts[at + gap] < rights[at]]
        if not len(at):
            break
        near = at[(tops[at + gap] <= bottoms[at]) & (tops[at] <= bottoms[at + gap])]
        first, second = order[near], order[near + gap]
        edges = points_xy[first], ends_xy[first]
        others = points_xy[second], ends_xy[second]
        crosses[owners[first[_parts(*edges, *others) & _parts(*others, *edges)]]] = True
    return crosses


def _parts(start: np.ndarray, end: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the line through an edge has the two points clearly on its two sides."""
    first_side = _cross(end - start, first - start)
    second_side = _cross(end - start, second - start)
    margin = TOUCHING * np.abs(first_side - second_side)
    return np.asarray((np.minimum(first_side, second_side) < -margin) & (np.maximum(first_side, second_side) > margin))
