"""The fast way in: threads that render whole batches ahead of need."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch

from yoloprep.augment.settings import Augment
from yoloprep.errors import UsageError, require_whole
from yoloprep.geometry.sizes import padding_of
from yoloprep.storage.files import checksum
from yoloprep.storage.machine import cores_of_one_rank
from yoloprep.support.keywords import public
from yoloprep.support.per_process import PerProcess
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.image_epochs import MAX_EPOCH
from yoloprep.training.order.batching import EpochSegment, Rank
from yoloprep.training.order.sampling import checked_class_maps
from yoloprep.training.order.schedule import Draw, Schedule, Steps
from yoloprep.training.order.window import Window
from yoloprep.training.prefetch import Prefetcher, batches_that_fit
from yoloprep.training.ranks import check_rank, find_rank, others_agree, ranks_on_this_machine
from yoloprep.training.sampler import Sampler
from yoloprep.training.state import Cursor, SavedState, identity_of

MAX_WORKERS = 1024


class Loader:
    """Gives a `Batch` a step, or what `collate` makes of it. Iterating again gives the next epoch.

    `create_dataloader` makes one together with its dataset.

    Args:
        dataset: It has the batch size, the seed and the augmentation.
        shuffle, drop_last, image_weights, repeat_threshold, order, workers, rank, world_size, pin_memory, collate: As
            for `create_dataloader`.

    Example:
        >>> loader = yoloprep.Loader(yoloprep.ShardDataset("cache", batch_size=8), shuffle=True)
    """

    batch_sampler = None  # trainers look for it beside `sampler`

    @public()
    def __init__(
        self,
        dataset: ShardDataset,
        *,
        shuffle: bool | None = None,
        drop_last: bool = False,
        image_weights: bool = False,
        repeat_threshold: float | None = None,
        order: str | None = None,
        workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pin_memory: bool | None = None,
        collate: Callable[[Any], Any] | None = None,
    ) -> None:
        if order not in (None, "global", "window"):
            raise UsageError(f"order must be 'global' or 'window', not {order!r}.")
        if workers is not None:
            require_whole("workers", workers, 0, MAX_WORKERS)
        check_rank(rank, world_size)
        if shuffle is None:
            shuffle = dataset.augment is not None or image_weights or repeat_threshold is not None
        self.dataset = dataset
        self.batch_size = dataset.framing.batch_size
        self.drop_last = bool(drop_last)
        self._schedule = _schedule_of(dataset, shuffle, self.drop_last, image_weights, repeat_threshold)
        self._order = order
        self._workers = workers
        self._given_rank = rank
        self._given_world_size = world_size
        self._may_pin = pin_memory is not False
        self._collate = collate

        self._cursor = Cursor(epoch=0)
        self._class_maps: list[float] | None = None  # for the next epoch
        self._mosaic_closed = False
        self._loaded_state: SavedState | None = None
        self._windows: dict[int, Window | None] = {}  # by world size
        self._prefetcher = PerProcess(Prefetcher)
        self._window_for(world_size or find_rank().world_size)  # refuses too small a budget now

    def __repr__(self) -> str:
        return f"<Loader of batches of {self.batch_size}, at epoch {self.epoch}, over {self.dataset!r}>"

    def __len__(self) -> int:
        """This rank's steps in a whole epoch."""
        return self._schedule.step_count(self._rank(), self._window())

    @property
    def rank(self) -> int:
        return self._rank().number

    @property
    def world_size(self) -> int:
        return self._rank().world_size

    @property
    def num_workers(self) -> int:
        """The number of threads: as given, or this rank's share of the cores."""
        if self._workers is not None:
            return self._workers
        return cores_of_one_rank(ranks_on_this_machine(self.world_size))

    @num_workers.setter
    def num_workers(self, workers: int) -> None:
        require_whole("workers", workers, 0, MAX_WORKERS)
        self._workers = workers

    @property
    def pin_memory(self) -> bool:
        # CUDA is not asked until it is needed: a process that has asked cannot fork ranks that use it.
        return self._may_pin and torch.cuda.is_available()

    @property
    def sampler(self) -> Sampler:
        return Sampler(self._next_images, self.set_epoch)

    @property
    def epoch(self) -> int:
        """The epoch that the next iteration gives, or goes on with."""
        return self._cursor.next_epoch

    def set_epoch(self, epoch: int, step: int = 0) -> None:
        """Choose the next iteration's epoch, and how many of its steps to skip.

        Naming the epoch of a state that was just loaded keeps its position.
        """
        require_whole("epoch", epoch, 0, MAX_EPOCH)
        require_whole("step", step, 0)
        if step:
            self._cursor = Cursor(int(epoch), [EpochSegment(self.world_size, self.batch_size, int(step))])
            self._cursor.class_maps = self._class_maps
        elif epoch != self._cursor.epoch or self._cursor.begun:
            self._cursor = Cursor(int(epoch))
        self._cursor.finished = False

    def close_mosaic(self) -> None:
        """No mosaic, mixup, cutmix or pasting from the very next batch on."""
        self._mosaic_closed = True

    def update_image_weights(self, class_maps: Sequence[float] | None) -> None:
        """Favour the classes with a low mAP, from the next epoch on. Every rank must give the same values."""
        if not self._schedule.image_weights:
            raise UsageError("This loader does not weigh its images. Create it with image_weights=True.")
        self._class_maps = checked_class_maps(class_maps, len(self.dataset.names))

    def padding(self) -> dict[str, float]:
        """Two shares of an epoch's pixels: `padding` is letterbox border, and `saved` is spared by rect batches."""
        steps = self._whole_epoch(0)
        images_hw = self.dataset.renderer.images.size_hw[steps.given_positions() % self.dataset.n]
        frames_hw = np.repeat(steps.frames[:, :2], steps.sizes(), axis=0)
        return padding_of(images_hw, frames_hw, self.dataset.img_size)._asdict()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was given, as plain values. It is the same on every training rank."""
        window = self._window()
        return SavedState(
            version=1,
            identity=identity_of(self._schedule, self.dataset.catalog),
            window=window and (*window, self.dataset.catalog.layout),
            epoch=self._cursor.epoch,
            segments=[*self._cursor.segments],
            finished=self._cursor.finished,
            mosaic_closed=self._mosaic_closed,
            class_maps=(self._cursor.class_maps, self._class_maps),
        ).as_plain_values()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next iteration goes on from the state, with any number of workers or ranks."""
        saved = SavedState.of(state)
        saved.require_same(identity_of(self._schedule, self.dataset.catalog), self.dataset.catalog)
        self._loaded_state = saved
        self._cursor = saved.cursor()
        self._class_maps = saved.class_maps[1]
        self._mosaic_closed = saved.mosaic_closed

    def close(self) -> None:
        """End the threads now, rather than when the loader is collected."""
        self._prefetcher.get().close()

    def __iter__(self) -> Iterator[Any]:
        """Nothing happens until the first batch is asked for: trainers make iterators that they never use."""
        cursor, steps = self._begin_epoch()
        while (done := cursor.segments[-1].steps) < len(steps):
            prefetched_under = self._mosaic_closed, os.getpid()
            with closing(self._prefetch(cursor.epoch, steps, done)) as batches:
                for batch in batches:
                    done += 1
                    cursor.segments[-1] = cursor.segments[-1]._replace(steps=done)
                    cursor.finished = done == len(steps)
                    yield batch
                    if prefetched_under != (self._mosaic_closed, os.getpid()):
                        break  # what is ahead is out of date, or belongs to the process that forked this one

    def _begin_epoch(self) -> tuple[Cursor, Steps]:
        rank = self._rank()
        self.set_epoch(self.epoch)
        cursor = self._cursor
        cursor.begun = True
        if not cursor.segments:
            cursor.class_maps = self._class_maps
        new_segment = EpochSegment(rank.world_size, self.batch_size, steps=0)
        if not cursor.segments or cursor.segments[-1]._replace(steps=0) != new_segment:
            cursor.segments.append(new_segment)
        self._require_same_shards(cursor.epoch)
        draw = Draw(cursor.epoch, cursor.class_maps, self.dataset.assigned_images)
        return cursor, self._schedule.steps(draw, cursor.segments, rank, self._window())

    def _require_same_shards(self, epoch: int) -> None:
        """Each rank takes its share of a windowed epoch by shard, and two builds may fill their shards differently."""
        if self.world_size == 1 or not self._window():
            return
        topic = checksum(repr([epoch, identity_of(self._schedule, self.dataset.catalog)]).encode())
        if not others_agree(topic, self.dataset.catalog.layout):
            raise UsageError(
                "The ranks' caches hold the same images in different shards, so some images would come twice and "
                'others never. Give every rank a copy of one cache, or pass order="global".'
            )

    def _prefetch(self, epoch: int, steps: Steps, first: int) -> Generator[Any]:
        closing_epoch = self.dataset.closing_epoch
        is_closed = self._mosaic_closed or (closing_epoch is not None and epoch >= closing_epoch)
        gpu = torch.cuda.current_device() if self.pin_memory else None
        make = partial(self._make_batch, self.dataset.augment_for(is_closed), epoch, steps, gpu)
        largest_batch_bytes = self.dataset.channels * self.batch_size * int(steps.frames[:, 2:].prod(axis=1).max())
        most_ahead = max(
            batches_that_fit(largest_batch_bytes), self._workers or 0
        )  # threads that were asked for get work
        return self._prefetcher.get().results(make, range(first, len(steps)), self.num_workers, most_ahead)

    def _make_batch(self, augment: Augment | None, epoch: int, steps: Steps, gpu: int | None, number: int) -> Any:
        renderer = self.dataset.renderer
        renderer.pixels.expect(steps.shards_ahead(number))
        step = steps.step(number)
        shape = len(step.positions), self.dataset.channels, step.frame.out_height, step.frame.out_width
        # A new thread would otherwise open a context on GPU 0 to pin its memory.
        with nullcontext() if gpu is None else torch.cuda.device(gpu):
            out = self._prefetcher.get().new_images(shape, pinned=gpu is not None)
            batch = renderer.render(augment, epoch, step, out, is_pinned=gpu is not None)
        return self._collate(batch) if self._collate else batch

    def _rank(self) -> Rank:
        """It is looked up each time, since a trainer may start the process group after the loader was made."""
        return find_rank(self._given_rank, self._given_world_size)

    def _window(self) -> Window | None:
        if self._loaded_state:
            return self._loaded_state.saved_window()
        return self._window_for(self.world_size)

    def _window_for(self, world_size: int) -> Window | None:
        if world_size not in self._windows:
            self._schedule.require_a_step(world_size)
            self._windows[world_size] = self.dataset.budgets.window(self._order, self._schedule.shuffle, world_size)
        return self._windows[world_size]

    def _whole_epoch(self, epoch: int) -> Steps:
        rank = self._rank()
        draw = Draw(epoch, self._class_maps, self.dataset.assigned_images)
        return self._schedule.steps(draw, self._schedule.whole_epoch(rank), rank, self._window())

    def _next_images(self) -> np.ndarray:
        return self._whole_epoch(self.epoch).given_positions() % self.dataset.n


def _schedule_of(
    dataset: ShardDataset, shuffle: bool, drop_last: bool, image_weights: bool, repeat_threshold: float | None
) -> Schedule:
    return Schedule(
        instances=dataset.catalog.instances,
        class_count=len(dataset.names),
        aspects=dataset.aspects,
        shards=dataset.catalog.shards,
        is_downloaded=bool(dataset.budgets.remote_sizes),
        framing=dataset.framing,
        augment=dataset.augment,
        seed=dataset.seed,
        shuffle=shuffle,
        drop_last=drop_last,
        image_weights=image_weights,
        repeat_threshold=repeat_threshold,
    )
