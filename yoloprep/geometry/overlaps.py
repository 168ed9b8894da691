"""Which boxes of one image overlap, for many images at once, without comparing every pair."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from yoloprep.support.ragged import ranks_within

PAIRS_AT_ONCE = 2**20
MOST_LOOKALIKES = 32  # that are sought for one box, so that a pile of them costs linear time
MOST_ROUNDS = 16  # of choosing the best pairs, likewise
_IMAGES_APART = 16.0  # on one axis for all images, since no key of a normalised box is this large
_EDGE_WEIGHTS = np.array([1.0, 0.618, 1.0, 0.618])  # unequal, so that a grid of boxes has no equal keys


class Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    ious: np.ndarray

    @classmethod
    def joined(cls, parts: list[Pairs]) -> Pairs:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: np.ndarray) -> Pairs:
        return Pairs(self.first[chosen], self.second[chosen], self.ious[chosen])


NO_PAIRS = Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))


def areas_of(boxes_xyxy: np.ndarray) -> np.ndarray:
    return np.asarray((boxes_xyxy[:, 2] - boxes_xyxy[:, 0]) * (boxes_xyxy[:, 3] - boxes_xyxy[:, 1]))


def shared_areas(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """Row by row, or as the two broadcast."""
    widths = np.minimum(first_xyxy[..., 2], second_xyxy[..., 2]) - np.maximum(first_xyxy[..., 0], second_xyxy[..., 0])
    heights = np.minimum(first_xyxy[..., 3], second_xyxy[..., 3]) - np.maximum(first_xyxy[..., 1], second_xyxy[..., 1])
    return np.asarray(np.maximum(widths, 0) * np.maximum(heights, 0))


def ious_of(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> np.ndarray:
    """Row by row."""
    shared = shared_areas(first_xyxy, second_xyxy)
    return np.asarray(shared / np.maximum(areas_of(first_xyxy) + areas_of(second_xyxy) - shared, 1e-30))


def lookalike_pairs(boxes_xyxy: np.ndarray, images: np.ndarray, least_iou: float) -> Pairs:
    """Among normalised boxes, for a high `least_iou`. The first of each pair is the earlier box.

    Such boxes have nearly equal sums of their edges, so they are neighbours in the order of those sums.
    """
    keys = images * _IMAGES_APART + (boxes_xyxy * _EDGE_WEIGHTS).sum(axis=1)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    boxes_xyxy = boxes_xyxy.take(order, axis=0)
    sides = boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]
    reaches = (1 / least_iou - 1) * (sides * _EDGE_WEIGHTS[:2]).sum(axis=1) + 1e-6
    lefts = boxes_xyxy[:, 0].copy()
    left_reaches = (1 / least_iou - 1) * sides[:, 0] + 1e-6
    found = [NO_PAIRS]
    near = np.arange(len(keys))
    for step in range(1, MOST_LOOKALIKES + 1):
        near = near[near + step < len(keys)]
        near = near[keys[near + step] - keys[near] <= reaches[near]]
        if not len(near):
            break
        aligned = near[np.abs(lefts[near + step] - lefts[near]) <= left_reaches[near]]  # it spares most of the IoUs
        ious = ious_of(boxes_xyxy.take(aligned, axis=0), boxes_xyxy.take(aligned + step, axis=0))
        one = order[aligned]
        other = order[aligned + step]
        found.append(Pairs(np.minimum(one, other), np.maximum(one, other), ious).where(ious >= least_iou))
    return Pairs.joined(found)


def overlapping_pairs(
    first_xyxy: np.ndarray, first_images: np.ndarray, second_xyxy: np.ndarray, second_images: np.ndarray
) -> Pairs:
    """Each pair of one normalised box of each list that lie in one image and share any area."""
    order = np.argsort(second_images * _IMAGES_APART + second_xyxy[:, 0])
    sorted_xyxy = second_xyxy[order]
    offsets = second_images[order] * _IMAGES_APART
    rightmost_so_far = np.maximum.accumulate(offsets + sorted_xyxy[:, 2])
    starts = np.searchsorted(rightmost_so_far, first_images * _IMAGES_APART + first_xyxy[:, 0], side="right")
    ends = np.searchsorted(offsets + sorted_xyxy[:, 0], first_images * _IMAGES_APART + first_xyxy[:, 2])
    counts = np.maximum(ends - starts, 0)
    found = [NO_PAIRS]
    for chunk in _chunks(counts):
        first = np.repeat(chunk, counts[chunk])
        second = starts[first] + ranks_within(counts[chunk])
        ious = ious_of(first_xyxy.take(first, axis=0), sorted_xyxy.take(second, axis=0))
        found.append(Pairs(first, order[second], ious).where(ious > 0))
    return Pairs.joined(found)


def _chunks(counts: np.ndarray) -> Iterator[np.ndarray]:
    chunk_numbers = np.cumsum(counts) // PAIRS_AT_ONCE
    yield from np.split(np.arange(len(counts)), np.flatnonzero(np.diff(chunk_numbers)) + 1)


def greatest_by(owners: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` owners, its greatest value, or 0."""
    greatest = np.zeros(count, values.dtype)
    np.maximum.at(greatest, owners, values)
    return greatest


def one_to_one(pairs: Pairs, merits: np.ndarray) -> Pairs:
    """The best pair, then the best of those that share no box with it, and so on."""
    pairs = pairs.where(np.argsort(-merits, kind="stable"))
    first_count = pairs.first.max(initial=0) + 1
    second_count = pairs.second.max(initial=0) + 1
    chosen = [NO_PAIRS]
    for _ in range(MOST_ROUNDS):
        if not len(pairs.ious):
            break
        ranks = np.arange(len(pairs.ious), 0, -1)
        is_best = greatest_by(pairs.first, ranks, first_count)[pairs.first] == ranks
        is_best &= greatest_by(pairs.second, ranks, second_count)[pairs.second] == ranks
        chosen.append(pairs.where(is_best))
        is_taken = np.bincount(chosen[-1].first, minlength=first_count)[pairs.first]
        is_taken += np.bincount(chosen[-1].second, minlength=second_count)[pairs.second]
        pairs = pairs.where(is_taken == 0)
    return Pairs.joined(chosen)
