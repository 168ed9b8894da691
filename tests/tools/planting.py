"""Faults planted in real labels, and a simulated model that saw the true ones.

An image's objects are rows of a class and a normalised x1, y1, x2, y2. Predictions have a confidence after those.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

import yoloprep
from tests.making import manifest_of, samples_of, write

KINDS = ("missing", "wrong-class", "loose")


class Planted(NamedTuple):
    cache: Path  # its images are called 0.jpg, 1.jpg and so on
    source: Path
    names: list[str]
    sizes_wh: list[tuple[int, int]]
    truth: list[np.ndarray]
    labels: list[np.ndarray]
    faults: dict[int, tuple[str, np.ndarray]]  # by image, the kind and the true box


def iou(first, second):
    shared = np.prod(np.clip(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0, None))
    return shared / (np.prod(first[2:] - first[:2]) + np.prod(second[2:] - second[:2]) - shared)


def jittered(box, spread, rng):
    moved = np.clip(box + rng.normal(0, spread, 4) * np.tile(box[2:] - box[:2], 2), 0, 1)
    return moved if (moved[2:] > moved[:2]).all() else box


def as_text(rows):
    return "".join(
        " ".join(map(str, [int(kind), (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, *confidence])) + "\n"
        for kind, x1, y1, x2, y2, *confidence in np.asarray(rows).tolist()
    )


def plant(clean_cache, root, seed):
    """One fault in each of a tenth of the images, the kinds in turn."""
    rng = np.random.default_rng(seed)
    manifest = manifest_of(clean_cache)
    names = manifest["names"]
    samples = [sample for split in manifest["splits"] for sample in samples_of(clean_cache, split)]
    truth = [np.column_stack([each["classes"], np.reshape(each["boxes_xyxy"], (-1, 4))]) for each in samples]
    labels = [rows.copy() for rows in truth]
    kinds = [kind for kind in KINDS if len(names) > 1 or kind != "wrong-class"]
    faults = {}
    chosen = rng.permutation([image for image, rows in enumerate(truth) if len(rows)])[: round(len(samples) / 10)]
    for turn, image in enumerate(chosen.tolist()):
        kind = kinds[turn % len(kinds)]
        at = rng.integers(len(truth[image]))
        box = truth[image][at, 1:]
        faults[image] = kind, box
        if kind == "missing":
            labels[image] = np.delete(labels[image], at, axis=0)
        elif kind == "wrong-class":
            labels[image][at, 0] = (labels[image][at, 0] + rng.integers(1, len(names))) % len(names)
        while kind == "loose" and not 0.3 < iou(labels[image][at, 1:], box) < 0.65:
            labels[image][at, 1:] = jittered(box, 0.25, rng)

    source = write(root / "data", {f"labels/{image}.txt": as_text(rows) for image, rows in enumerate(labels)})
    (source / "images").mkdir()
    for image, sample in enumerate(samples):
        shutil.copyfile(sample["path"], source / f"images/{image}.jpg")
    yoloprep.build(source, root / "cache", img_size=manifest["settings"]["img_size"], names=names)
    sizes_wh = [(each["original_width"], each["original_height"]) for each in samples]
    return Planted(root / "cache", source, names, sizes_wh, truth, labels, faults)


def simulated_predictions(planted, seed):
    """It misses and blurs small objects more, confuses classes, guesses twice at an object, and sees ghosts."""
    rng = np.random.default_rng([seed, 1])
    every_object = np.concatenate(planted.truth)
    predictions = []
    for objects in planted.truth:
        rows = []
        for kind, *box in objects:
            box = np.array(box)
            ease = np.clip(np.sqrt(np.prod(box[2:] - box[:2])) / 0.1, 0.2, 1)
            if rng.random() < 0.75 + 0.22 * ease:
                is_confused = rng.random() < 0.03
                confidence = rng.beta(3, 4) if is_confused else rng.beta(4 + 5 * ease, 2)
                seen = rng.choice(every_object)[0] if is_confused else kind
                rows.append([seen, *jittered(box, 0.07 - 0.035 * ease, rng), confidence])
            if rng.random() < 0.08:
                rows.append([kind, *jittered(box, 0.2, rng), rng.beta(2, 5)])
        for kind, *box in rng.choice(every_object, rng.poisson(0.7)):
            sides = np.subtract(box[2:], box[:2])
            corner = rng.random(2) * (1 - sides)
            rows.append([kind, *corner, *(corner + sides), rng.beta(1.5, 5)])
        predictions.append(np.reshape(rows, (-1, 6)))
    return predictions


def write_predictions(folder, predictions):
    return write(folder, {f"{image}.txt": as_text(rows) for image, rows in enumerate(predictions) if len(rows)})


def audit_ranking(planted, predictions_path):
    """The image of each suspect, in order."""
    suspects = yoloprep.audit(planted.cache, predictions=predictions_path)["suspects"]
    return [int(Path(suspect["path"]).stem) for suspect in suspects]


def plain_ranking(planted, predictions):
    """Images by their most confident prediction that no label of its class matches at an IoU of 0.5."""

    def is_matched(row, labels):
        return any(label[0] == row[0] and iou(label[1:], row[1:5]) >= 0.5 for label in labels)

    scores = [
        max((row[5] for row in rows if not is_matched(row, labels)), default=0)
        for rows, labels in zip(predictions, planted.labels, strict=True)
    ]
    return np.argsort(scores)[::-1].tolist()


def found_among_the_first(planted, ranking):
    """A second suspect in one image is a miss."""
    return len(set(ranking[: len(planted.faults)]) & planted.faults.keys())
