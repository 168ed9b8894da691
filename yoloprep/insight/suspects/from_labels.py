"""The suspects that the labels show by themselves."""

import numpy as np
import pyarrow as pa

from yoloprep.insight.objects import Objects
from yoloprep.insight.suspects.from_twins import twin_suspects
from yoloprep.insight.suspects.kinds import Suspects
from yoloprep.support.ragged import lengths_of
from yoloprep.verify.doubles import CERTAIN_IOU, LEAST_IOU, are_certain, doubles, whole_image_doubts

# Each score rises with its evidence, between these points.
DOUBLE_SCORES = {LEAST_IOU: 0.02, 0.85: 0.25, CERTAIN_IOU: 0.7}
CERTAIN_DOUBLE_SCORE = 0.97
ODDNESS_SCORES = {3.5: 0.0, 5: 0.15, 8: 0.45, 16: 0.7}  # by standard deviations
WHOLE_IMAGE_SCORE = 0.85  # in a class whose other objects are small
CONFIRMED = 0.05  # the factor for an oddity that a model sees too


def label_suspects(objects: Objects, findings: pa.Table, are_confirmed: np.ndarray) -> Suspects:
    """`are_confirmed` says which labels have a confident prediction of their own."""
    discounts = np.where(are_confirmed, CONFIRMED, 1)
    parts = [
        *_doubles(objects, are_confirmed),
        _whole_images(objects, discounts),
        _oddities("odd-size", objects, objects.size_oddness.deviations, discounts),
        _oddities("odd-shape", objects, objects.shape_oddness.deviations, discounts),
        twin_suspects(objects, findings),
    ]
    return Suspects.joined(parts)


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
    doubts = whole_image_doubts(objects.boxes_xyxy, objects.classes, lengths_of(objects.column("polygons")) > 0)
    labels = np.flatnonzero(doubts)
    scores = WHOLE_IMAGE_SCORE * doubts[labels] * discounts[labels]
    return Suspects.of("whole-image", scores, objects.images[labels], labels)


def _oddities(kind: str, objects: Objects, deviations: np.ndarray, discounts: np.ndarray) -> Suspects:
    labels = np.flatnonzero(deviations > min(ODDNESS_SCORES))
    scores = _scored(deviations[labels], ODDNESS_SCORES) * discounts[labels]
    return Suspects.of(kind, scores, objects.images[labels], labels)
