"""How often each image comes in an epoch."""

from collections.abc import Sequence

import numpy as np

from yoloprep.cache.catalog import Boxes
from yoloprep.errors import UsageError
from yoloprep.ragged import ranks_within


def image_weights(boxes: Boxes, class_count: int, class_maps: Sequence[float] | None) -> np.ndarray:
    """YOLOv5's: the sum over an image's boxes of 1 / the class's frequency, times (1 - its mAP) squared."""
    by_class = 1 / np.maximum(np.bincount(boxes.classes, minlength=class_count), 1)
    if class_maps is not None:
        if len(class_maps) != class_count or not all(0 <= value <= 1 for value in class_maps):
            raise UsageError(f"class_maps must hold a value from 0 to 1 for each of the {class_count} classes.")
        by_class *= (1 - np.array(class_maps)) ** 2
    weights = np.bincount(boxes.images(), by_class[boxes.classes], len(boxes.starts) - 1)
    return weights if weights.any() else np.ones(len(weights))


def repeat_factors(boxes: Boxes, class_count: int, threshold: float) -> np.ndarray:
    """LVIS's: the square root of `threshold` over the share of images with the image's rarest class, and at least 1."""
    if not 0 < threshold <= 1:
        raise UsageError(f"repeat_threshold is a share of the images, over 0 and at most 1, not {threshold!r}.")
    factors = np.ones(len(boxes.starts) - 1)
    images, classes = np.divmod(np.unique(boxes.images() * class_count + boxes.classes), class_count)
    np.maximum.at(factors, images, np.sqrt(threshold * len(factors) / np.bincount(classes)[classes]))
    return factors


def draw_with_replacement(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(len(weights), weights / weights.sum())


def round_at_random(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each factor rounds up or down, in such a way that every epoch has the same length."""
    counts, order = np.floor(factors).astype(np.int64), rng.permutation(len(factors))
    extra = round(factors.sum()) - counts.sum()
    if extra:
        ends = np.cumsum((factors - counts)[order])
        np.add.at(counts, order[np.searchsorted(ends, (np.arange(extra) + rng.random()) * ends[-1] / extra)], 1)
    return counts


def positions_of(counts: np.ndarray) -> np.ndarray:
    """Image i's repeats are positions i, i + n, i + 2n and so on, so that each is augmented in its own way."""
    return np.repeat(np.arange(len(counts)), counts) + len(counts) * ranks_within(counts)
