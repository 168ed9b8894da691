"""The suspects that the labels show by themselves."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.findings import TWIN_CODES
from yoloprep.geometry.overlaps import one_to_one, overlapping_pairs
from yoloprep.insight.objects import Boxes, Objects
from yoloprep.insight.suspects.kinds import NONE, Suspects
from yoloprep.support.ragged import lengths_of, ranks_within
from yoloprep.verify.doubles import CERTAIN_IOU, LEAST_IOU, are_certain, cover_their_images, doubles

# Each score rises with its evidence, between these points.
DOUBLE_SCORES = {LEAST_IOU: 0.02, 0.85: 0.25, CERTAIN_IOU: 0.7}
CERTAIN_DOUBLE_SCORE = 0.97
ODDNESS_SCORES = {3.5: 0.0, 5: 0.15, 8: 0.45, 16: 0.7}  # by standard deviations
WHOLE_IMAGE_SCORE = 0.85  # in a class whose other objects are small
TWINS_SCORE = 0.98
MOVED_IN_TWIN_SCORE = 0.6
TWINS_AGREE_IOU = 0.5
CONFIRMED = 0.05  # the factor for an oddity that a model sees too


def label_suspects(objects: Objects, findings: pa.Table, are_confirmed: np.ndarray) -> list[Suspects]:
    """`are_confirmed` says which labels have a confident prediction of their own."""
    discounts = np.where(are_confirmed, CONFIRMED, 1)
    return [
        *_doubles(objects, are_confirmed),
        _whole_images(objects, discounts),
        _oddities("odd-size", objects, objects.size_oddness.deviations, discounts),
        _oddities("odd-shape", objects, objects.shape_oddness.deviations, discounts),
        _twins(objects, findings),
    ]


def _scored(evidence: np.ndarray, scores: dict[float, float]) -> np.ndarray:
    return np.asarray(np.interp(evidence, list(scores), list(scores.values())))


def _doubles(objects: Objects, are_confirmed: np.ndarray) -> list[Suspects]:
    columns = {name: objects.column(name) for name in ("boxes_xyxy", "polygons", "keypoints")}
    pairs = doubles(columns, objects.images, only_certain=False)
    scores = _scored(pairs.ious, DOUBLE_SCORES)
    scores[are_confirmed[pairs.first] & are_confirmed[pairs.second]] *= CONFIRMED
    certain = are_certain(pairs, objects.boxes_xyxy)
    scores[certain] = CERTAIN_DOUBLE_SCORE + (1 - CERTAIN_DOUBLE_SCORE) * pairs.ious[certain] ** 20
    is_repeat = objects.classes[pairs.first] == objects.classes[pairs.second]
    return [
        Suspects.of(kind, scores, objects.images[pairs.second], pairs.second, pairs.first).where(applies)
        for kind, applies in (("near-repeat", is_repeat), ("two-classes", ~is_repeat))
    ]


def _whole_images(objects: Objects, discounts: np.ndarray) -> Suspects:
    """The more of its class's objects are large, the less it stands out."""
    labels = np.flatnonzero(cover_their_images(objects.boxes_xyxy, lengths_of(objects.column("polygons")) > 0))
    is_large = (objects.boxes_xyxy[:, 2:] - objects.boxes_xyxy[:, :2]).prod(axis=1) > 0.5
    classes = objects.classes[labels]
    large_shares = (np.bincount(objects.classes, is_large)[classes] - 0.5) / np.bincount(objects.classes)[classes]
    scores = WHOLE_IMAGE_SCORE * (1 - large_shares) ** 6 * discounts[labels]
    return Suspects.of("whole-image", scores, objects.images[labels], labels)


def _oddities(kind: str, objects: Objects, deviations: np.ndarray, discounts: np.ndarray) -> Suspects:
    labels = np.flatnonzero(deviations > min(ODDNESS_SCORES))
    scores = _scored(deviations[labels], ODDNESS_SCORES) * discounts[labels]
    return Suspects.of(kind, scores, objects.images[labels], labels)


def _twins(objects: Objects, findings: pa.Table) -> Suspects:
    """One suspect for each pair that disagrees, with an object of one image that the other lacks."""
    images, twins = _twin_pairs(objects.index, findings)
    own_labels, own = _by_pair(objects, images)
    twin_labels, other = _by_pair(objects, twins)
    pairs = overlapping_pairs(own.boxes_xyxy, own.images, other.boxes_xyxy, other.images)
    pairs = pairs.where((pairs.ious >= TWINS_AGREE_IOU) & (own.classes[pairs.first] == other.classes[pairs.second]))
    pairs = one_to_one(pairs, pairs.ious)

    lone_in_own, lone_in_twin = np.full((2, len(images)), NONE)
    lone_in_own[np.delete(own.images, pairs.first)] = np.delete(own_labels, pairs.first)
    lone_in_twin[np.delete(other.images, pairs.second)] = np.delete(twin_labels, pairs.second)
    labels: np.ndarray = np.where(lone_in_own == NONE, lone_in_twin, lone_in_own)
    differs = labels != NONE
    images, twins, labels, lone_in_twin = (each[differs] for each in (images, twins, labels, lone_in_twin))
    has_moved = objects.counts[images] == objects.counts[twins]
    has_moved &= objects.classes[labels] == objects.classes[lone_in_twin]
    scores = np.where(has_moved, MOVED_IN_TWIN_SCORE, TWINS_SCORE)
    owners = objects.images[labels]
    return Suspects.of("twins-disagree", scores, owners, labels, twins=np.where(owners == images, twins, images))


def _twin_pairs(index: pa.Table, findings: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """As the build found them. An augmented copy leaks too, but its labels differ rightly."""
    found = findings.filter(pc.is_in(findings["code"], pa.array(TWIN_CODES)))
    paths = index["path"].combine_chunks()
    rows = np.column_stack([pc.index_in(found[name], paths).fill_null(NONE) for name in ("file", "before")])
    rows = rows[(rows != NONE).all(axis=1) & (index["crop"].null_count == len(index))]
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
