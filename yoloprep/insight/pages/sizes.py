"""What each training size, and the default recipe's filter, leave of each class's boxes."""

from typing import NamedTuple

import numpy as np

from yoloprep.augment.settings import Augment
from yoloprep.geometry.sizes import TINY_BOX_PX

IMG_SIZES = (320, 640, 960, 1280)
GRID_CELL_PX = 8  # of a YOLO model's finest output


class SizeRow(NamedTuple):
    number: int | None  # of the class
    total: int
    too_small: list[float]  # shares, by IMG_SIZES
    dropped: float  # boxes an epoch


class Sizes(NamedTuple):
    whole: SizeRow
    by_class: list[SizeRow]  # of those that lose any box, the most first
    under_a_cell: list[float]  # shares, by IMG_SIZES
    always_dropped: int


def sizes_of(classes: np.ndarray, sizes_wh: np.ndarray, img_size: int) -> Sizes:
    """`sizes_wh` are the boxes' in pixels, at `img_size`."""
    short_sides = np.minimum(*sizes_wh.T)
    short_sides_by_size = [short_sides * (size / img_size) for size in IMG_SIZES]
    chances = _chances_of_dropping(sizes_wh)
    totals = np.bincount(classes)
    too_small = np.column_stack([np.bincount(classes, sides < TINY_BOX_PX) for sides in short_sides_by_size])
    dropped = np.bincount(classes, chances)
    by_class = [
        SizeRow(number, int(totals[number]), (too_small[number] / totals[number]).tolist(), float(dropped[number]))
        for number in np.flatnonzero(too_small[:, 0] + dropped).tolist()
    ]
    count = max(len(classes), 1)
    return Sizes(
        whole=SizeRow(None, len(classes), (too_small.sum(axis=0) / count).tolist(), float(dropped.sum())),
        by_class=sorted(by_class, key=lambda row: row.too_small[0] * row.total, reverse=True),
        under_a_cell=[np.count_nonzero(sides < GRID_CELL_PX) / count for sides in short_sides_by_size],
        always_dropped=int(np.count_nonzero(chances == 1)),
    )


def _chances_of_dropping(sides_px: np.ndarray) -> np.ndarray:
    """For a box that is wholly in view. The recipe draws its zoom evenly from a range."""
    recipe = Augment()
    assert isinstance(recipe.scale, float)
    short_sides = np.minimum(*sides_px.T)
    zooms_needed = recipe.min_box_side / short_sides
    chances = np.clip((zooms_needed - (1 - recipe.scale)) / (2 * recipe.scale), 0, 1)
    return np.where(np.maximum(*sides_px.T) >= recipe.max_box_aspect * short_sides, 1, chances)
