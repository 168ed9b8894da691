"""The windowed order: shuffle the shards, then shuffle within a window that slides over them.

A rank then reads only its own shards, each during one stretch of the epoch, and takes mosaic partners from the images
that it has just seen, which are still decoded.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloprep.model.instances import Instances
from yoloprep.training.order.batching import Batched, EpochSegment, Framing, arrange, cut

GOLDEN_SECTION = (5**0.5 - 1) / 2
NO_CLASS = -1


class Window(NamedTuple):
    shards: int  # that are being read at one time
    images: int  # the latest that may be partners


class Share(NamedTuple):
    """One rank's part of a segment."""

    picks: np.ndarray  # among the epoch's positions, in order
    shapes_hw: np.ndarray  # by batch
    pieces: np.ndarray  # by step: its start and end among the picks


def typical_classes(instances: Instances, image_shards: np.ndarray) -> np.ndarray:
    """For each shard, the class that it has most in excess of its share."""
    typical = np.full(image_shards.max() + 1, NO_CLASS)
    if not len(instances.classes):
        return typical
    box_shards = image_shards[instances.samples()].astype(np.int64)
    class_counts = np.bincount(instances.classes)
    pairs, counts = np.unique(box_shards * len(class_counts) + instances.classes, return_counts=True)
    shards, classes = np.divmod(pairs, len(class_counts))
    expected = np.bincount(box_shards)[shards] * class_counts[classes] / len(box_shards)
    by_excess = np.argsort(counts - expected, kind="stable")
    typical[shards[by_excess]] = classes[by_excess]  # each shard's last, and so its largest, stands
    return typical


def shuffle_shards(typical: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each shard's turn, from 0 to 1. Like shards, such as those of a build that added one class, are spread evenly."""
    first_turn = rng.random()
    alike_together = np.lexsort((rng.random(len(typical)), typical))
    turns = np.empty(len(typical))
    turns[alike_together] = (np.arange(len(typical)) * GOLDEN_SECTION + first_turn) % 1
    return turns


@dataclass(frozen=True)
class WindowedEpoch:
    turns: np.ndarray  # of each position's shard
    aspects: np.ndarray  # by position
    framing: Framing
    window: Window
    seed: list[int] | None  # None for no shuffling
    drop_last: bool = False

    def share(self, segments: list[EpochSegment], rank: int, equal_steps: bool) -> Share:
        """In the last segment, which has what the earlier ones left."""
        count = len(self.turns)
        ties = np.random.default_rng(self.seed).random(count) if self.seed else np.arange(count)
        left = np.lexsort((ties, self.turns))
        *earlier, last = segments
        for number, segment in enumerate(earlier):
            shares = (self._share(left, segment, number, each, False) for each in range(segment.world_size))
            taken = [share.picks[: share.pieces[: segment.steps].max(initial=0)] for share in shares]
            left = left[~np.isin(left, np.concatenate(taken))]
        return self._share(left, last, len(earlier), rank, equal_steps)

    def _share(self, left: np.ndarray, segment: EpochSegment, number: int, rank: int, equal_steps: bool) -> Share:
        if self.drop_last:
            left = left[: len(left) - len(left) % (segment.world_size * segment.batch_size)]
        own = np.array_split(left, segment.world_size)[rank]
        if equal_steps and not len(own):
            own = left[:1]
        rng = np.random.default_rng([*self.seed, number, rank]) if self.seed else None
        if rng is not None:
            _, shard_places = np.unique(self.turns[own], return_inverse=True)
            own = own[np.argsort(shard_places + rng.uniform(0, self.window.shards, len(own)))]
        # Cutting for as many "ranks" as there are steps gives just that many pieces.
        pieces = cut(0, len(own), segment.batch_size, max(step_count(len(left), segment), 1), equal_steps)
        return Share(*self._batched(own, segment.batch_size, rng), pieces)

    def _batched(self, picks: np.ndarray, batch_size: int, rng: np.random.Generator | None) -> Batched:
        if not self.framing.rect or not len(picks):
            return Batched(picks, self.framing.shapes(self.aspects[picks], batch_size))
        reach = max(self.window.images // 2 // batch_size, 1) * batch_size  # like shapes are gathered this far
        runs = (np.sort(picks[start : start + reach]) for start in range(0, len(picks), reach))
        arranged = [arrange(run, self.aspects[run], self.framing, rng) for run in runs]
        positions = np.concatenate([each.positions for each in arranged])
        return Batched(positions, np.concatenate([each.shapes_hw for each in arranged]))


def step_count(positions: int, segment: EpochSegment) -> int:
    return math.ceil(positions / (segment.world_size * segment.batch_size))
