"""Dealing groups of images to the sides of a split, so that each side gets its share of every class."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.support.ragged import lengths_of

MOST_EXCHANGES = 100


class GroupClasses(NamedTuple):
    """The distinct classes of each group. Background counts as one more class."""

    starts: np.ndarray  # group g has classes[starts[g] : starts[g + 1]]
    classes: np.ndarray
    images: np.ndarray  # how many of the group's have that class
    class_count: int

    @classmethod
    def of(cls, groups: np.ndarray, classes_by_image: pa.Array) -> GroupClasses:
        """`groups` are numbered from 0, with no gaps."""
        box_classes = np.asarray(classes_by_image.flatten(), np.int64)
        box_counts = lengths_of(classes_by_image)
        background = int(box_classes.max(initial=0)) + 1
        class_count = background + 1
        every_image = np.arange(len(groups))
        of_boxes = np.repeat(every_image, box_counts) * class_count + box_classes
        of_backgrounds = every_image[box_counts == 0] * class_count + background
        images, classes = np.divmod(np.unique(np.concatenate([of_boxes, of_backgrounds])), class_count)
        packed, counts = np.unique(groups[images] * class_count + classes, return_counts=True)
        owners, classes = np.divmod(packed, class_count)
        return cls(np.searchsorted(owners, np.arange(groups.max() + 2)), classes, counts, class_count)

    def rarest(self) -> tuple[np.ndarray, np.ndarray]:
        """For each group, how many groups have its rarest class, and that class."""
        frequencies = np.bincount(self.classes)[self.classes]
        packed = np.minimum.reduceat(frequencies * self.class_count + self.classes, self.starts[:-1])
        return np.divmod(packed, self.class_count)


def stratify(groups: np.ndarray, classes_by_image: pa.Array, sizes: Sequence[int], seed: int) -> np.ndarray:
    """Each image's side. Groups stay whole; each goes where its rarest class is furthest behind its share."""
    _, groups, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    contents = GroupClasses.of(groups, classes_by_image)
    frequencies, rarest_classes = contents.rarest()
    # Large groups go first, while there is room for them; then rare classes, while there is a choice.
    ties = np.random.default_rng(seed).random(len(group_sizes))
    order = np.lexsort((ties, rarest_classes, frequencies, -group_sizes))

    shares = [size / sum(sizes) for size in sizes]
    room = list(sizes)
    open_sides = [side for side, size in enumerate(sizes) if size]
    placed = [[0] * contents.class_count for _ in sizes]  # images, by side and class
    sides = np.empty(len(group_sizes), int)
    classes = list(zip(contents.classes.tolist(), contents.images.tolist(), strict=True))
    for group in order.tolist():
        size = int(group_sizes[group])
        rarest = int(rarest_classes[group])
        fitting = [side for side in open_sides if room[side] >= size] or [max(open_sides, key=lambda side: room[side])]
        # Counting from zero gives every side a first sample of a class before any gets a second.
        side = min(fitting, key=lambda side: placed[side][rarest] / shares[side])
        sides[group] = side
        room[side] -= size
        for each, images in classes[contents.starts[group] : contents.starts[group + 1]]:
            placed[side][each] += images
    for _ in range(MOST_EXCHANGES):
        if not any(_exchange(sides, group_sizes, sizes, *pair) for pair in itertools.permutations(open_sides, 2)):
            break
    return np.asarray(sides[groups])


def _exchange(sides: np.ndarray, group_sizes: np.ndarray, sizes: Sequence[int], giver: int, taker: int) -> bool:
    """Move one group, or swap two, if that brings both sides nearer to their sizes. Large groups can leave them off."""
    surpluses = np.bincount(sides, group_sizes, len(sizes)) - sizes
    gap = surpluses[giver] - surpluses[taker]
    if gap <= 1:
        return False
    given = np.unique(group_sizes[sides == giver])
    returned = np.unique([0, *group_sizes[sides == taker]])
    gaps = np.abs(gap - 2 * (given[:, None] - returned))
    if not gaps.size or gaps.min() >= gap:
        return False
    row, column = np.unravel_index(gaps.argmin(), gaps.shape)
    back = np.flatnonzero((sides == taker) & (group_sizes == returned[column]))[:1]
    sides[np.flatnonzero((sides == giver) & (group_sizes == given[row]))[0]] = taker
    sides[back] = giver
    return True
