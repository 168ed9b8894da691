"""One rank's steps through an epoch: a pure function of the data, the settings, the epoch and its earlier segments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from yoloprep.augment.layout import Frame, Partners
from yoloprep.augment.settings import Augment
from yoloprep.errors import UsageError
from yoloprep.model.instances import Instances
from yoloprep.training.order import batching, sampling
from yoloprep.training.order.batching import EpochSegment, Framing, Rank
from yoloprep.training.order.window import Window, WindowedEpoch, shuffle_shards, step_count, typical_classes

SHARDS_AHEAD = 4  # that are being downloaded
EQUALLY_LIKELY = np.empty(0)  # as the weights of Partners


class Step(NamedTuple):
    positions: np.ndarray
    partners: Partners
    frame: Frame


class ShardUses(NamedTuple):
    shards: np.ndarray  # in the order of their first use
    first_uses: np.ndarray  # among the positions


@dataclass(frozen=True)
class Steps:
    positions: np.ndarray
    pieces: np.ndarray  # by step: its start and end among the positions
    frames: np.ndarray  # by step: a Frame
    partners: Partners
    latest_partners: int | None  # in a window, `partners` runs beside `positions`, and only this many of them count
    downloads: ShardUses | None

    def __len__(self) -> int:
        return len(self.pieces)

    def step(self, number: int) -> Step:
        start, end = self.pieces[number].tolist()
        partners = self.partners
        if self.latest_partners:
            first = max(min(end - self.latest_partners, start), 0)
            partners = partners._replace(images=partners.images[first:end])
        return Step(self.positions[start:end], partners, Frame(*self.frames[number].tolist()))

    def shards_ahead(self, number: int) -> list[int]:
        """Those that this step is the first to need, and the next few."""
        if self.downloads is None:
            return []
        first, end = self.downloads.first_uses.searchsorted(self.pieces[number]).tolist()
        return list(self.downloads.shards[first : end + SHARDS_AHEAD].tolist())

    def sizes(self) -> np.ndarray:
        return np.asarray(self.pieces[:, 1] - self.pieces[:, 0])

    def given_positions(self) -> np.ndarray:
        """Those of all the steps, in order."""
        return np.concatenate([self.positions[:0], *(self.positions[start:end] for start, end in self.pieces.tolist())])


class Draw(NamedTuple):
    """What may change from one epoch to the next."""

    epoch: int
    class_maps: list[float] | None  # for `image_weights`
    assigned_images: np.ndarray | None  # a trainer's own draw, in place of each image once


@dataclass(frozen=True)
class Schedule:
    instances: Instances
    class_count: int
    aspects: np.ndarray  # by image
    shards: np.ndarray  # by image
    is_downloaded: bool
    framing: Framing
    augment: Augment | None
    seed: int
    shuffle: bool
    image_weights: bool
    repeat_threshold: float | None
    drop_last: bool = False

    def __post_init__(self) -> None:
        if self.image_weights and self.repeat_threshold is not None:
            raise UsageError("Give image_weights or repeat_threshold, not both.")
        if self.repeat_threshold is not None and not 0 < self.repeat_threshold <= 1:
            raise UsageError(
                f"repeat_threshold is a share of the images, over 0 and at most 1, not {self.repeat_threshold!r}."
            )

    @property
    def needs_equal_steps(self) -> bool:
        """In training, each rank waits for the others at every step. In validation, no image may come twice."""
        return self.shuffle or self.augment is not None

    @cached_property
    def repeat_factors(self) -> np.ndarray | None:
        if self.repeat_threshold is None:
            return None
        return sampling.repeat_factors(self.instances, self.class_count, self.repeat_threshold)

    @cached_property
    def sample_count(self) -> int:
        """Of an epoch, over all ranks."""
        return len(self.aspects) if self.repeat_factors is None else round(self.repeat_factors.sum())

    def require_a_step(self, world_size: int) -> None:
        taken = self.framing.batch_size * world_size
        if self.drop_last and self.sample_count < taken:
            raise UsageError(
                f"drop_last leaves no batch: an epoch has {self.sample_count} images, and a step takes {taken}. "
                "Lower batch_size, or leave out drop_last."
            )

    def whole_epoch(self, rank: Rank) -> list[EpochSegment]:
        return [EpochSegment(rank.world_size, self.framing.batch_size, 0)]

    def step_count(self, rank: Rank, window: Window | None) -> int:
        if self.drop_last:
            return self.sample_count // (self.framing.batch_size * rank.world_size)
        segments = self.whole_epoch(rank)
        if window is None:
            pieces = batching.remaining_pieces(self.sample_count, segments, self.needs_equal_steps)
            return len(pieces[rank.number :: rank.world_size])
        steps = step_count(self.sample_count, segments[0])
        own_samples = len(range(rank.number, self.sample_count, rank.world_size))
        return steps if self.needs_equal_steps else min(steps, own_samples)

    def steps(self, draw: Draw, segments: list[EpochSegment], rank: Rank, window: Window | None) -> Steps:
        rng = np.random.default_rng([self.seed, draw.epoch])
        positions, partners = self._positions(draw, rng)
        if self.drop_last:
            positions = self._filling_batches(positions, rng)
        images = positions % len(self.aspects)
        if window is None:
            shuffler = rng if self.shuffle else None
            positions, shapes_hw = batching.arrange(positions, self.aspects[images], self.framing, shuffler)
            if self.drop_last:
                pieces = batching.whole_pieces(len(positions), segments)
            else:
                pieces = batching.remaining_pieces(len(positions), segments, self.needs_equal_steps)
            pieces = pieces[rank.number :: rank.world_size]
        else:
            windowed = self._windowed(images, draw.epoch, window, rng)
            picks, shapes_hw, pieces = windowed.share(segments, rank.number, self.needs_equal_steps)
            positions = positions[picks]
            partners = Partners(images[picks], EQUALLY_LIKELY)  # an image that is repeated is there more often

        frames = np.hstack([shapes_hw, batching.rescale(shapes_hw, self.framing, self.augment, rng)])
        return Steps(
            positions=positions,
            pieces=pieces,
            frames=frames[pieces[:, 0] // self.framing.batch_size],
            partners=partners,
            latest_partners=window.images if window else None,
            downloads=self._shard_uses(positions) if self.is_downloaded else None,
        )

    def _positions(self, draw: Draw, rng: np.random.Generator) -> tuple[np.ndarray, Partners]:
        """The epoch's positions by image, and partners that are weighted as they are."""
        everyone = np.arange(len(self.aspects))
        if self.image_weights:
            weights = sampling.image_weights(self.instances, self.class_count, draw.class_maps)
            counts = sampling.draw_with_replacement(weights, rng)
        elif self.repeat_factors is not None:
            weights = self.repeat_factors
            counts = sampling.round_at_random(weights, rng)
        elif draw.assigned_images is not None:
            counts = np.bincount(draw.assigned_images, minlength=len(everyone))
            weights = counts.astype(np.float64)
        else:
            return everyone, Partners(everyone, EQUALLY_LIKELY)
        return sampling.positions_of(counts), Partners(everyone, np.cumsum(weights))

    def _filling_batches(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Chosen before they are arranged: under rect, the short batch always has the tallest images."""
        size = self.framing.batch_size
        order = rng.permutation(len(positions)) if self.shuffle else np.arange(len(positions))
        return positions[np.sort(order[: len(order) - len(order) % size])]

    def _windowed(self, images: np.ndarray, epoch: int, window: Window, rng: np.random.Generator) -> WindowedEpoch:
        typical = self._typical_classes
        turns = shuffle_shards(typical, rng) if self.shuffle else np.arange(len(typical))
        seed = [self.seed, epoch, 1] if self.shuffle else None
        return WindowedEpoch(
            turns[self.shards[images]], self.aspects[images], self.framing, window, seed, self.drop_last
        )

    @cached_property
    def _typical_classes(self) -> np.ndarray:
        return typical_classes(self.instances, self.shards)

    def _shard_uses(self, positions: np.ndarray) -> ShardUses:
        used = self.shards[positions % len(self.aspects)]
        _, first_uses = np.unique(used, return_index=True)
        first_uses.sort()
        return ShardUses(used[first_uses], first_uses)
