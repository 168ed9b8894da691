"""The suspects that a model's predictions show."""

import numpy as np

from yoloprep.geometry.overlaps import (
    Pairs,
    areas_of,
    greatest_by,
    lookalike_pairs,
    one_to_one,
    overlapping_pairs,
    shared_areas,
)
from yoloprep.insight.objects import Boxes, Objects
from yoloprep.insight.suspects.habits import log_odds_of_agreeing, log_odds_of_loose, logistic, logit
from yoloprep.insight.suspects.kinds import NONE, Suspects
from yoloprep.insight.suspects.placing import Predictions

# The logarithms of how common each fault is taken to be, among labels.
USUAL_FAULT = np.log(0.02)
RARE_FAULT = np.log(0.003)
STRAY_ON_A_LABEL = np.log(0.1)
AMONG_UNMARKED = -3  # added to a missing label's log odds, where the source leaves objects out on purpose
SAME_CLASS_IOU = 0.15  # at least, for a label and a prediction to be of one object
OTHER_CLASS_IOU = 0.45
OTHER_CLASS_MERIT = 0.5
CONFIRMING_IOU = 0.6
CONFIRMING_CONFIDENCE = 0.25
ONE_OBJECT_IOU = 0.6  # of two predictions
IN_A_CROWD = 0.5  # of a prediction's area


class Comparison:
    """Labels against predictions. In every pair, the first is the prediction and the second is the label."""

    def __init__(self, objects: Objects, predictions: Predictions) -> None:
        labels = objects.boxes
        found = predictions.boxes
        self._labels = labels
        self._found = found
        self._confidences = predictions.confidences
        self._are_judged = predictions.covers_image[labels.images] & predictions.covers_class[labels.classes]

        pairs = overlapping_pairs(found.boxes_xyxy, found.images, labels.boxes_xyxy, labels.images)
        self._pairs = pairs
        self._have_one_class = found.classes[pairs.first] == labels.classes[pairs.second]
        self._may_match = pairs.ious >= np.where(self._have_one_class, SAME_CLASS_IOU, OTHER_CLASS_IOU)
        merits = pairs.ious * self._confidences[pairs.first] * np.where(self._have_one_class, 1, OTHER_CLASS_MERIT)

        matches = one_to_one(pairs.where(self._may_match), merits[self._may_match])
        self._matches = matches
        self._matches_agree = found.classes[matches.first] == labels.classes[matches.second]
        self._label_of = np.full(len(found.images), NONE)
        self._label_of[matches.first] = matches.second

    def confirmed_labels(self) -> np.ndarray:
        matches = self._matches
        confirms = (matches.ious >= CONFIRMING_IOU) & (self._confidences[matches.first] >= CONFIRMING_CONFIDENCE)
        return np.bincount(matches.second[confirms & self._matches_agree], minlength=len(self._are_judged)) > 0

    def suspects(self, crowds: Boxes, has_unmarked_objects: np.ndarray) -> Suspects:
        """`has_unmarked_objects` is by image: its source leaves objects out on purpose."""
        being_real = self._log_odds_of_being_real()
        missing = self._missing(being_real, crowds, has_unmarked_objects)
        return Suspects.joined([missing, self._wrong_classes(), self._loose(being_real), self._on_nothing()])

    def _log_odds_of_being_real(self) -> np.ndarray:
        """By prediction. One that lies on another prediction's object is usually a second guess at that, or a part."""
        found = self._found
        on_others = self._label_of[self._pairs.first] != self._pairs.second
        others = self._pairs.where(on_others)
        alike = self._pairs.where(on_others & self._have_one_class)
        found_xyxy = found.boxes_xyxy[alike.first]
        labels_xyxy = self._labels.boxes_xyxy[alike.second]
        nested = shared_areas(found_xyxy, labels_xyxy) / np.minimum(areas_of(found_xyxy), areas_of(labels_xyxy))
        features = [
            logit(self._confidences),
            _log_sizes(found),
            greatest_by(others.first, others.ious, len(found.images)) ** 2,
            greatest_by(alike.first, nested, len(found.images)) ** 2,
        ]
        return log_odds_of_agreeing(features, [1, 1, 0, -6, -2], self._label_of != NONE, found.classes)

    def _missing(self, being_real: np.ndarray, crowds: Boxes, has_unmarked_objects: np.ndarray) -> Suspects:
        scores = logistic(USUAL_FAULT + being_real + AMONG_UNMARKED * has_unmarked_objects[self._found.images])
        chosen = np.flatnonzero((self._label_of == NONE) & (scores > 0.001))
        chosen = chosen[np.argsort(-scores[chosen], kind="stable")]
        found = self._found.where(chosen)
        repeats = lookalike_pairs(found.boxes_xyxy, found.images, ONE_OBJECT_IOU).second
        chosen = np.delete(chosen, np.concatenate([repeats, _in_crowds(found, crowds)]))
        return Suspects.of("missing", scores[chosen], self._found.images[chosen], predictions=chosen)

    def _wrong_classes(self) -> Suspects:
        is_comparable = (self._matches.ious >= OTHER_CLASS_IOU) & self._are_judged[self._matches.second]
        matches = self._matches.where(is_comparable)
        agrees = self._matches_agree[is_comparable]
        confidences = self._confidences[matches.first]
        features = [logit(confidences), logit(matches.ious) - 1.5]
        log_odds = log_odds_of_agreeing(features, [3, 0.7, 0.3], agrees, self._found.classes[matches.first])
        # A model that also gives the label's own class some confidence is merely unsure.
        own = self._pairs.where(self._have_one_class & (self._pairs.ious >= CONFIRMING_IOU))
        own = own.where(self._label_of[own.first] == NONE)
        own_confidences = greatest_by(own.second, self._confidences[own.first], len(self._are_judged))[matches.second]
        scores = logistic(USUAL_FAULT + log_odds) * (1 - own_confidences / confidences).clip(0)
        return self._of_matches("wrong-class", scores, matches).where(~agrees)

    def _loose(self, being_real: np.ndarray) -> Suspects:
        matches = self._matches.where(self._matches_agree)
        features = [logit(self._confidences[matches.first]), _log_sizes(self._found.where(matches.first))]
        # Else the model's box is inexact, or it is a stray one that happens to lie on a label.
        as_inexact = -log_odds_of_loose(features, matches.ious)
        as_stray = STRAY_ON_A_LABEL - being_real[matches.first]
        log_odds = -np.logaddexp(as_inexact, as_stray)
        return self._of_matches("loose", logistic(USUAL_FAULT + log_odds), matches)

    def _on_nothing(self) -> Suspects:
        judged = np.flatnonzero(self._are_judged)
        labels = self._labels.where(judged)
        near = self._pairs.where(self._may_match)
        is_seen = np.bincount(near.second, minlength=len(self._are_judged))[judged] > 0
        log_odds = log_odds_of_agreeing([_log_sizes(labels)], [2, 0.5], is_seen, labels.classes)
        return Suspects.of("on-nothing", logistic(RARE_FAULT + log_odds), labels.images, judged).where(~is_seen)

    def _of_matches(self, kind: str, scores: np.ndarray, matches: Pairs) -> Suspects:
        return Suspects.of(kind, scores, self._found.images[matches.first], matches.second, predictions=matches.first)


def _log_sizes(boxes: Boxes) -> np.ndarray:
    """0 for a side of a tenth of the image."""
    return np.asarray(np.log(areas_of(boxes.boxes_xyxy).clip(1e-8) / 0.01) / 2)


def _in_crowds(found: Boxes, crowds: Boxes) -> np.ndarray:
    """A crowd is labelled as one region, and its members are not."""
    pairs = overlapping_pairs(found.boxes_xyxy, found.images, crowds.boxes_xyxy, crowds.images)
    own_xyxy = found.boxes_xyxy[pairs.first]
    is_inside = shared_areas(own_xyxy, crowds.boxes_xyxy[pairs.second]) >= IN_A_CROWD * areas_of(own_xyxy)
    return np.asarray(pairs.first[is_inside & (found.classes[pairs.first] == crowds.classes[pairs.second])])
