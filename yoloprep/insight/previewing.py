"""A picture of real batches, with their labels."""

import io
import itertools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from yoloprep.cache.selection import Caches, open_versions
from yoloprep.errors import UsageError, explained, require_whole
from yoloprep.insight.output.places import MAKER, require_outside_source, require_own_file
from yoloprep.insight.overlays import Labelled, drawn
from yoloprep.storage import files
from yoloprep.support.keywords import public
from yoloprep.training.batches import task_fields
from yoloprep.training.creating import create_dataloader
from yoloprep.training.loader import Loader
from yoloprep.training.transforming import map_from_masks

MAX_SAMPLES = 256
SHEET_WIDTH = 1920
MIN_TILE_WIDTH = 320
GAP = 6


@public(forwards_to=create_dataloader, without=("collate",))
def preview(
    cache: Caches, output: str | os.PathLike[str] | None = None, split: str = "train", count: int = 16, **options: Any
) -> Image.Image:
    """Draw the loader's first samples as a grid, with their boxes and their task's shapes.

    Args:
        cache, split: As for `create_dataloader`.
        output: A name that ends in .png, if the picture is to be saved. Only an earlier preview is replaced.
        count: How many samples.
        **options: Other keywords of `create_dataloader`. `task` is the cache's own by default.

    Returns:
        The picture.

    Example:
        >>> yoloprep.preview("cache", "preview.png", augment=yoloprep.Augment())
    """
    require_whole("count", count, 1, MAX_SAMPLES)
    with explained():
        path = None if output is None else _allowed(output, cache)
        defaults: dict[str, Any] = {"batch_size": count, "workers": 0, "task": _shared_task(cache), "mask_ratio": 1}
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


def _shared_task(caches: Caches) -> str:
    tasks = {version.manifest.task or "detect" for version in open_versions(caches)}
    return tasks.pop() if len(tasks) == 1 else "detect"


def _samples(loader: Loader) -> Iterator[Labelled]:
    has_mask_maps = loader.dataset.renderer.target_format.has_mask_maps
    for batch in loader:
        for at, image in enumerate(batch.images):
            rows = batch.targets[:, 0] == at
            own = slice(at, at + 1) if has_mask_maps else rows
            shapes = {name: field[own].numpy() for name, field in task_fields(batch).items()}
            if "masks" in shapes and not has_mask_maps:
                shapes["masks"] = map_from_masks(shapes["masks"])
            yield Labelled(image.numpy(), batch.targets[rows, 1:].numpy(), **shapes)


def _sheet(samples: list[Labelled], names: list[str]) -> Image.Image:
    columns = math.ceil(math.sqrt(len(samples)))
    rows = math.ceil(len(samples) / columns)
    tallest, widest = np.max([sample.image.shape[1:] for sample in samples], axis=0)
    zoom = min(max(1, MIN_TILE_WIDTH / widest), SHEET_WIDTH / columns / widest)
    cell_width = round(widest * zoom) + GAP
    cell_height = round(tallest * zoom) + GAP
    sheet = Image.new("RGB", (columns * cell_width + GAP, rows * cell_height + GAP), "white")
    for at, sample in enumerate(samples):
        row, column = divmod(at, columns)
        sheet.paste(drawn(sample, names, zoom), (column * cell_width + GAP, row * cell_height + GAP))
    return sheet
