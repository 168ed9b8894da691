"""Masks in COCO's run-length encoding, through pycocotools."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from yoloprep.geometry.outlines import traced

MAX_PIXELS = 2**31 - 1  # pycocotools counts in 32 bits
MAX_DRAWN_PIXELS = 2**29  # of a mask that a reader has to draw: a few bytes of a label can ask for any size
MAX_TRACED_PIXELS = 2**24  # a larger object is traced more coarsely


class Mask(NamedTuple):
    """It covers its whole image, on a grid of its own."""

    height: int
    width: int
    counts: str  # the runs of background and object, column by column, compressed

    @classmethod
    def checked(cls, height: int, width: int, counts: str | Sequence[int]) -> Self:
        """From compressed or plain runs. Raises ValueError unless they fill the grid: pycocotools does not check."""
        runs = _runs_of(counts) if isinstance(counts, str) else np.array(counts, np.float64)
        pixels = height * width
        if not (height > 0 and 0 < pixels <= MAX_PIXELS and (runs >= 0).all() and runs.sum() == pixels):
            raise ValueError(f"a mask's runs do not fill its {width}x{height} pixels")
        if not isinstance(counts, str):
            plain = {"size": [height, width], "counts": list(counts)}
            counts = str(_tools().frPyObjects(plain, height, width)["counts"], "ascii")
        return cls(height, width, counts)

    @classmethod
    def of(cls, pixels: np.ndarray) -> Self:
        """From (height, width) zeros and ones."""
        height, width = pixels.shape
        return cls(height, width, _tools().encode(np.asfortranarray(pixels, np.uint8))["counts"].decode())

    @classmethod
    def of_patch(cls, patch: np.ndarray, left: int, top: int, height: int, width: int) -> Self:
        """From the booleans of a piece of the image, which is never drawn whole."""
        inside = patch[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        columns, rows = np.nonzero(np.diff(inside.T, prepend=False, append=False))
        edges, counts = np.unique((columns + max(left, 0)) * height + rows + max(top, 0), return_counts=True)
        edges = edges[counts == 1]  # a run may go on from the foot of one column to the head of the next
        return cls.checked(height, width, np.diff([0, *edges.tolist(), height * width]).tolist())

    @classmethod
    def union(cls, masks: Sequence[Mask]) -> Mask:
        first = masks[0]
        if any(mask[:2] != first[:2] for mask in masks):
            raise ValueError("an object's masks differ in size")
        if len(masks) == 1:
            return first
        require_drawable(first.height, first.width)
        return first._replace(counts=_tools().merge([mask.as_coco() for mask in masks])["counts"].decode())

    def pixels(self) -> np.ndarray:
        return np.ascontiguousarray(_tools().decode([self.as_coco()])[..., 0])

    def outlines(self) -> list[np.ndarray]:
        """A polygon for each piece, in the pixels of its grid. Only the columns that it has are drawn."""
        left, top, right, bottom = map(int, self.box_xyxy())
        if left == right or (right - left) * self.height > MAX_DRAWN_PIXELS:
            return []
        ends = np.cumsum(_runs_of(self.counts)).clip(left * self.height, right * self.height)
        runs = np.diff(ends, prepend=left * self.height)
        columns = np.repeat(np.arange(len(runs), dtype=np.uint8) & 1, runs).reshape(right - left, self.height)
        step = math.ceil(math.sqrt((right - left) * (bottom - top) / MAX_TRACED_PIXELS))
        patch = np.ascontiguousarray(columns[::step, top:bottom:step].T)
        return [np.minimum(step * outline + (left, top), (right, bottom)) for outline in traced(patch)]

    def resized(self, height: int, width: int) -> Mask:
        if (height, width) == (self.height, self.width):
            return self
        rows = ((np.arange(height) + 0.5) * self.height / height).astype(int)
        columns = ((np.arange(width) + 0.5) * self.width / width).astype(int)
        return Mask.of(self.pixels()[rows][:, columns])

    def area(self) -> int:
        return int(_tools().area(self.as_coco()))

    def box_xyxy(self) -> tuple[float, float, float, float]:
        """In the pixels of its grid."""
        x, y, width, height = _tools().toBbox(self.as_coco()).tolist()
        return x, y, x + width, y + height

    def as_coco(self) -> dict[str, Any]:
        return {"size": [self.height, self.width], "counts": self.counts}


def require_drawable(height: int, width: int) -> None:
    if not (height > 0 and 0 < height * width <= MAX_DRAWN_PIXELS):
        raise ValueError("a mask is empty, or too large")


def _tools() -> Any:
    from pycocotools import mask  # few datasets need it

    return mask


def _runs_of(counts: str) -> np.ndarray:
    """Each number is written 5 bits a character, lowest first. From the fourth on, it adds to the run before last."""
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - ord("0")
    is_last = codes & 32 == 0
    if not len(codes) or not is_last[-1] or codes.min() < 0 or codes.max() > 63:
        raise ValueError("a mask's counts are not COCO's compressed runs")
    ends = np.flatnonzero(is_last) + 1
    lengths = np.diff(ends, prepend=0)
    places = np.arange(len(codes)) - np.repeat(ends - lengths, lengths)
    if lengths.max() > 7:
        raise ValueError("a mask has a run that is too long")
    numbers = np.add.reduceat((codes & 31) << 5 * places, ends - lengths)
    is_negative = codes[is_last] & 16 > 0
    numbers -= is_negative << 5 * lengths
    numbers[1::2] = np.cumsum(numbers[1::2])
    numbers[2::2] = np.cumsum(numbers[2::2])
    return numbers
