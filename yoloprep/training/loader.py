"""The fast way in: threads that render whole batches ahead of need."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import torch

from yoloprep.augment.settings import Augment
from yoloprep.cache.selection import Caches
from yoloprep.cores import cores_of_one_rank
from yoloprep.errors import UsageError, require_whole
from yoloprep.per_process import PerProcess
from yoloprep.storage.files import checksum
from yoloprep.training.batches import Batch
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.order import Leg
from yoloprep.training.prefetch import Prefetcher, batches_that_fit
from yoloprep.training.ranks import others_agree, ranks_on_this_machine
from yoloprep.training.schedule import Schedule, Steps
from yoloprep.training.state import STATE_VERSION, Cursor, check_state, identity_of
from yoloprep.training.window import Window
from yoloprep.training.yolov5 import Sampler


class Loader:
    """Gives a `Batch` a step, or what `collate` makes of it. Iterating again gives the next epoch."""

    batch_sampler = None  # trainers look for it beside `sampler`

    def __init__(
        self,
        dataset: ShardDataset,
        *,
        shuffle: bool | None = None,
        image_weights: bool = False,
        repeat_threshold: float | None = None,
        order: str | None = None,
        workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pin_memory: bool | None = None,
        collate: Callable[[Batch], Any] | None = None,
    ) -> None:
        self.dataset, self.batch_size, self._collate = dataset, dataset.framing.batch_size, collate
        if workers is not None:
            require_whole("workers", workers, 0, 1024)
        self._workers = workers
        self._may_pin = pin_memory is not False
        self.schedule = Schedule(dataset, shuffle, image_weights, repeat_threshold, order, rank, world_size)
        self._cursor, self._begun, self._mosaic_closed = Cursor(0), False, False
        self._prefetcher = PerProcess(Prefetcher)

    @property
    def rank(self) -> int:
        return self.schedule.rank

    @property
    def world_size(self) -> int:
        return self.schedule.world_size

    @property
    def num_workers(self) -> int:
        """As given, or this rank's share of the cores."""
        if self._workers is not None:
            return self._workers
        return cores_of_one_rank(ranks_on_this_machine(self.world_size))

    @num_workers.setter
    def num_workers(self, workers: int) -> None:
        require_whole("workers", workers, 0, 1024)
        self._workers = workers

    @property
    def pin_memory(self) -> bool:
        """CUDA is not asked until it is needed: a process that has asked cannot fork ranks that use it."""
        return self._may_pin and torch.cuda.is_available()

    def __len__(self) -> int:
        """The steps of a whole epoch."""
        return self.schedule.step_count()

    @property
    def sampler(self) -> Sampler:
        return Sampler(self)

    @property
    def epoch(self) -> int:
        """The epoch that the next iteration gives, or goes on with."""
        return self._cursor.epoch + (self._begun or self._cursor.finished)

    def set_epoch(self, epoch: int) -> None:
        """Naming the epoch of a state that was just loaded keeps its position."""
        require_whole("epoch", epoch, 0, 2**30)
        if epoch != self._cursor.epoch or self._begun:
            self._cursor, self._begun = Cursor(int(epoch)), False
        self._cursor.finished = False

    def close_mosaic(self) -> None:
        """No mosaic or mixup from the very next batch on."""
        self._mosaic_closed = True

    def update_image_weights(self, class_maps: Sequence[float] | None) -> None:
        """Favour the classes with a low mAP, from the next epoch on. Every rank must give the same values."""
        self.schedule.weigh(class_maps)

    def padding(self) -> dict[str, float]:
        """`padding`, the share of an epoch's frames that letterboxing pads, and `saved`, of pixels against squares."""
        return self.schedule.padding()

    def __iter__(self) -> Iterator[Any]:
        """Nothing happens until the first batch is asked for: trainers make iterators that they never use."""
        self.set_epoch(self.epoch)
        cursor, self._begun = self._cursor, True
        if not cursor.legs:
            cursor.class_maps = self.schedule.class_maps
        if not cursor.legs or cursor.legs[-1][:2] != (self.world_size, self.batch_size):
            cursor.legs.append(Leg(self.world_size, self.batch_size, 0))
        self._require_same_shards(cursor.epoch)
        steps = self.schedule.steps(cursor.epoch, cursor.legs, cursor.class_maps)

        while (done := cursor.legs[-1].steps) < len(steps.pieces):
            started_with = self._mosaic_closed, os.getpid()
            with closing(self._prefetch(cursor.epoch, steps, done)) as batches:
                for batch in batches:
                    done += 1
                    cursor.legs[-1] = cursor.legs[-1]._replace(steps=done)
                    cursor.finished = done == len(steps.pieces)
                    yield batch
                    if started_with != (self._mosaic_closed, os.getpid()):  # what is ahead is stale, or the parent's
                        break

    def _require_same_shards(self, epoch: int) -> None:
        """Each rank takes its share of a windowed epoch by shard, and two builds may fill their shards differently."""
        if self.world_size == 1 or not self.schedule.window:
            return
        topic = checksum(repr([epoch, identity_of(self.dataset, **self.schedule.settings())]).encode())
        if not others_agree(topic, self.dataset.catalog.layout):
            raise UsageError(
                "The ranks' caches hold the same images in different shards, so some images would come twice and "
                'others never. Give every rank a copy of one cache, or pass order="global".'
            )

    def _prefetch(self, epoch: int, steps: Steps, first: int) -> Generator[Any, None, None]:
        closing_epoch = self.dataset.closing_epoch
        augment = self.dataset.augment_for(
            self._mosaic_closed or (closing_epoch is not None and epoch >= closing_epoch)
        )
        device = torch.cuda.current_device() if self.pin_memory else None
        largest_batch = 3 * self.batch_size * int(steps.frames[:, 2:].prod(axis=1).max())
        most_ahead = max(batches_that_fit(largest_batch), self._workers or 0)  # threads that were asked for get work
        make = partial(self._make, augment, epoch, steps, device)
        return self._prefetcher.get().results(make, range(first, len(steps.pieces)), self.num_workers, most_ahead)

    def _make(self, augment: Augment | None, epoch: int, steps: Steps, device: int | None, step: int) -> Any:
        self.dataset.painter.pixels.expect(steps.shards_ahead(step))
        positions, partners, frame = steps.step(step)
        out = self._prefetcher.get().new_images((len(positions), 3, frame.out_height, frame.out_width), device)
        batch = self.dataset.painter.paint(augment, epoch, positions, partners, frame, out)
        return self._collate(batch) if self._collate else batch

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was given, as plain values. It is the same on every training rank."""
        cursor = self._cursor
        return {
            "version": STATE_VERSION,
            "identity": identity_of(self.dataset, **self.schedule.settings()),
            "window": self.schedule.window and [*self.schedule.window, self.dataset.catalog.layout],
            "epoch": cursor.epoch,
            "legs": [list(leg) for leg in cursor.legs],
            "finished": cursor.finished,
            "mosaic_closed": self._mosaic_closed,
            "class_maps": [cursor.class_maps, self.schedule.class_maps],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next iteration goes on from the state, with any number of workers or ranks."""
        check_state(state, identity_of(self.dataset, **self.schedule.settings()), self.dataset)
        self.schedule.keep_window(state["window"] and Window(*state["window"][:2]))
        self._cursor = Cursor(
            state["epoch"], [Leg(*leg) for leg in state["legs"]], state["finished"], state["class_maps"][0]
        )
        self._begun, self._mosaic_closed = False, state["mosaic_closed"]
        self.schedule.class_maps = state["class_maps"][1]

    def close(self) -> None:
        """End the threads now, rather than when the loader is collected."""
        self._prefetcher.get().close()


def create_dataloader(cache: Caches, split: str = "train", batch_size: int = 16, **options: Any) -> Loader:
    """A Loader over a ShardDataset. `options` are the keywords of either; docs/training.md lists them."""
    loader_options = {name: options.pop(name) for name in Loader.__init__.__kwdefaults__ or {} if name in options}
    return Loader(ShardDataset(cache, split, batch_size=batch_size, **options), **loader_options)
