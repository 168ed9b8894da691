"""A deal that meets the sizes that were asked for with the fewest cuts, or the reason why there is none."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.errors import DataError
from yoloprep.insight.grouping import Links
from yoloprep.insight.stratify import stratify
from yoloprep.settings import SPLITS
from yoloprep.support.text import counted
from yoloprep.verify.duplicates import NO_TWIN, Twins

STRETCHES = 1, 1 / 2, 1 / 4, 1 / 8, 1 / 32, 0  # as shares of the smallest side, in the order that they are tried
CLOSE_ENOUGH = 0.05  # of a side's size, to try no shorter stretches
MOST_OFF = 0.03  # of all the images
MOST_OFF_ITS_OWN = 1 / 3
MOST_LEAKING = 0.5  # of val and test
ATTEMPTS = 4


class Deal(NamedTuple):
    sides: np.ndarray  # by image, a number among SPLITS
    groups: np.ndarray  # by image, the first of its group or stretch
    leaks: int  # images of val and test with a twin in train, where a chain was cut


def deal(index: pa.Table, twins: Twins, links: Links, sizes: list[int], seed: int) -> Deal:
    """Each image is linked to one twin, and may have others. So a deal is checked, and done again if it parts any."""
    for _ in range(ATTEMPTS):
        groups, sides = _nearest_deal(index["classes"].combine_chunks(), links, np.array(sizes), seed)
        in_train = twins.across(sides != 0, sides == 0)
        leaking = np.flatnonzero(in_train != NO_TWIN)
        families = links.families()
        unforeseen = leaking[families[leaking] != families[in_train[leaking]]]
        if not len(unforeseen):
            break
        links = links._replace(twins=np.concatenate([np.column_stack([unforeseen, in_train[unforeseen]]), links.twins]))

    _require_sizes(index, groups, np.bincount(sides, minlength=len(sizes)), sizes)
    held_out = np.count_nonzero(sides)
    if len(leaking) > MOST_LEAKING * held_out:
        raise DataError(
            f"The images are too alike to split: {len(leaking):,} of the {held_out:,} held out would have a twin in "
            "train. Thin them with yoloprep export --drop-duplicates, and split the result, or hold out other footage."
        )
    return Deal(sides, groups, len(leaking))


def _nearest_deal(classes: pa.Array, links: Links, sizes: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    smallest_share = sizes[sizes > 0].min() / sizes.sum()
    tried: list[tuple[float, np.ndarray, np.ndarray]] = []
    for length in STRETCHES:
        groups = links.stretches(length * smallest_share)
        if tried and np.array_equal(groups, tried[-1][1]):
            continue
        sides = stratify(groups, classes, sizes.tolist(), seed)
        error = (np.abs(np.bincount(sides, minlength=len(sizes)) - sizes) / sizes.clip(1)).max()
        tried.append((error, groups, sides))
        if error <= CLOSE_ENOUGH:
            break
    _, groups, sides = min(tried, key=lambda each: each[0])
    return groups, sides


def _require_sizes(index: pa.Table, groups: np.ndarray, counts: np.ndarray, sizes: list[int]) -> None:
    total = len(index)
    for side in np.argsort(sizes, kind="stable").tolist():
        wanted = sizes[side]
        count = counts[side]
        slack = 2 if SPLITS[side] == "train" else 1  # train takes up the errors of both val and test
        allowed = max(min(MOST_OFF * total * slack, MOST_OFF_ITS_OWN * wanted), slack)
        if abs(count - wanted) <= allowed and bool(count) == bool(wanted):
            continue
        group_sizes = np.bincount(groups)
        raise DataError(
            f"{SPLITS[side]} should get {counted(wanted, 'image')} ({wanted / total:.0%}), and the nearest is "
            f"{count:,} ({count / total:.0%}). Twins, Roboflow's copies and what --group-by joins must stay together, "
            f"which leaves {counted(len(np.unique(groups)), 'group')}. The largest has {group_sizes.max():,} "
            f"images, such as\n  {index['path'][group_sizes.argmax()]}\n"
            "Ask for a share that whole groups can make, give a finer --group-by, or first thin the twins with "
            "yoloprep export --drop-duplicates."
        )
