"""How predictions number their classes. Each way is tried on the confident ones that lie on a label."""

from collections import Counter
from typing import Any

import numpy as np

from yoloprep.cache.manifest import Manifest
from yoloprep.errors import DataError
from yoloprep.insight.coco_ids import category_ids
from yoloprep.insight.suspects.kinds import NONE
from yoloprep.insight.suspects.prediction_files import StatedPredictions
from yoloprep.support.text import counted, excerpt

FEWEST_WITNESSES = 10  # below this, chance could explain any misfit


def best_numbering(
    stated: StatedPredictions, manifest: Manifest, names: list[str] | None, witnesses: np.ndarray, labelled: np.ndarray
) -> tuple[str, np.ndarray]:
    """The way that agrees best with the labels, and the cache's class for each stated one.

    `witnesses` are the predictions that lie on a label, and `labelled` are those labels' classes.
    """
    ways = _ways_to_classes(stated, manifest, names)
    remedy = "Check --names." if names else "If the model has classes of its own, give their names with --names."
    if not ways:
        highest_first = sorted(map(str, stated.class_ids), key=lambda id: (len(id), id), reverse=True)
        known = counted(len(names or manifest.names), "name")
        raise DataError(
            f"{stated.path} has the classes {excerpt(', '.join(highest_first))}, and there are {known}. {remedy}"
        )

    witnessed = stated.classes[witnesses]
    best = max(ways, key=lambda numbering: (ways[numbering][witnessed] == labelled).sum())
    if (ways[best] < 0).all():
        raise DataError(
            f"None of the classes of {stated.path} is in the cache, such as {manifest.names[0]!r}. {remedy}"
        )
    predicted = ways[best][witnessed]
    _refuse_another_order(stated.path, predicted[predicted >= 0], labelled[predicted >= 0], manifest.names, remedy)
    return best, ways[best]


def _ways_to_classes(stated: StatedPredictions, manifest: Manifest, names: list[str] | None) -> dict[str, np.ndarray]:
    """For each numbering that has all the stated classes, the cache's class for each of them."""
    model_names = names or manifest.names
    numberings: dict[str, list[Any]] = {"from 0": list(range(len(model_names)))}
    if stated.in_pixels:
        by_id = category_ids(model_names, {} if names else manifest.category_ids)
        from_1 = list(range(1, len(model_names) + 1))
        numberings = {"by id": by_id, "from 1": from_1, **numberings, "by name": model_names}
    numbers = {name: number for number, name in enumerate(manifest.names)}
    ways = {}
    for numbering, ids in numberings.items():
        classes = {str(id): numbers.get(name, NONE) for id, name in zip(ids, model_names, strict=True)}
        if all(str(id) in classes for id in stated.class_ids):
            ways[numbering] = np.array([classes[str(id)] for id in stated.class_ids])
    return ways


def _refuse_another_order(
    path: str, predicted: np.ndarray, labelled: np.ndarray, names: list[str], remedy: str
) -> None:
    """That shows as predictions that mostly disagree with the labels, and steadily so."""
    meetings = Counter(zip(predicted.tolist(), labelled.tolist(), strict=True)).most_common()
    usual: dict[int, int] = {}
    for (own, _), count in meetings:
        usual.setdefault(own, count)
    agreeing = int((predicted == labelled).sum())
    if len(predicted) >= FEWEST_WITNESSES and 2 * agreeing < len(predicted) and sum(usual.values()) > 1.5 * agreeing:
        own, other = next(classes for classes, _ in meetings if classes[0] != classes[1])
        raise DataError(
            f"{path} seems to number its classes in another order: of {len(predicted):,} confident predictions on "
            f"labels, {agreeing:,} have the label's class. What would be {names[own]!r} mostly lies on "
            f"{names[other]!r}. {remedy}"
        )
