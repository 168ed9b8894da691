"""Drawing a sample's labels over it."""

import colorsys
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yoloprep.geometry.boxes import corners_of
from yoloprep.model.pixel_format import as_rgb
from yoloprep.support.text import excerpt

FONT_SIZE = 13
TAG_HEIGHT = 15
MOST_TAGS = 12  # among more objects, each class is named once
MASK_OPACITY = 0.45
DOT_RADIUS = 3
GOLDEN_ANGLE = 0.381966  # as a share of a turn: hues this far apart stay distinct for any number of classes


class Labelled(NamedTuple):
    image: np.ndarray  # (C, H, W)
    labels: np.ndarray  # (N, 5)
    masks: np.ndarray | None = None  # (1, h, w), a map of the rows
    keypoints: np.ndarray | None = None
    rotated_boxes: np.ndarray | None = None


def drawn(sample: Labelled, names: list[str], zoom: float) -> Image.Image:
    """Lines are drawn after zooming, so that they and the names stay sharp."""
    height, width = (max(round(side * zoom), 1) for side in sample.image.shape[1:])
    tile = Image.fromarray(as_rgb(sample.image.transpose(1, 2, 0))).resize((width, height), Image.Resampling.BILINEAR)
    classes = sample.labels[:, 0].astype(int).tolist()
    if sample.masks is not None:
        tile = _with_masks(tile, sample.masks[0], classes)
    pen = ImageDraw.Draw(tile)
    boxes_xyxy = corners_of(sample.labels[:, 1:], height, width).tolist()
    line_width = 2 if len(classes) <= MOST_TAGS and sample.masks is None else 1
    for row, number in enumerate(classes):
        if sample.rotated_boxes is None:
            pen.rectangle(boxes_xyxy[row], outline=class_colour(number), width=line_width)
        else:
            x, y, across, down, radians = sample.rotated_boxes[row].tolist()
            corners = zoom * cv2.boxPoints(((x, y), (across, down), np.degrees(radians)))
            pen.polygon(corners.ravel().tolist(), outline=class_colour(number), width=line_width)
    for row, number in enumerate(classes):
        if len(classes) <= MOST_TAGS or classes.index(number) == row:
            _draw_tag(pen, boxes_xyxy[row], number, names[number])
    for points in [] if sample.keypoints is None else sample.keypoints.tolist():
        for number, (x, y, visibility) in enumerate(points):
            if visibility:  # a colour for each, so that a wrong flip_idx shows
                pen.circle((x * width, y * height), DOT_RADIUS, class_colour(number), outline="black")
    return tile


def _with_masks(tile: Image.Image, rows: np.ndarray, classes: list[int]) -> Image.Image:
    rows = np.asarray(Image.fromarray(rows.astype(np.int32)).resize(tile.size, Image.Resampling.NEAREST))
    colours = np.array([(0, 0, 0), *map(class_colour, classes)], np.uint8)[rows]
    is_edge = (rows != np.roll(rows, 1, axis=0)) | (rows != np.roll(rows, 1, axis=1))
    opacity = np.where(is_edge, 255, round(255 * MASK_OPACITY)) * (rows > 0)
    return Image.composite(Image.fromarray(colours), tile, Image.fromarray(opacity.astype(np.uint8)))


def _draw_tag(pen: ImageDraw.ImageDraw, box_xyxy: list[float], number: int, name: str) -> None:
    font = ImageFont.load_default(FONT_SIZE)
    text = excerpt(name, 24) if name.isascii() and name.isprintable() else str(number)  # the font has little else
    left = box_xyxy[0]
    top = max(box_xyxy[1] - TAG_HEIGHT, 0)
    pen.rectangle((left, top, left + pen.textlength(text, font) + 4, top + TAG_HEIGHT), class_colour(number))
    pen.text((left + 2, top), text, "black", font)


def class_colour(number: int) -> tuple[int, ...]:
    hue = (0.14 + number * GOLDEN_ANGLE) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.75, 1))
