"""Which of the cache's images and classes predictions mean.

Tools number both in several ways. Each way is tried on the most confident predictions, and the labels tell which fits.
"""

from typing import Any, NamedTuple

import numpy as np

from yoloprep.cache.manifest import Manifest
from yoloprep.errors import DataError
from yoloprep.geometry.overlaps import Pairs, areas_of, one_to_one, overlapping_pairs
from yoloprep.insight.coco_ids import image_ids
from yoloprep.insight.objects import Boxes, Objects
from yoloprep.insight.suspects.class_numbering import FEWEST_WITNESSES, best_numbering
from yoloprep.insight.suspects.kinds import NONE
from yoloprep.insight.suspects.prediction_files import StatedPredictions
from yoloprep.model.facts import SourceId
from yoloprep.model.image_names import tile_stem
from yoloprep.storage import pathnames
from yoloprep.support.text import excerpt, fold

AMBIGUOUS = -2
MOST_WITNESSES = 2000
WITNESS_IOU = 0.5
LEAST_ON_LABELS = 0.25  # of the witnesses
LEAST_COVERED = 0.9  # of a split's labelled images, for one with no prediction to count as seen


class Predictions(NamedTuple):
    boxes: Boxes
    confidences: np.ndarray
    covers_image: np.ndarray  # whether the model is taken to have seen it
    covers_class: np.ndarray  # whether the model knows it
    summary: dict[str, Any]


def placed(
    stated: StatedPredictions, objects: Objects, manifest: Manifest, names: list[str] | None, is_wanted: np.ndarray
) -> Predictions:
    """`objects` are of all splits, and `is_wanted` marks the images to audit. `names` are the model's own, if any."""
    witnesses = _witnesses(stated)
    rows, hits = _best_images(stated, objects, manifest, witnesses)
    numbering, classes = best_numbering(stated, manifest, names, hits.first, objects.classes[hits.second])
    images = rows[stated.images]
    classes = classes[stated.classes]
    splits = manifest.splits.values()
    can_be_compared = np.repeat([split.boxes > 0 for split in splits], [split.images for split in splits])
    is_compared = (images >= 0) & can_be_compared[images.clip(0)]
    is_placed = is_compared & (classes >= 0)
    boxes = Boxes(images, classes, _normalised(stated, objects, images, slice(None)))
    is_used = is_placed & (boxes.boxes_xyxy[:, 2] > boxes.boxes_xyxy[:, 0]) & (areas_of(boxes.boxes_xyxy) > 0)
    is_used &= stated.confidences > 0
    has_predictions = np.bincount(rows[rows >= 0], minlength=len(objects.counts)) > 0
    if not has_predictions[is_wanted].any():
        split = objects.index["split"][int(np.argmax(has_predictions))].as_py()
        raise DataError(f"{stated.path} has predictions for the images of {split}. Pass --split {split}.")
    covers_image = _with_quiet_images(has_predictions, objects, manifest)
    covers_class = np.array([names is None or name in names for name in manifest.names])
    left_out = {
        "of an image that the cache lacks": images == NONE,
        "of a name that several images have": images == AMBIGUOUS,
        "in a split that has no labels": (images >= 0) & ~is_compared,
        "of a class that the cache lacks": is_compared & (classes < 0),
        "with no area or no confidence": is_placed & ~is_used,
    }
    summary = {
        "path": stated.path,
        "count": int(is_used.sum()),
        "images": int(has_predictions.sum()),
        "images_not_compared": int((is_wanted & ~covers_image).sum()),
        "classes_numbered": numbering,
        "left_out": {reason: int(applies.sum()) for reason, applies in left_out.items() if applies.any()},
    }
    return Predictions(boxes.where(is_used), stated.confidences[is_used], covers_image, covers_class, summary)


def _witnesses(stated: StatedPredictions) -> np.ndarray:
    """The most confident prediction of each image, for the images where that is highest."""
    order = np.argsort(-stated.confidences, kind="stable")
    _, firsts = np.unique(stated.images[order], return_index=True)
    count = min(MOST_WITNESSES, max(len(firsts) * 3 // 4, FEWEST_WITNESSES))
    return np.asarray(order[np.sort(firsts)[:count]])


def _normalised(
    stated: StatedPredictions, objects: Objects, rows: np.ndarray, chosen: np.ndarray | slice
) -> np.ndarray:
    units = np.tile(objects.images_wh[rows.clip(0)].astype(np.float32), 2) if stated.in_pixels else 1
    return np.asarray(np.nan_to_num(stated.boxes_xyxy[chosen] / units).clip(0, 1))


def _split_rows(manifest: Manifest) -> list[range]:
    ends = np.cumsum([split.images for split in manifest.splits.values()]).tolist()
    return [range(end - split.images, end) for end, split in zip(ends, manifest.splits.values(), strict=True)]


def _key(name: SourceId) -> str:
    """Ultralytics makes the id 9 of 000009.jpg."""
    text = str(name)
    return text.lstrip("0") if text.isdigit() else fold(text)


def _ways_to_images(stated: StatedPredictions, objects: Objects, manifest: Manifest) -> list[np.ndarray]:
    """Each gives a row of the index for each stated image. They go by name or by id, in all splits or in one."""
    paths = objects.index["path"].to_pylist()
    stems = [
        _key(tile_stem(pathnames.stem(path), crop))
        for path, crop in zip(paths, objects.index["crop"].to_pylist(), strict=True)
    ]
    splits = _split_rows(manifest)
    namings = [(stems, list(map(_key, stated.file_stems)))]
    if stated.in_pixels and not manifest.settings.tile:
        source_ids = objects.index["image_id"].to_pylist()
        ids = [image_ids(paths[rows.start : rows.stop], source_ids[rows.start : rows.stop]) for rows in splits]
        namings.append(([_key(id) for own in ids for id in own], list(map(_key, stated.image_ids))))
    ways = []
    for own_keys, stated_keys in namings:
        for rows in dict.fromkeys([range(len(paths)), *splits]):
            by_key: dict[str, int] = {}
            for row in rows:
                by_key[own_keys[row]] = AMBIGUOUS if own_keys[row] in by_key else row
            ways.append(np.array([by_key.get(key, NONE) for key in stated_keys]))
    return ways


def _best_images(
    stated: StatedPredictions, objects: Objects, manifest: Manifest, witnesses: np.ndarray
) -> tuple[np.ndarray, Pairs]:
    """The row of each stated image, and the witnesses that then lie on a label, each with that label."""
    trials = [(rows, _hits(stated, objects, rows, witnesses)) for rows in _ways_to_images(stated, objects, manifest)]
    rows, hits = max(trials, key=lambda trial: (len(trial[1].ious), (trial[0] >= 0).sum()))
    if (rows >= 0).mean() < 0.5:
        lost = int(np.argmin(rows >= 0))
        cause = "the name of several images" if rows[lost] == AMBIGUOUS else "not the name or the id of any"
        raise DataError(
            f"{stated.path} does not match the cache's images: only {(rows >= 0).sum():,} of its {len(rows):,} were "
            f"found. {excerpt(stated.file_stems[lost])} is {cause}. The cache has such as "
            f"{objects.index['path'][0].as_py()}. Predict on the images of this cache."
        )
    witness_rows = rows[stated.images[witnesses]]
    judged = int((objects.counts[witness_rows[witness_rows >= 0]] > 0).sum())
    if judged >= FEWEST_WITNESSES and len(hits.ious) < LEAST_ON_LABELS * judged:
        form = (
            "x, y, width and height, in pixels of the upright original"
            if stated.in_pixels
            else "normalised as in a label"
        )
        raise DataError(
            f"{stated.path} does not fit the cache's labels: of its {judged:,} most confident predictions, "
            f"{len(hits.ious):,} lie on a label. Check that they are of these images, and that each box is {form}."
        )
    return rows, hits


def _hits(stated: StatedPredictions, objects: Objects, rows: np.ndarray, witnesses: np.ndarray) -> Pairs:
    witnesses = witnesses[rows[stated.images[witnesses]] >= 0]
    images = rows[stated.images[witnesses]]
    labels = np.flatnonzero(np.isin(objects.images, images))
    boxes_xyxy = _normalised(stated, objects, images, witnesses)
    pairs = overlapping_pairs(boxes_xyxy, images, objects.boxes_xyxy[labels], objects.images[labels])
    pairs = pairs.where(pairs.ious >= WITNESS_IOU)
    pairs = one_to_one(pairs, pairs.ious)
    return Pairs(witnesses[pairs.first], labels[pairs.second], pairs.ious)


def _with_quiet_images(has_predictions: np.ndarray, objects: Objects, manifest: Manifest) -> np.ndarray:
    """Nothing is written for an image in which a model finds nothing, nor for one that it never saw."""
    covered = has_predictions.copy()
    for rows in _split_rows(manifest):
        split = slice(rows.start, rows.stop)
        of_labelled = has_predictions[split][objects.counts[split] > 0]
        covered[split] |= of_labelled.sum() > LEAST_COVERED * len(of_labelled)
    return covered
