"""Images and parts of them with their labels, as data that the `picture` macro draws."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from yoloprep.cache.tables import PLACE
from yoloprep.insight.overlays import class_colour
from yoloprep.insight.pages.charts import data_url
from yoloprep.insight.reading import OpenCache, Row, polygon_parts_of
from yoloprep.model.pixel_format import as_rgb
from yoloprep.storage.machine import usable_cores

COLUMNS = [
    *("path", "label_path", "original_height", "original_width", *PLACE),
    *("classes", "boxes_xyxy", "polygons", "polygon_parts", "keypoints", "label_lines"),
]
FARTHEST_DRAWN = 3  # images from the corner
MOST_LABELS = 100  # on one picture
MOST_POINTS = 200  # of one outline
THINNEST_MARK = 1 / 50  # of the view


class Mark(NamedTuple):
    """A box that a picture is about."""

    style: str  # a class of the style sheet
    box_xyxy: Sequence[float]  # normalised


class Label(NamedTuple):
    name: str
    colour: str
    box_xywh: list[float]


class Picture(NamedTuple):
    """In pixels of the cache's image."""

    url: str
    path: str
    view_xywh: list[int]
    labels: list[Label]
    outlines: list[str]  # as the paths of an SVG
    keypoints: list[list[float]]
    marks: list[tuple[str, list[float]]]  # each a style and a box


class Zoom(NamedTuple):
    """Onto the marks."""

    factor: float  # the view's side over theirs
    least_share: float  # of the image's longer side


def picture_of(
    opened: OpenCache,
    row: Row,
    side_px: int,
    marks: Sequence[Mark] = (),
    zoom: Zoom | None = None,
) -> Picture:
    """With the labels that the row has. One that was set aside has none."""
    height, width = opened.size_hw(row)
    size_wh = np.array([width, height])
    marks_xyxy = _in_pixels([mark.box_xyxy for mark in marks], 4, size_wh)
    view_xyxy = _view(marks_xyxy, size_wh, zoom) if zoom else [0, 0, width, height]
    left, top, right, bottom = view_xyxy
    image = Image.fromarray(as_rgb(opened.pixels(row)[top:bottom, left:right]))
    image.thumbnail((side_px, side_px))

    boxes_xyxy = _in_pixels(row.get("boxes_xyxy", []), 4, size_wh)
    is_in_view = ((boxes_xyxy[:, :2] < view_xyxy[2:]) & (boxes_xyxy[:, 2:] > view_xyxy[:2])).all(axis=1)
    shown = np.flatnonzero(is_in_view)[:MOST_LABELS].tolist()
    labels = [_label(opened, row["classes"][at], boxes_xyxy[at]) for at in shown]
    with_shapes = shown if opened.manifest.task != "detect" else []
    parts = [part for at in with_shapes for part in polygon_parts_of(row["polygons"][at], row["polygon_parts"][at])]
    points = np.reshape([value for at in with_shapes for value in row["keypoints"][at]], (-1, 3))
    thinnest = THINNEST_MARK * max(right - left, bottom - top)
    return Picture(
        url=data_url(image, "webp"),
        path=row["path"],
        view_xywh=[left, top, right - left, bottom - top],
        labels=labels,
        outlines=[_outline(part, size_wh) for part in parts[:MOST_LABELS]],
        keypoints=_in_pixels(points[points[:, 2] > 0, :2], 2, size_wh).round(1).tolist(),
        marks=[(mark.style, _xywh(box, thinnest)) for mark, box in zip(marks, marks_xyxy, strict=True)],
    )


def on_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For making many pictures, each of which reads an image."""
    with ThreadPoolExecutor(4 * usable_cores()) as threads:
        return list(threads.map(function, items))


def _in_pixels(normalised: Sequence[object] | np.ndarray, columns: int, size_wh: np.ndarray) -> np.ndarray:
    values = np.reshape(np.array(normalised, float), (-1, columns))
    return np.asarray(values.clip(-FARTHEST_DRAWN, FARTHEST_DRAWN) * np.tile(size_wh, columns // 2))


def _view(marks_xyxy: np.ndarray, size_wh: np.ndarray, zoom: Zoom) -> list[int]:
    """A square, as far as the image allows."""
    low = marks_xyxy[:, :2].min(axis=0)
    high = marks_xyxy[:, 2:].max(axis=0)
    side = max(zoom.factor * (high - low).max(), zoom.least_share * size_wh.max(), 8)
    sides = np.minimum(np.ceil(side), size_wh)
    corner = np.clip(np.round((low + high - sides) / 2), 0, size_wh - sides)
    return [int(value) for value in (*corner, *(corner + sides))]


def _xywh(box_xyxy: np.ndarray, thinnest: float = 0) -> list[float]:
    return [round(float(value), 1) for value in (*box_xyxy[:2], *np.maximum(box_xyxy[2:] - box_xyxy[:2], thinnest))]


def _label(opened: OpenCache, number: int, box_xyxy: np.ndarray) -> Label:
    return Label(opened.manifest.names[number], "#" + bytes(class_colour(number)).hex(), _xywh(box_xyxy))


def _outline(points_xy: np.ndarray, size_wh: np.ndarray) -> str:
    thinned = _in_pixels(points_xy[:: len(points_xy) // MOST_POINTS + 1], 2, size_wh)
    return "M" + " ".join(f"{value:.1f}" for value in thinned.ravel()) + "Z"
