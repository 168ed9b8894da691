"""A picture of real batches, with their boxes."""

import colorsys
import io
import itertools
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from yoloprep.cache.selection import Caches, open_versions
from yoloprep.errors import UsageError, explained, require_whole
from yoloprep.geometry.boxes import corners_of
from yoloprep.insight.output.places import MAKER, require_outside_source, require_own_file
from yoloprep.storage import files
from yoloprep.support.keywords import public
from yoloprep.support.text import excerpt
from yoloprep.training.creating import create_dataloader
from yoloprep.training.loader import Loader

MAX_SAMPLES = 256
SHEET_WIDTH = 1920
MIN_TILE_WIDTH = 320
GAP = 6
FONT_SIZE = 13
TAG_HEIGHT = 15
GOLDEN_ANGLE = 0.381966  # as a share of a turn: hues this far apart stay distinct for any number of classes


class _Sample(NamedTuple):
    image: np.ndarray  # (3, H, W)
    labels: np.ndarray  # (N, 5)


@public(forwards_to=create_dataloader, without=("collate",))
def preview(
    cache: Caches, output: str | os.PathLike[str] | None = None, split: str = "train", count: int = 16, **options: Any
) -> Image.Image:
    """Draw the loader's first samples as a grid, with their boxes.

    Args:
        cache, split: As for `create_dataloader`.
        output: A name that ends in .png, if the picture is to be saved. Only an earlier preview is replaced.
        count: How many samples.
        **options: Other keywords of `create_dataloader`.

    Returns:
        The picture.

    Example:
        >>> yoloprep.preview("cache", "preview.png", augment=yoloprep.Augment())
    """
    require_whole("count", count, 1, MAX_SAMPLES)
    with explained():
        path = None if output is None else _allowed(output, cache)
        defaults: dict[str, Any] = {"batch_size": count, "workers": 0}
        loader = create_dataloader(cache, split, **defaults | options)
        sheet = _sheet(list(itertools.islice(_samples(loader), count)), loader.dataset.names)
        if path:
            notes = PngInfo()
            notes.add_text("Comment", MAKER)
            encoded = io.BytesIO()
            sheet.save(encoded, "PNG", compress_level=3, pnginfo=notes)
            files.write_atomic(path, encoded.getvalue())
    return sheet


def _allowed(output: str | os.PathLike[str], caches: Caches) -> str:
    if not os.fspath(output).lower().endswith(".png"):
        raise UsageError(f"A preview is a PNG, so its name must end in .png, unlike {output}.")
    path = require_own_file(output)
    for version in open_versions(caches):
        require_outside_source(path, version)
    return path


def _samples(loader: Loader) -> Iterator[_Sample]:
    for images, targets, _, _ in loader:
        for at, image in enumerate(images):
            yield _Sample(image.numpy(), targets[targets[:, 0] == at, 1:].numpy())


def _sheet(samples: list[_Sample], names: list[str]) -> Image.Image:
    columns = math.ceil(math.sqrt(len(samples)))
    rows = math.ceil(len(samples) / columns)
    tallest, widest = np.max([sample.image.shape[1:] for sample in samples], axis=0)
    zoom = min(max(1, MIN_TILE_WIDTH / widest), SHEET_WIDTH / columns / widest)
    cell_width = round(widest * zoom) + GAP
    cell_height = round(tallest * zoom) + GAP
    sheet = Image.new("RGB", (columns * cell_width + GAP, rows * cell_height + GAP), "white")
    for at, sample in enumerate(samples):
        row, column = divmod(at, columns)
        sheet.paste(_tile(sample, names, zoom), (column * cell_width + GAP, row * cell_height + GAP))
    return sheet


def _tile(sample: _Sample, names: list[str], zoom: float) -> Image.Image:
    """Boxes are drawn after zooming, so that they and their names stay sharp."""
    height, width = (max(round(side * zoom), 1) for side in sample.image.shape[1:])
    tile = Image.fromarray(sample.image.transpose(1, 2, 0)).resize((width, height), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(tile)
    font = ImageFont.load_default(FONT_SIZE)
    classes = sample.labels[:, 0].astype(int).tolist()
    boxes_xyxy = corners_of(sample.labels[:, 1:], height, width).tolist()
    for number, (x1, y1, x2, y2) in zip(classes, boxes_xyxy, strict=True):
        colour = _colour(number)
        name = names[number]
        text = excerpt(name, 24) if name.isascii() and name.isprintable() else str(number)  # the font has little else
        top = max(y1 - TAG_HEIGHT, 0)
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=2)
        pen.rectangle((x1, top, x1 + pen.textlength(text, font) + 4, top + TAG_HEIGHT), colour)
        pen.text((x1 + 2, top), text, "black", font)
    return tile


def _colour(class_number: int) -> tuple[int, ...]:
    hue = (0.14 + class_number * GOLDEN_ANGLE) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.75, 1))
