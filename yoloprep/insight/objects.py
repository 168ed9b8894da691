"""A cache's objects as flat arrays, and how unusual each is for its class."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.support.ragged import lengths_of, owners_from, starts_from

COLUMNS = ["original_height", "original_width", "classes", "boxes_xyxy"]  # that `Objects` needs
FEWEST_TO_JUDGE = 10  # objects of a class
LEAST_SPREAD = 0.15  # of logarithms: even where all are alike, a difference of 15% is not unusual
# A class's spread is measured by this share of it, since sizes have longer tails than their middle shows.
_USUAL_SHARE = 0.85
_USUAL_DEVIATIONS = 1.44  # within which that share of a normal distribution lies
_AT_THE_BORDER = 0.005


class Boxes(NamedTuple):
    """Labels or predictions."""

    images: np.ndarray  # rows of the index
    classes: np.ndarray
    boxes_xyxy: np.ndarray  # normalised

    def where(self, chosen: np.ndarray) -> Boxes:
        return Boxes(self.images[chosen], self.classes[chosen], self.boxes_xyxy[chosen])


class Oddness(NamedTuple):
    """By object."""

    deviations: np.ndarray  # from its class's median, in robust standard deviations
    ratios: np.ndarray  # to that median


class Objects:
    def __init__(self, index: pa.Table) -> None:
        self.index = index
        self.counts = lengths_of(index["classes"].combine_chunks())  # by image
        self.starts = starts_from(self.counts)
        self.images = owners_from(self.counts)
        self.classes = np.asarray(self.column("classes"))
        self.boxes_xyxy = np.asarray(self.column("boxes_xyxy").flatten()).reshape(-1, 4)
        self.images_wh = np.column_stack([index["original_width"], index["original_height"]])

    def __len__(self) -> int:
        return len(self.classes)

    def column(self, name: str) -> pa.Array:
        """One of the index's, by object."""
        return self.index[name].combine_chunks().flatten()

    @property
    def boxes(self) -> Boxes:
        return Boxes(self.images, self.classes, self.boxes_xyxy)

    def sizes_wh(self, img_size: int, is_stretched: bool) -> np.ndarray:
        """In pixels, as a model sees them: `img_size` is each image's longer side, or both if it is stretched."""
        shares_wh = self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]
        sides = self.images_wh if is_stretched else self.images_wh.max(axis=1, keepdims=True)
        return np.asarray(shares_wh * (self.images_wh / sides * img_size)[self.images])

    @cached_property
    def size_oddness(self) -> Oddness:
        widths, heights = self._log_sizes
        oddness = self._oddness((widths + heights) / 2)
        return oddness._replace(deviations=np.where(self._are_cut & (oddness.ratios < 1), 0, oddness.deviations))

    @cached_property
    def shape_oddness(self) -> Oddness:
        """Of the ratio of width to height."""
        widths, heights = self._log_sizes
        oddness = self._oddness(widths - heights)
        return oddness._replace(deviations=np.where(self._are_cut, 0, oddness.deviations))

    def size_text(self, label: int) -> str:
        return _times(self.size_oddness.ratios[label], "larger", "smaller")

    def shape_text(self, label: int) -> str:
        return _times(self.shape_oddness.ratios[label], "wider", "taller")

    @cached_property
    def _log_sizes(self) -> np.ndarray:
        """(2, objects), in their true proportions, so that an image's shape makes none of them unusual."""
        return np.asarray(np.log(self.sizes_wh(1, is_stretched=False), dtype=np.float32).T)

    @cached_property
    def _are_cut(self) -> np.ndarray:
        """An object that the border cuts is rightly small or thin."""
        left, top, right, bottom = self.boxes_xyxy.T
        return np.asarray((np.minimum(left, top) < _AT_THE_BORDER) | (np.maximum(right, bottom) > 1 - _AT_THE_BORDER))

    def _oddness(self, logarithms: np.ndarray) -> Oddness:
        offsets = logarithms - self._class_quantiles(logarithms, 0.5)
        spreads = np.maximum(self._class_quantiles(np.abs(offsets), _USUAL_SHARE) / _USUAL_DEVIATIONS, LEAST_SPREAD)
        has_peers = np.bincount(self.classes)[self.classes] >= FEWEST_TO_JUDGE
        return Oddness(np.abs(offsets) / spreads * has_peers, np.exp(offsets))

    def _class_quantiles(self, values: np.ndarray, share: float) -> np.ndarray:
        """For each object, that of its class. The values lie within 500 of zero."""
        counts = np.bincount(self.classes)
        places = (starts_from(counts)[:-1] + (share * counts).astype(int))[self.classes]
        offsets = 1000.0 * self.classes
        return np.asarray(np.sort(offsets + values)[places] - offsets)


def _times(ratio: float, more: str, less: str) -> str:
    times = max(ratio, 1 / ratio)
    decimals = 1 if times < 9.95 else 0
    return f"{times:.{decimals}f}x {more if ratio > 1 else less}"
