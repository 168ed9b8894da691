"""Dealing groups of images to the sides of a split, so that each side gets its share of every class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.support.ragged import lengths_of


class _GroupClasses(NamedTuple):
    """The distinct classes of each group. Background counts as one more class."""

    starts: np.ndarray  # group g has classes[starts[g] : starts[g + 1]]
    classes: np.ndarray
    class_count: int

    @classmethod
    def of(cls, groups: np.ndarray, classes_by_image: pa.Array) -> "_GroupClasses":
        box_classes = np.asarray(classes_by_image.flatten(), np.int64)
        box_counts = lengths_of(classes_by_image)
        background = int(box_classes.max(initial=0)) + 1
        class_count = background + 1
        of_boxes = np.repeat(groups, box_counts) * class_count + box_classes
        of_backgrounds = groups[box_counts == 0] * class_count + background
        owners, classes = np.divmod(np.unique(np.concatenate([of_boxes, of_backgrounds])), class_count)
        return cls(np.searchsorted(owners, np.arange(groups.max() + 2)), classes, class_count)

    def rarest(self) -> tuple[np.ndarray, np.ndarray]:
        """For each group, how many groups have its rarest class, and that class."""
        frequencies = np.bincount(self.classes)[self.classes]
        packed = np.minimum.reduceat(frequencies * self.class_count + self.classes, self.starts[:-1])
        return np.divmod(packed, self.class_count)


def stratify(groups: np.ndarray, classes_by_image: pa.Array, sizes: Sequence[int], seed: int) -> np.ndarray:
    """Each image's side. Groups stay whole; each goes where its rarest class is furthest behind its share."""
    _, groups, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    contents = _GroupClasses.of(groups, classes_by_image)
    frequencies, rarest_classes = contents.rarest()
    # Large groups go first, while there is room for them; then rare classes, while there is a choice.
    ties = np.random.default_rng(seed).random(len(group_sizes))
    order = np.lexsort((ties, rarest_classes, frequencies, -group_sizes))

    shares = [size / sum(sizes) for size in sizes]
    room = list(sizes)
    open_sides = [side for side, size in enumerate(sizes) if size]
    placed = [[0] * contents.class_count for _ in sizes]  # groups, by side and class
    sides = np.empty(len(group_sizes), int)
    classes = contents.classes.tolist()
    for group in order.tolist():
        size = int(group_sizes[group])
        rarest = int(rarest_classes[group])
        fitting = [side for side in open_sides if room[side] >= size] or [max(open_sides, key=lambda side: room[side])]
        # Counting from zero gives every side a first sample of a class before any gets a second.
        side = min(fitting, key=lambda side: placed[side][rarest] / shares[side])
        sides[group] = side
        room[side] -= size
        for each in classes[contents.starts[group] : contents.starts[group + 1]]:
            placed[side][each] += 1
    return np.asarray(sides[groups])
