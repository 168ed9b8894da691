"""Which images must stay on one side of a split, and which had better.

Copies, twins of one image, and what the user groups are never parted. Twins can also form a chain, and look-alikes a
run, as the frames of a video do. Such a family may be most of the dataset, so it is cut into stretches.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.errors import UsageError
from yoloprep.insight.stratify import GroupClasses
from yoloprep.sources.groups import group_of, without_splits
from yoloprep.storage import pathnames
from yoloprep.support.components import first_equal, joined_roots, pairs_from
from yoloprep.support.text import natural_key
from yoloprep.verify.duplicates import NO_TWIN, Hashes, Twins

BY_FOLDER = "folder"
NEXT_FRAME_BITS = 48  # of 256, in which the hashes of a run's neighbours may differ
SMALL_FAMILY = 4  # images. Such a family is never cut, and nor is one of up to a quarter of a stretch.


def group_pattern(group_by: str | None) -> re.Pattern[str] | None:
    try:
        return None if group_by in (None, BY_FOLDER) else re.compile(group_by or "")
    except (re.error, TypeError, RecursionError, OverflowError) as error:
        raise UsageError(
            f"group_by must be folder or a regular expression, and {group_by!r} is none: {error}."
        ) from None


def stated_groups(paths: list[str], group_by: str | None) -> list[str | None]:
    """None for an image that the expression does not match."""
    pattern = group_pattern(group_by)
    if pattern is None:
        return [without_splits(pathnames.dirname(path)) if group_by else None for path in paths]
    top = len(pathnames.common_folder({pathnames.dirname(path) for path in paths}))
    keys = []
    for path in paths:
        found = (
            pattern.search(pathnames.basename(path)) or pattern.search(path[top:].lstrip("/")) or pattern.search(path)
        )
        keys.append(repr(found.groups() or found[0]) if found else None)
    if not any(keys):
        raise UsageError(f"group_by is {group_by}, which matches no image's name or path, such as {paths[0]}.")
    return keys


class Links(NamedTuple):
    roots: np.ndarray  # by image, the first of those that it is never parted from
    twins: np.ndarray  # (k, 2) pairs of images, in the order of their names
    neighbours: np.ndarray  # likewise, look-alikes whose names follow each other
    weights: np.ndarray  # by image, its share of its rarest class

    @classmethod
    def of(cls, index: pa.Table, twins: Twins, stated: list[str | None]) -> Links:
        paths = index["path"].to_pylist()
        copies = [group or group_of(path) for group, path in zip(index["group"].to_pylist(), paths, strict=True)]
        every_image = np.arange(len(paths))
        bonds = [pairs_from(roots) for roots in (twins.stand_ins(), _roots_of(copies), _roots_of(stated))]

        by_name = np.array(sorted(range(len(paths)), key=lambda at: natural_key(paths[at])))
        earlier = twins.earlier(np.ones(len(paths), bool))
        twin_pairs = np.column_stack([by_name, earlier[by_name]])
        neighbours = np.column_stack([by_name[1:], by_name[:-1]])
        folders = _roots_of([pathnames.dirname(path) for path in paths])
        in_a_run = _look_alike(Hashes.of(index), neighbours) & (folders[by_name[1:]] == folders[by_name[:-1]])
        frequencies, _ = GroupClasses.of(every_image, index["classes"].combine_chunks()).rarest()
        return cls(
            roots=joined_roots(every_image, np.concatenate(bonds)),
            twins=twin_pairs[twin_pairs[:, 1] != NO_TWIN],
            neighbours=neighbours[in_a_run],
            weights=1 / frequencies,
        )

    def families(self) -> np.ndarray:
        """Roots, with no chain of twins cut."""
        return joined_roots(self.roots, self.twins)

    def stretches(self, share: float) -> np.ndarray:
        """Roots, where a stretch has up to this share of any class."""
        families = self.families()
        is_small = np.bincount(families)[families] <= max(SMALL_FAMILY, share * len(families) / 4)
        roots = np.where(is_small, families, self.roots)
        parents = roots.tolist()
        weights = np.bincount(roots, self.weights, len(roots)).tolist()

        def root_of(image: int) -> int:
            while parents[image] != image:
                parents[image] = parents[parents[image]]
                image = parents[image]
            return image

        for pair in np.concatenate([self.twins, self.neighbours]).tolist():
            first, second = sorted(map(root_of, pair))
            if first != second and weights[first] + weights[second] <= share * (1 + 1e-9):
                parents[second] = first
                weights[first] += weights[second]
        return np.array([root_of(image) for image in range(len(parents))])


def _roots_of(keys: list[str | None] | list[str]) -> np.ndarray:
    """An image with no key is alone."""
    numbers = np.asarray(pa.array(keys, pa.string()).dictionary_encode().indices.fill_null(-1))
    return np.where(numbers < 0, np.arange(len(keys)), first_equal(numbers))


def _look_alike(hashes: Hashes, pairs: np.ndarray) -> np.ndarray:
    first, second = pairs.T
    distances = np.bitwise_count(hashes.pictures[first] ^ hashes.pictures[second]).sum(axis=1)
    return np.asarray((distances <= NEXT_FRAME_BITS) & (hashes.original_hw[first] == hashes.original_hw[second]).all(1))
