"""Two copies of one picture whose labels differ."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.findings import TWIN_CODES
from yoloprep.geometry.overlaps import one_to_one, overlapping_pairs
from yoloprep.insight.objects import Boxes, Objects
from yoloprep.insight.suspects.kinds import NONE, Suspects
from yoloprep.support.ragged import ranks_within

TWINS_SCORE = 0.98
MOVED_IN_TWIN_SCORE = 0.6
TWINS_AGREE_IOU = 0.5
LEAST_TO_BLAME = 0.02  # of a score
BLAME_IOU = 0.25


def twin_suspects(objects: Objects, findings: pa.Table) -> Suspects:
    """One suspect for each pair that disagrees, with an object of one image that the other lacks."""
    images, twins = _twin_pairs(objects, findings)
    own_labels, own = _by_pair(objects, images)
    twin_labels, other = _by_pair(objects, twins)
    pairs = overlapping_pairs(own.boxes_xyxy, own.images, other.boxes_xyxy, other.images)
    pairs = pairs.where((pairs.ious >= TWINS_AGREE_IOU) & (own.classes[pairs.first] == other.classes[pairs.second]))
    pairs = one_to_one(pairs, pairs.ious)

    lone_in_own = np.full(len(images), NONE)
    lone_in_twin = np.full(len(images), NONE)
    lone_in_own[np.delete(own.images, pairs.first)] = np.delete(own_labels, pairs.first)
    lone_in_twin[np.delete(other.images, pairs.second)] = np.delete(twin_labels, pairs.second)
    labels = np.where(lone_in_own == NONE, lone_in_twin, lone_in_own)
    differs = labels != NONE
    images, twins, labels, lone_in_twin = (each[differs] for each in (images, twins, labels, lone_in_twin))
    has_moved = objects.counts[images] == objects.counts[twins]
    has_moved &= objects.classes[labels] == objects.classes[lone_in_twin]
    scores = np.where(has_moved, MOVED_IN_TWIN_SCORE, TWINS_SCORE)
    owners = objects.images[labels]
    return Suspects.of("twins-disagree", scores, owners, labels, twins=np.where(owners == images, twins, images))


def with_twins_settled(of_labels: Suspects, of_the_model: Suspects, objects: Objects, predicted: Boxes) -> Suspects:
    """All suspects. Where twins disagree and the model doubts one of them there, that one is to blame."""
    disputed = np.flatnonzero(of_labels.twins != NONE)
    in_both = np.tile(disputed, 2)
    images = np.concatenate([of_labels.images[disputed], of_labels.twins[disputed]])
    doubted = np.flatnonzero((of_the_model.predictions != NONE) & (of_the_model.scores >= LEAST_TO_BLAME))
    seen = predicted.where(of_the_model.predictions[doubted])
    pairs = overlapping_pairs(objects.boxes_xyxy[of_labels.labels[in_both]], images, seen.boxes_xyxy, seen.images)
    pairs = pairs._replace(first=in_both[pairs.first], second=doubted[pairs.second]).where(pairs.ious >= BLAME_IOU)
    pairs = one_to_one(pairs, of_the_model.scores[pairs.second])
    scores = of_the_model.scores.copy()
    scores[pairs.second] = np.maximum(scores[pairs.second], TWINS_SCORE)
    unsettled = np.delete(np.arange(len(of_labels.kinds)), pairs.first)
    return Suspects.joined([of_labels.where(unsettled), of_the_model._replace(scores=scores)])


def _twin_pairs(objects: Objects, findings: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """As the build found them. An augmented copy leaks too, but its labels differ rightly."""
    index = objects.index
    labelled_splits = index["split"].filter(objects.counts > 0).unique()
    found = findings.filter(pc.is_in(findings["code"], pa.array(TWIN_CODES)))
    found = found.filter(pc.is_in(found["split"], labelled_splits))
    paths = index["path"].combine_chunks()
    rows = np.column_stack([pc.index_in(found[name], paths).fill_null(NONE) for name in ("file", "before")])
    is_untiled = index["crop"].null_count == len(index)  # a finding is about whole files
    rows = rows[(rows != NONE).all(axis=1) & is_untiled]
    images, twins = np.unique(rows, axis=0).T

    def are_equal(name: str) -> np.ndarray:
        return np.asarray(pc.equal(index[name].take(images), index[name].take(twins)).fill_null(False))

    is_a_twin = are_equal("fingerprint") | ~are_equal("group")
    return images[is_a_twin], twins[is_a_twin]


def _by_pair(objects: Objects, images: np.ndarray) -> tuple[np.ndarray, Boxes]:
    """The objects of these images, and their boxes with the number of the pair in place of the image."""
    counts = objects.counts[images]
    labels = np.repeat(objects.starts[images], counts) + ranks_within(counts)
    return labels, objects.boxes.where(labels)._replace(images=np.repeat(np.arange(len(images)), counts))
