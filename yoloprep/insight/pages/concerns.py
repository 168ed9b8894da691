"""What a report says needs attention."""

from typing import NamedTuple

import numpy as np

from yoloprep.geometry.sizes import TINY_BOX_PX
from yoloprep.insight.pages.exhibits import Section
from yoloprep.support.text import counted, excerpt, sentence

FEW_BOXES = 10


class Concern(NamedTuple):
    severity: str
    anchor: str
    text: str
    remedy: str


def concerns(
    sections: list[Section], names: list[str], counts: dict[str, np.ndarray], tiny_boxes: int, img_size: int
) -> list[Concern]:
    """`counts` has each split's boxes by class."""
    found = [
        Concern(each.cause.severity, each.code, f"{sentence(each.cause.meaning)} ({each.total:,})", each.cause.remedy)
        for each in sections
        if each.cause.severity != "note"
    ]
    train = counts.get("train", np.zeros(len(names), int))
    if "train" in counts:
        found += _about_classes(names, train == 0, "with no box in train", "The model cannot learn them.")
    if "val" in counts:
        unmeasured = (train > 0) & (counts["val"] == 0)
        found += _about_classes(names, unmeasured, "missing from val", "Their accuracy is not measured.")
    rare = (train > 0) & (train < FEW_BOXES)
    found += _about_classes(
        names, rare, f"with under {FEW_BOXES} boxes in train", "Add examples, or use repeat_threshold."
    )
    if "val" not in counts:
        found.append(Concern("warning", "splits", "There is no val split.", "yoloprep split makes one."))
    if tiny_boxes:
        text = f"{counted(tiny_boxes, 'box', 'boxes')} with a side under {TINY_BOX_PX} px at {img_size} px."
        found.append(Concern("warning", "boxes", text, "Train at a larger size, or build with --tile."))
    return found


def _about_classes(names: list[str], applies: np.ndarray, fault: str, remedy: str) -> list[Concern]:
    numbers = np.flatnonzero(applies)
    if not len(numbers):
        return []
    which = excerpt(", ".join(names[number] for number in numbers[:40]), 140)
    return [Concern("warning", "classes", f"{counted(len(numbers), 'class', 'classes')} {fault}: {which}", remedy)]
