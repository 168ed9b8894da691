"""A picture of real batches, with their boxes."""

import colorsys
import io
import math
import os
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from yoloprep.cache.selection import Caches, open_versions
from yoloprep.errors import UsageError, explained, require_whole
from yoloprep.geometry.boxes import corners_of
from yoloprep.insight.outputs import MAKER, require_outside_source, require_own_file
from yoloprep.storage import files
from yoloprep.text import excerpt

SHEET_WIDTH, GAP = 1920, 6


def preview(
    cache: Caches, output: str | os.PathLike[str] | None = None, split: str = "train", count: int = 16, **options: Any
) -> Image.Image:
    """The first `count` samples of `create_dataloader(cache, split, **options)` as a grid, saved as PNG to `output`."""
    from yoloprep.training.loader import create_dataloader

    require_whole("count", count, 1, 256)
    path = None if output is None else _allowed(output, cache)
    loader, samples = create_dataloader(cache, split, **{"batch_size": count, "workers": 0} | options), []
    for images, targets, _, _ in loader:
        samples += [(image.numpy(), targets[targets[:, 0] == at, 1:].numpy()) for at, image in enumerate(images)]
        if len(samples) >= count:
            break
    samples = samples[:count]
    columns = math.ceil(math.sqrt(len(samples)))
    tallest, widest = np.max([image.shape[1:] for image, _ in samples], axis=0)
    zoom = min(max(1, 320 / widest), SHEET_WIDTH / columns / widest)
    cell = round(widest * zoom) + GAP, round(tallest * zoom) + GAP
    sheet = Image.new("RGB", (columns * cell[0] + GAP, math.ceil(len(samples) / columns) * cell[1] + GAP), "white")
    for at, (image, labels) in enumerate(samples):
        sheet.paste(
            _tile(image, labels, loader.dataset.names, zoom),
            (at % columns * cell[0] + GAP, at // columns * cell[1] + GAP),
        )
    if path:
        (notes := PngInfo()).add_text("Comment", MAKER)
        sheet.save(encoded := io.BytesIO(), "PNG", compress_level=3, pnginfo=notes)
        with explained():
            files.put(path, encoded.getvalue())
    return sheet


def _allowed(output: str | os.PathLike[str], caches: Caches) -> str:
    if not os.fspath(output).lower().endswith(".png"):
        raise UsageError(f"A preview is a PNG, so its name must end in .png, unlike {output}.")
    with explained():
        path = require_own_file(output)
    for version in open_versions(caches):
        require_outside_source(path, version)
    return path


def _tile(image: np.ndarray, labels: np.ndarray, names: list[str], zoom: float) -> Image.Image:
    """Boxes are drawn after zooming, so that they and their names stay sharp."""
    height, width = (max(round(side * zoom), 1) for side in image.shape[1:])
    tile = Image.fromarray(image.transpose(1, 2, 0)).resize((width, height), Image.Resampling.BILINEAR)
    pen, font = ImageDraw.Draw(tile), ImageFont.load_default(13)
    for kind, (x1, y1, x2, y2) in zip(
        labels[:, 0].astype(int), corners_of(labels[:, 1:], height, width).tolist(), strict=True
    ):
        colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.14 + kind * 0.381966) % 1, 0.75, 1))
        name = (
            names[kind] if names[kind].isascii() and names[kind].isprintable() else str(kind)
        )  # the font has little else
        text, corner = excerpt(name, 24), (x1 + 2, max(y1 - 15, 0))
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=2)
        pen.rectangle((x1, corner[1], x1 + pen.textlength(text, font) + 4, corner[1] + 15), colour)
        pen.text(corner, text, "black", font)
    return tile
