"""How often each image comes in an epoch."""

from collections.abc import Sequence

import numpy as np

from yoloprep.errors import UsageError
from yoloprep.model.instances import Instances
from yoloprep.support.ragged import owners_from, ranks_within


def image_weights(instances: Instances, class_count: int, class_maps: Sequence[float] | None) -> np.ndarray:
    """YOLOv5's: the sum over an image's boxes of 1 / the class's frequency, times (1 - its mAP) squared."""
    by_class = 1 / np.maximum(np.bincount(instances.classes, minlength=class_count), 1)
    if class_maps is not None:
        by_class *= (1 - np.array(class_maps)) ** 2
    weights = np.bincount(instances.samples(), by_class[instances.classes], instances.sample_count)
    return weights if weights.any() else np.ones(len(weights))


def checked_class_maps(class_maps: Sequence[float] | None, class_count: int) -> list[float] | None:
    if class_maps is None:
        return None
    values = [float(value) for value in class_maps]
    if len(values) != class_count or not all(0 <= value <= 1 for value in values):
        raise UsageError(f"class_maps must hold a value from 0 to 1 for each of the {class_count} classes.")
    return values


def repeat_factors(instances: Instances, class_count: int, threshold: float) -> np.ndarray:
    """LVIS's: the square root of `threshold` over the share of images with the image's rarest class, and at least 1."""
    distinct_pairs = np.unique(instances.samples() * class_count + instances.classes)
    images, classes = np.divmod(distinct_pairs, class_count)
    factors = np.ones(instances.sample_count)
    np.maximum.at(factors, images, np.sqrt(threshold * len(factors) / np.bincount(classes)[classes]))
    return factors


def draw_with_replacement(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(len(weights), weights / weights.sum())


def round_at_random(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each factor rounds up or down, in such a way that every epoch has the same length."""
    counts = np.floor(factors).astype(np.int64)
    order = rng.permutation(len(factors))
    extra = round(factors.sum()) - counts.sum()
    if extra:
        # The fractions lie end to end, and evenly spaced points pick those that round up.
        ends = np.cumsum((factors - counts)[order])
        points = (np.arange(extra) + rng.random()) * ends[-1] / extra
        np.add.at(counts, order[np.searchsorted(ends, points)], 1)
    return counts


def positions_of(counts: np.ndarray) -> np.ndarray:
    """Image i's repeats are positions i, i + n, i + 2n and so on, so that each is augmented in its own way."""
    return owners_from(counts) + len(counts) * ranks_within(counts)
