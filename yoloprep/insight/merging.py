"""Joining what a model found in the tiles of one image."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from yoloprep.geometry.masks import Mask
from yoloprep.geometry.overlaps import areas_of, shared_areas
from yoloprep.support.components import joined_roots
from yoloprep.support.keywords import public

EDGE_SHARE = 0.004  # of a tile's side: a box that ends this near its edge may go on beyond it
INSIDE_SHARE = 0.8  # of a cut box, for it to be a part of another
Result = dict[str, Any]


@public()
def merge_tiles(results: Iterable[Result], iou: float = 0.5) -> list[Result]:
    """Make one result of each object that several tiles of an image saw, whole or in parts.

    Two results of one class are the same object if their boxes agree where their tiles overlap. The best one that no
    tile's edge cuts stands for it. If all are cut, their boxes and masks are joined.

    Args:
        results: From `coco_results`, for all of an image's tiles. Those of untiled images are left as they are.
        iou: How well two boxes must agree.

    Returns:
        COCO results, in the pixels of the whole images.

    Example:
        >>> yoloprep.merge_tiles([{"image_id": 1, "category_id": 1, "bbox": [5, 5, 9, 9], "score": 0.9}])
    """
    merged = []
    by_class = defaultdict(list)
    for result in results:
        if "tile" in result:
            by_class[result["image_id"], result["category_id"]].append(result)
        else:
            merged.append(result)
    for own in by_class.values():
        boxes_xyxy = np.array([result["bbox"] for result in own], np.float64)
        boxes_xyxy[:, 2:] += boxes_xyxy[:, :2]
        windows = np.array([result["tile"]["window"] for result in own])
        is_cut = _are_cut(boxes_xyxy, windows, own[0]["tile"]["file"])
        roots = joined_roots(np.arange(len(own)), _matches(boxes_xyxy, is_cut, windows, iou))
        objects = defaultdict(list)
        for at, root in enumerate(roots.tolist()):
            objects[root].append(at)
        merged += [_joined([own[at] for at in each], boxes_xyxy[each], is_cut[each]) for each in objects.values()]
    return merged


def _are_cut(boxes_xyxy: np.ndarray, windows: np.ndarray, file_wh: list[int]) -> np.ndarray:
    is_inner = windows != [0, 0, *file_wh]
    reach = np.maximum(EDGE_SHARE * (windows[:, 2:] - windows[:, :2]).max(axis=1, keepdims=True), 1)
    return np.asarray((is_inner & (np.abs(boxes_xyxy - windows) <= reach)).any(axis=1))


def _matches(boxes_xyxy: np.ndarray, is_cut: np.ndarray, windows: np.ndarray, least_iou: float) -> np.ndarray:
    """Pairs from two tiles, each of which is the other's best match within what both tiles show."""
    tiles, owners = np.unique(windows, axis=0, return_inverse=True)
    members = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    pairs = [np.empty((0, 2), int)]
    for first, tile in enumerate(tiles):
        shared = np.hstack([np.maximum(tiles[:, :2], tile[:2]), np.minimum(tiles[:, 2:], tile[2:])])
        for second in np.flatnonzero((shared[:first, :2] < shared[:first, 2:]).all(axis=1)):
            low, high = np.tile(shared[second, :2], 2), np.tile(shared[second, 2:], 2)
            ious, insides = _overlaps(*(boxes_xyxy[members[each]].clip(low, high) for each in (first, second)))
            # The tip of a round or slanted object fills little of the whole one's box.
            are_tips = (is_cut[members[first], None] | is_cut[members[second]]) & (insides > INSIDE_SHARE)
            ious *= (ious > least_iou) | are_tips
            best = ious.argmax(axis=1)
            rows = np.flatnonzero(ious.any(axis=1) & (ious.argmax(axis=0)[best] == np.arange(len(best))))
            pairs.append(np.column_stack([members[first][rows], members[second][best[rows]]]))
    return np.concatenate(pairs)


def _overlaps(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each pair, what they share: over their union, and over the smaller."""
    common = shared_areas(first_xyxy[:, None], second_xyxy)
    first_areas = areas_of(first_xyxy)[:, None]
    second_areas = areas_of(second_xyxy)
    union = first_areas + second_areas - common
    smaller = np.minimum(first_areas, second_areas)
    return common / np.maximum(union, 1e-9), common / np.maximum(smaller, 1e-9)


def _joined(results: list[Result], boxes_xyxy: np.ndarray, are_cut: np.ndarray) -> Result:
    candidates = list(itertools.compress(results, ~are_cut)) or results
    joined = dict(max(candidates, key=lambda result: result["score"]))
    del joined["tile"]
    if are_cut.all():
        corner = boxes_xyxy[:, :2].min(axis=0)
        joined["bbox"] = np.concatenate([corner, boxes_xyxy[:, 2:].max(axis=0) - corner]).round(3).tolist()
        if "segmentation" in joined:
            height, width = joined["segmentation"]["size"]
            masks = [Mask(height, width, each["segmentation"]["counts"]) for each in results]
            joined["segmentation"] = Mask.union(masks).as_coco()
    return joined
