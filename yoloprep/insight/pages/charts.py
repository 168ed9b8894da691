"""The report's charts, as data that its template lays out."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

HEAT_CELLS = 40
HEAT_COLOURS = np.array([(244, 246, 250), (166, 200, 240), (52, 120, 210), (16, 42, 100)])


class Bar(NamedTuple):
    label: str
    total: int
    share_of_tallest: float


def histogram(values: np.ndarray, edges: Sequence[float], labels: Sequence[str]) -> list[Bar]:
    """`edges` lie between the bars, so there is one label more."""
    counts = np.bincount(np.searchsorted(edges, values, side="right"), minlength=len(labels))
    tallest = max(int(counts.max()), 1)
    return [Bar(label, int(count), count / tallest) for label, count in zip(labels, counts, strict=True)]


def heat_map(x: np.ndarray, y: np.ndarray) -> str:
    """Of points in the unit square, with y downwards. The square root keeps sparse regions visible."""
    columns, rows = (np.clip((each * HEAT_CELLS).astype(int), 0, HEAT_CELLS - 1) for each in (x, y))
    counts = np.bincount(rows * HEAT_CELLS + columns, minlength=HEAT_CELLS**2).reshape(HEAT_CELLS, HEAT_CELLS)
    levels = np.sqrt(counts / max(int(counts.max()), 1)) * (len(HEAT_COLOURS) - 1)
    pixels = np.stack([np.interp(levels, range(len(HEAT_COLOURS)), channel) for channel in HEAT_COLOURS.T], axis=-1)
    return data_url(Image.fromarray(pixels.astype(np.uint8)), "png")


def data_url(image: Image.Image, format: str) -> str:
    encoded = io.BytesIO()
    image.save(encoded, format)
    return f"data:image/{format};base64,{base64.b64encode(encoded.getvalue()).decode()}"
