"""Crops of each class's objects: the most unusual, and then a few that are drawn at random."""

from typing import NamedTuple

import numpy as np

from yoloprep.cache.tables import PLACE
from yoloprep.insight.objects import Objects
from yoloprep.insight.pages.pictures import Mark, Picture, Zoom, on_threads, picture_of
from yoloprep.insight.reading import OpenCache
from yoloprep.support.ragged import starts_from

MOST_CLASSES = 1000
LEADING_CLASSES = 12  # that are shown at once. The others are folded away.
MOST_CROPS = 10  # of a class
CROPS_OF_THE_OTHERS = 2000  # in all, though each class has at least three
UNUSUAL = 3.0  # standard deviations
CROP_PX = 96
ZOOM = Zoom(factor=1.3, least_share=0.03)


class Crop(NamedTuple):
    picture: Picture
    file: str  # the label's
    line: int | None
    oddity: str | None


class Shelf(NamedTuple):
    name: str
    total: int
    crops: list[Crop]


def gallery(opened: OpenCache, objects: Objects) -> list[Shelf]:
    """The commonest class first."""
    counts = np.bincount(objects.classes)
    classes = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_CLASSES)].tolist()
    by_class = np.argsort(objects.classes, kind="stable")
    starts = starts_from(counts)
    deviations = np.maximum(objects.size_oddness.deviations, objects.shape_oddness.deviations)
    few = int(np.clip(CROPS_OF_THE_OTHERS // max(len(classes), 1), 3, MOST_CROPS))
    chosen = {}
    for rank, number in enumerate(classes):
        members = by_class[starts[number] : starts[number + 1]]
        chosen[number] = _chosen(members, deviations, MOST_CROPS if rank < LEADING_CLASSES else few)
    labels = [label for own in chosen.values() for label in own]
    columns = ["path", "label_path", "original_height", "original_width", *PLACE]
    rows = objects.index.select(columns).take(objects.images[labels]).to_pylist()
    lines = objects.column("label_lines").take(np.array(labels, np.int64)).to_pylist()

    def crop(at: int) -> Crop:
        row = rows[at]
        marks = [Mark("own", objects.boxes_xyxy[labels[at]])]
        picture = picture_of(opened, row, CROP_PX, marks, ZOOM)
        return Crop(picture, row["label_path"] or row["path"], lines[at], _oddity(objects, labels[at]))

    crops = dict(zip(labels, on_threads(crop, range(len(labels))), strict=True))
    names = opened.manifest.names
    return [Shelf(names[number], int(counts[number]), [crops[each] for each in own]) for number, own in chosen.items()]


def _chosen(members: np.ndarray, deviations: np.ndarray, count: int) -> list[int]:
    """Up to half are unusual."""
    unusual = members[deviations[members] > UNUSUAL]
    unusual = unusual[np.argsort(-deviations[unusual], kind="stable")][: count // 2]
    usual = members[deviations[members] <= UNUSUAL]
    drawn = np.random.default_rng(0).choice(usual, min(count - len(unusual), len(usual)), replace=False)
    return [*unusual.tolist(), *drawn.tolist()]


def _oddity(objects: Objects, label: int) -> str | None:
    size = objects.size_oddness
    shape = objects.shape_oddness
    if max(size.deviations[label], shape.deviations[label]) <= UNUSUAL:
        return None
    return objects.size_text(label) if size.deviations[label] > shape.deviations[label] else objects.shape_text(label)
