"""The global order: an epoch has one order, the same on every rank, which is cut among the ranks last."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloprep.augment.settings import Augment
from yoloprep.errors import UsageError, require_whole
from yoloprep.geometry.sizes import rect_shapes
from yoloprep.settings import MAX_IMG_SIZE

MAX_PAD = 8


@dataclass(frozen=True)
class Framing:
    batch_size: int
    img_size: int
    stride: int
    pad: float
    rect: bool
    keep_aspect: bool = True

    def __post_init__(self) -> None:
        require_whole("batch_size", self.batch_size, 1)
        require_whole("stride", self.stride, 1, MAX_IMG_SIZE)
        if not 0 <= self.pad <= MAX_PAD:
            raise UsageError(f"pad is in strides, and must be from 0 to {MAX_PAD}, not {self.pad!r}.")
        if self.rect and not self.keep_aspect:
            raise UsageError("With keep_aspect=False every image is a square, so rect has no use. Leave it out.")

    def shapes(self, aspects: np.ndarray, batch_size: int) -> np.ndarray:
        """The (height, width) of each run of `batch_size` images."""
        if self.rect:
            return rect_shapes(aspects, batch_size, self.img_size, self.stride, self.pad)
        return np.full((math.ceil(len(aspects) / batch_size), 2), self.img_size, np.int32)


class Rank(NamedTuple):
    number: int
    world_size: int


class EpochSegment(NamedTuple):
    """A stretch of an epoch between two restarts. Each may have its own number of ranks and batch size."""

    world_size: int
    batch_size: int
    steps: int  # taken so far


class Batched(NamedTuple):
    positions: np.ndarray  # batch k is positions[k * batch_size : (k + 1) * batch_size]
    shapes_hw: np.ndarray  # by batch


def arrange(positions: np.ndarray, aspects: np.ndarray, framing: Framing, rng: np.random.Generator | None) -> Batched:
    """Batch these positions, in their order if `rng` is None. `aspects` has one ratio for each."""
    order = np.arange(len(positions)) if rng is None else rng.permutation(len(positions))
    if rng is not None and framing.rect:
        order = order[_group_by_shape(aspects[order], framing, rng)]
    return Batched(positions[order], framing.shapes(aspects[order], framing.batch_size))


def _group_by_shape(aspects: np.ndarray, framing: Framing, rng: np.random.Generator) -> np.ndarray:
    """Images that need the same shape keep their random order. A little noise varies the batches of rare shapes too."""
    size = framing.batch_size
    heights, widths = framing.shapes(aspects, 1).T
    order = np.argsort(heights - widths, kind="stable")
    noisy_places = np.arange(len(order)) + rng.uniform(0, size + 1, len(order))
    order = order[np.argsort(noisy_places)]
    in_full_batches = len(order) - len(order) % size
    shuffled_batches = rng.permutation(order[:in_full_batches].reshape(-1, size))
    return np.concatenate([shuffled_batches.ravel(), order[in_full_batches:]])


def rescale(shapes_hw: np.ndarray, framing: Framing, augment: Augment | None, rng: np.random.Generator) -> np.ndarray:
    """Each batch's shape under multi-scale training: its own, times a random size over `img_size`, in whole strides."""
    if augment is None or not augment.is_multi_scale:
        return shapes_hw
    size = framing.img_size
    reach = augment.multi_scale_px or augment.multi_scale * size
    fewest_strides = max(math.ceil((size - reach) / framing.stride - 1e-9), 1)
    most_strides = max(math.floor((size + reach) / framing.stride + 1e-9), fewest_strides)
    drawn = rng.integers(fewest_strides, most_strides + 1, len(shapes_hw))
    strides = drawn[np.arange(len(shapes_hw)) // augment.multi_scale_every]
    return (np.maximum(np.rint(shapes_hw * strides[:, None] / size), 1) * framing.stride).astype(np.int32)


def remaining_pieces(count: int, segments: list[EpochSegment], equal_steps: bool) -> np.ndarray:
    """The pieces of the last segment, which begins where the others stopped."""
    *earlier, last = segments
    start = 0
    for segment in earlier:
        pieces = cut(start, count, segment.batch_size, segment.world_size, equal_steps=False)
        start = int(pieces[: segment.steps * segment.world_size].max(initial=start))
    return cut(start, count, last.batch_size, last.world_size, equal_steps)


def whole_pieces(count: int, segments: list[EpochSegment]) -> np.ndarray:
    """As `remaining_pieces`, without the last round if it cannot give each rank a full batch."""
    done = sum(segment.steps * segment.world_size for segment in segments[:-1])
    world_size, batch_size, _ = segments[-1]
    rounds = (count // batch_size - done) // world_size
    starts = batch_size * (done + np.arange(rounds * world_size))
    return np.column_stack([starts, starts + batch_size])


def cut(start: int, end: int, batch_size: int, world_size: int, equal_steps: bool) -> np.ndarray:
    """Cut positions start..end into (start, end) pieces. Piece k goes to rank k % world_size.

    To fill the last round, the last batches are halved rather than padded or dropped, so each sample comes once. Only
    when there is nothing left to halve, and the ranks need equal steps, do samples repeat.
    """
    first_boundary = math.ceil(start / batch_size) * batch_size
    bounds = np.unique(np.concatenate([[start, end], np.arange(first_boundary, end, batch_size)]))
    sizes = np.diff(bounds).tolist()
    while len(sizes) % world_size:
        last_two_rounds = range(len(sizes))[-2 * world_size :]
        largest = max(reversed(last_two_rounds), key=lambda piece: sizes[piece])
        if sizes[largest] == 1:
            break
        sizes[largest : largest + 1] = (sizes[largest] + 1) // 2, sizes[largest] // 2
    ends = start + np.cumsum(sizes, dtype=np.int64)
    pieces = np.column_stack([ends - np.array(sizes, np.int64), ends])
    if not equal_steps:
        return pieces
    return np.resize(pieces, (math.ceil(len(pieces) / world_size) * world_size, 2))
