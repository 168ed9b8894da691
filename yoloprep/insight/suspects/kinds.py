"""The kinds of suspect, and suspects as arrays."""

from typing import NamedTuple

import numpy as np

NONE = -1


class Kind(NamedTuple):
    title: str
    remedy: str


KINDS = {
    "missing": Kind("Missing label", "If the object is there, label it."),
    "wrong-class": Kind("Wrong class", "If the model is right, change the class."),
    "loose": Kind("Loose box", "If the model's box fits better, redraw the label."),
    "on-nothing": Kind("Box on nothing", "If no object is there, delete the label."),
    "near-repeat": Kind("Repeated box", "If both show one object, delete one."),
    "two-classes": Kind("Two classes", "If only one class is right, delete the other."),
    "twins-disagree": Kind("Twins disagree", "Correct the copy whose labels are wrong."),
    "whole-image": Kind("Box over the whole image", "Unless the object fills the image, correct or delete it."),
    "odd-size": Kind("Unusual size", "Check the box and its class."),
    "odd-shape": Kind("Unusual shape", "Check the box and its class."),
}


class Suspects(NamedTuple):
    """Each array has a value for each suspect, which is NONE where it does not apply."""

    kinds: np.ndarray  # places in KINDS
    scores: np.ndarray  # from 0 to 1
    images: np.ndarray
    labels: np.ndarray  # the object that is in doubt
    others: np.ndarray  # the object that it repeats
    predictions: np.ndarray
    twins: np.ndarray  # the other image

    @classmethod
    def of(
        cls,
        kind: str,
        scores: np.ndarray,
        images: np.ndarray,
        labels: np.ndarray | int = NONE,
        others: np.ndarray | int = NONE,
        predictions: np.ndarray | int = NONE,
        twins: np.ndarray | int = NONE,
    ) -> Suspects:
        return cls(*np.broadcast_arrays(list(KINDS).index(kind), scores, images, labels, others, predictions, twins))

    @classmethod
    def joined(cls, parts: list[Suspects]) -> Suspects:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: np.ndarray | slice) -> Suspects:
        return Suspects(*(values[chosen] for values in self))

    def ranked(self) -> Suspects:
        """The likeliest fault first, and each label once."""
        ordered = self.where(np.lexsort((self.labels, self.images, -self.scores)))
        is_kept = ordered.labels == NONE
        is_kept[np.unique(ordered.labels, return_index=True)[1]] = True
        return ordered.where(is_kept)
