"""Suspects as plain values, with a sentence that says why each is one."""

from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.geometry.overlaps import ious_of
from yoloprep.insight.objects import Boxes, Objects
from yoloprep.insight.suspects.kinds import KINDS, NONE, Suspects
from yoloprep.insight.suspects.placing import Predictions
from yoloprep.support.text import counted, excerpt

Record = dict[str, Any]


def records_of(suspects: Suspects, objects: Objects, predictions: Predictions | None, names: list[str]) -> list[Record]:
    def of_labels(labels: np.ndarray) -> list[Record | None]:
        details = {"line": objects.column("label_lines"), "id": objects.column("object_ids")}
        return _objects(objects.boxes, labels, names, details)

    images = objects.index.select(["path", "split", "label_path", "crop"])
    predicted: list[Record | None] = [None] * len(suspects.kinds)
    if predictions:
        confidences = pa.array(predictions.confidences.astype(np.float64).round(5))
        predicted = _objects(predictions.boxes, suspects.predictions, names, {"confidence": confidences})
    columns = {
        "kind": np.array(list(KINDS))[suspects.kinds].tolist(),
        "score": suspects.scores.round(4).tolist(),
        "label": of_labels(suspects.labels),
        "other_label": of_labels(suspects.others),
        "prediction": predicted,
        "twin": images.take(pa.array(suspects.twins, mask=suspects.twins == NONE))["path"].to_pylist(),
    }
    records = [
        image | dict(zip(columns, values, strict=True))
        for image, *values in zip(images.take(suspects.images).to_pylist(), *columns.values(), strict=True)
    ]
    ious = _ious(suspects, objects, predictions).tolist()
    for at, record in enumerate(records):
        record["reason"] = _reason(record, ious[at], objects, suspects, at)
    return records


def places_of(record: Record) -> list[str]:
    """Where to correct it: the label's file with its line or its id, and then the images."""
    label = record["label"] or {}
    label_place = record["label_path"]
    if label_place and label.get("line"):
        label_place += f":{label['line']}"
    elif label_place and label.get("id"):
        label_place += f", id {label['id']}"
    return list(filter(None, [label_place, record["path"], record["twin"]]))


def _objects(boxes: Boxes, numbers: np.ndarray, names: list[str], details: dict[str, pa.Array]) -> list[Record | None]:
    present = numbers[numbers != NONE]
    columns = {
        "class": boxes.classes[present].tolist(),
        "name": [names[number] for number in boxes.classes[present].tolist()],
        "box_xyxy": boxes.boxes_xyxy[present].astype(np.float64).round(6).tolist(),
        **{name: values.take(present).to_pylist() for name, values in details.items()},
    }
    records = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [None if number == NONE else next(records) for number in numbers.tolist()]


def _ious(suspects: Suspects, objects: Objects, predictions: Predictions | None) -> np.ndarray:
    """Of each label with its prediction, or with the label that it repeats."""
    ious = np.zeros(len(suspects.kinds))
    partners = [(objects.boxes, suspects.others)]
    if predictions:
        partners.append((predictions.boxes, suspects.predictions))
    for boxes, numbers in partners:
        both = (suspects.labels != NONE) & (numbers != NONE)
        ious[both] = ious_of(objects.boxes_xyxy[suspects.labels[both]], boxes.boxes_xyxy[numbers[both]])
    return ious


def _reason(record: Record, iou: float, objects: Objects, suspects: Suspects, at: int) -> str:
    label = record["label"]
    other = record["other_label"]
    prediction = record["prediction"]
    name = label and excerpt(label["name"], 60)
    seen = prediction and f"{excerpt(prediction['name'], 60)} ({prediction['confidence']:.2f})"
    line = f" on line {other['line']}" if other and other["line"] else ""
    match record["kind"]:
        case "missing":
            return f"the model sees {seen} where there is no label"
        case "wrong-class":
            return f"the model sees {seen} where the label says {name}"
        case "loose":
            return f"the model's {seen} has an IoU of {iou:.2f} with the label"
        case "on-nothing":
            return f"the model sees nothing where the label says {name}"
        case "near-repeat":
            return f"this {name} box has an IoU of {iou:.2f} with another{line}"
        case "two-classes":
            return f"this {name} box has an IoU of {iou:.2f} with the {excerpt(other['name'], 60)} box{line}"
        case "twins-disagree":
            own = counted(int(objects.counts[suspects.images[at]]), "box", "boxes")
            return f"its twin lacks this {name} box: {own} against {objects.counts[suspects.twins[at]]:,}"
        case "whole-image":
            return f"this {name} box covers the whole image"
        case "odd-size":
            return f"this {name} box is {objects.size_text(suspects.labels[at])} than is usual"
        case _:
            return f"this {name} box is {objects.shape_text(suspects.labels[at])} than is usual"
