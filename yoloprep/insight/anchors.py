"""YOLOv5's autoanchor: how well given anchors fit the boxes, and better ones."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from yoloprep.errors import UsageError, explained, require_whole
from yoloprep.geometry.sizes import TINY_BOX_PX
from yoloprep.insight.anchor_fitting import fit_anchors, score
from yoloprep.insight.objects import COLUMNS, Objects
from yoloprep.insight.reading import OpenCache
from yoloprep.support.keywords import public

COCO_ANCHORS = (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)
ENOUGH_RECALL = 0.98
ANCHORS_PER_LAYER = 3


@public()
def anchors(
    cache: str | os.PathLike[str],
    split: str = "train",
    *,
    given: Sequence[float] = COCO_ANCHORS,
    count: int = 9,
    threshold: float = 4.0,
    img_size: int | None = None,
    generations: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """Score anchors against a cache's boxes, and fit better ones.

    Args:
        cache, split: Whose boxes to use. Those of a stretched cache are measured as stretched.
        given: The anchors to score, as width, height, width, height... By default, YOLOv5's for COCO.
        count: How many to fit.
        threshold: An anchor fits a box when both side ratios are within this.
        img_size: The training size. By default, the cache's.
        generations, seed: The rounds of mutation after k-means, and their seed.

    Returns:
        For `given` and `fitted`: their `anchors`, `recall`, `anchors_per_box` and `fitness`. `refit` says whether new
        anchors are advised. `yaml` and `darknet` are the fitted ones as text to paste. Also `img_size`, `boxes` and
        `tiny_boxes`.

    Example:
        >>> print(yoloprep.anchors("cache")["yaml"])
    """
    require_whole("count", count, 1)
    require_whole("generations", generations, 0)
    require_whole("seed", seed, 0)
    if img_size is not None:
        require_whole("img_size", img_size, 1)
    stated = np.asarray(given, np.float64)
    if not (stated.size and stated.size % 2 == 0 and (stated > 0).all() and threshold > 1):
        raise UsageError("Anchors must be pairs of positive numbers, and the threshold must be over 1.")
    with explained():
        opened = OpenCache(cache)
        size = img_size or opened.manifest.settings.img_size
        sizes_wh = Objects(opened.index(split, COLUMNS)).sizes_wh(size, opened.is_stretched)
    fitted = np.maximum(fit_anchors(sizes_wh, count, threshold, generations, seed).round(), 1).astype(int)
    given_score = score(sizes_wh, stated.reshape(-1, 2), threshold)
    pairs = [f"{width},{height}" for width, height in fitted]
    layers = [", ".join(pairs[start : start + ANCHORS_PER_LAYER]) for start in range(0, count, ANCHORS_PER_LAYER)]
    return {
        "img_size": size,
        "boxes": len(sizes_wh),
        "tiny_boxes": int((sizes_wh < TINY_BOX_PX).any(axis=1).sum()),
        "given": given_score,
        "fitted": score(sizes_wh, fitted, threshold),
        "refit": given_score["recall"] <= ENOUGH_RECALL,
        "yaml": "anchors:\n" + "".join(f"  - [{layer}]\n" for layer in layers),
        "darknet": f"anchors = {', '.join(pairs)}\nnum = {count}\n",
    }
