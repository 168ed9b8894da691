"""One rank's steps through an epoch: a pure function of the data, the settings, the epoch and its earlier legs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from yoloprep.augment.layout import Frame, Partners
from yoloprep.errors import UsageError
from yoloprep.ragged import starts_from
from yoloprep.training import order, sampling, window
from yoloprep.training.budgets import SHARDS_AHEAD
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.order import Leg
from yoloprep.training.ranks import Rank, check_rank, find_rank
from yoloprep.training.window import Window


class Steps(NamedTuple):
    positions: np.ndarray
    pieces: np.ndarray  # by step: its start and end among the positions
    frames: np.ndarray  # by step: a Frame
    partners: Partners
    latest: int | None  # in a window, `partners` runs beside `positions`, and only this many of them count
    shards: np.ndarray  # in the order of their first use
    first_uses: np.ndarray  # among the positions

    def step(self, number: int) -> tuple[np.ndarray, Partners, Frame]:
        (start, end), partners = self.pieces[number].tolist(), self.partners
        if self.latest:
            partners = Partners(
                partners.images[max(min(end - self.latest, start), 0) : end], partners.cumulative_weights
            )
        return self.positions[start:end], partners, Frame(*self.frames[number].tolist())

    def shards_ahead(self, number: int) -> list[int]:
        first, end = self.first_uses.searchsorted(self.pieces[number]).tolist()
        return list(self.shards[first : end + SHARDS_AHEAD].tolist())


class Schedule:
    def __init__(
        self,
        dataset: ShardDataset,
        shuffle: bool | None,
        image_weights: bool,
        repeat_threshold: float | None,
        order_name: str | None,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        weighted = image_weights or repeat_threshold is not None
        if image_weights and repeat_threshold is not None:
            raise UsageError("Give image_weights or repeat_threshold, not both.")
        if order_name not in (None, "global", "window"):
            raise UsageError(f"order must be 'global' or 'window', not {order_name!r}.")
        check_rank(rank, world_size)
        self.dataset = dataset
        self._order_name = order_name
        self._given_rank = rank, world_size
        self.shuffle = (dataset.augment is not None or weighted) if shuffle is None else shuffle
        self._windows: dict[int, Window | None] = {}  # by world size
        self._saved_window: list[Window | None] = []
        self._window_for(world_size or find_rank().world_size)  # refuses too small a budget now
        self.image_weights, self.repeat_threshold = image_weights, repeat_threshold
        self.class_maps: list[float] | None = None
        self._training = self.shuffle or dataset.augment is not None
        self._factors = None
        if repeat_threshold is not None:
            self._factors = sampling.repeat_factors(dataset.catalog.boxes, len(dataset.names), repeat_threshold)
        self.sample_count = len(dataset) if self._factors is None else round(self._factors.sum())

    @property
    def place(self) -> Rank:
        """It is looked up each time, since a trainer may start the process group after the loader was made."""
        return find_rank(*self._given_rank)

    @property
    def rank(self) -> int:
        return self.place.number

    @property
    def world_size(self) -> int:
        return self.place.world_size

    @property
    def _whole_epoch(self) -> list[Leg]:
        return [Leg(self.world_size, self.dataset.framing.batch_size, 0)]

    @property
    def window(self) -> Window | None:
        return self._saved_window[0] if self._saved_window else self._window_for(self.world_size)

    def keep_window(self, saved: Window | None) -> None:
        self._saved_window = [saved]

    def _window_for(self, world_size: int) -> Window | None:
        if world_size not in self._windows:
            self._windows[world_size] = self.dataset.budgets.window(self._order_name, self.shuffle, world_size)
        return self._windows[world_size]

    def settings(self) -> dict[str, Any]:
        return {"shuffle": self.shuffle, "image_weights": self.image_weights, "repeat_threshold": self.repeat_threshold}

    def weigh(self, class_maps: Sequence[float] | None) -> None:
        if not self.image_weights:
            raise UsageError("This loader does not weigh its images. Create it with image_weights=True.")
        values = None if class_maps is None else [float(value) for value in class_maps]
        self._weights(values)  # checks them
        self.class_maps = values

    def step_count(self) -> int:
        if self.window:
            own = (self.sample_count + self.world_size - 1 - self.rank) // self.world_size
            most = window.step_count(self.sample_count, self._whole_epoch[0])
            return most if self._training else min(most, own)
        return len(
            order.remaining_pieces(self.sample_count, self._whole_epoch, self._training)[self.rank :: self.world_size]
        )

    def whole_epoch(self, epoch: int) -> Steps:
        return self.steps(epoch, self._whole_epoch, self.class_maps)

    def padding(self) -> dict[str, float]:
        steps, dataset = self.whole_epoch(0), self.dataset
        areas = starts_from(dataset.painter.images.size_hw[steps.positions % len(dataset)].prod(axis=1))
        counts, shown = np.diff(steps.pieces)[:, 0], np.diff(areas[steps.pieces]).sum()
        framed = (counts * steps.frames[:, :2].prod(axis=1)).sum()
        return {"padding": float(1 - shown / framed), "saved": float(1 - framed / (counts.sum() * dataset.img_size**2))}

    def steps(self, epoch: int, legs: list[Leg], class_maps: list[float] | None) -> Steps:
        dataset, framing = self.dataset, self.dataset.framing
        rng, weights = np.random.default_rng([dataset.seed, epoch]), self._weights(class_maps)
        positions, partners = dataset.everyone.images, dataset.everyone
        if weights is not None:
            draw = sampling.draw_with_replacement if self.image_weights else sampling.round_at_random
            positions = sampling.positions_of(draw(weights, rng))
            partners = Partners(partners.images, np.cumsum(weights))
        elif dataset.redrawn is not None:
            positions = sampling.positions_of(counts := np.bincount(dataset.redrawn, minlength=len(dataset)))
            partners = Partners(partners.images, np.cumsum(counts, dtype=np.float64))
        images = positions % len(dataset)
        if self.window:
            turns = window.shuffle_shards(self._traits, rng) if self.shuffle else np.arange(len(self._traits))
            seed = [dataset.seed, epoch, 1] if self.shuffle else None
            sweep = window.Sweep(
                turns[dataset.catalog.shards[images]], dataset.aspects[images], framing, self.window, seed
            )
            (picks, shapes_hw), pieces = sweep.share(legs, self.rank, self._training)
            positions, partners = positions[picks], Partners(images[picks], np.empty(0))  # repeats weigh by themselves
        else:
            positions, shapes_hw = order.arrange(
                positions, dataset.aspects[images], framing, rng if self.shuffle else None
            )
            pieces = order.remaining_pieces(len(positions), legs, self._training)[self.rank :: self.world_size]
        frames = np.hstack([shapes_hw, order.rescale(shapes_hw, framing, dataset.augment, rng)])
        used = dataset.catalog.shards[positions % len(dataset)] if dataset.budgets.remote_sizes else np.empty(0, int)
        first_uses = np.sort(np.unique(used, return_index=True)[1])
        latest = self.window.images if self.window else None
        return Steps(
            positions,
            pieces,
            frames[pieces[:, 0] // framing.batch_size],
            partners,
            latest,
            used[first_uses],
            first_uses,
        )

    @cached_property
    def _traits(self) -> np.ndarray:
        return window.shard_traits(self.dataset.catalog)

    def _weights(self, class_maps: list[float] | None) -> np.ndarray | None:
        if self.image_weights:
            return sampling.image_weights(self.dataset.catalog.boxes, len(self.dataset.names), class_maps)
        return self._factors
