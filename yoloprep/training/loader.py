"""The fast way in: threads that render whole batches ahead of need."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import torch

from yoloprep.augment.settings import Augment
from yoloprep.buffers import BufferPool
from yoloprep.cache.selection import Caches
from yoloprep.cores import usable_cores
from yoloprep.errors import require_whole
from yoloprep.training.batches import Batch
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.order import Leg
from yoloprep.training.prefetch import Prefetcher
from yoloprep.training.ranks import rank_and_world_size, ranks_on_this_machine
from yoloprep.training.schedule import Schedule, Steps
from yoloprep.training.state import STATE_VERSION, Cursor, check_state, identity_of
from yoloprep.training.window import Window
from yoloprep.training.yolov5 import Sampler


class Loader:
    """Gives a `Batch` a step, or what `collate` makes of it. Iterating again gives the next epoch."""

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
        self.rank, self.world_size = rank_and_world_size(rank, world_size)
        fair_share = max(usable_cores() // ranks_on_this_machine(self.world_size), 1)
        self.num_workers = fair_share if workers is None else workers
        require_whole("workers", self.num_workers, 0, 1024)
        self.pin_memory = pin_memory is not False and torch.cuda.is_available()
        self.schedule = Schedule(dataset, shuffle, image_weights, repeat_threshold, order, self.rank, self.world_size)
        self._cursor, self._begun, self._mosaic_closed = Cursor(0), False, False
        self._prefetcher = Prefetcher(self.num_workers)
        self._buffers = BufferPool(self._prefetcher.depth + 2)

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
        self.set_epoch(self.epoch)
        cursor, self._begun = self._cursor, True
        if not cursor.legs:
            cursor.class_maps = self.schedule.class_maps
        if not cursor.legs or cursor.legs[-1][:2] != (self.world_size, self.batch_size):
            cursor.legs.append(Leg(self.world_size, self.batch_size, 0))
        return self._batches(cursor, self.schedule.steps(cursor.epoch, cursor.legs, cursor.class_maps))

    def _batches(self, cursor: Cursor, steps: Steps) -> Iterator[Any]:
        device = torch.cuda.current_device() if self.pin_memory else None
        while (done := cursor.legs[-1].steps) < len(steps.pieces):
            closed, augment = self._mosaic_closed, self.dataset.augment_in(cursor.epoch)
            make = partial(
                self._make, augment.without_mosaic() if augment and closed else augment, cursor.epoch, steps, device
            )
            with closing(self._prefetcher.results(make, range(done, len(steps.pieces)))) as batches:
                for batch in batches:
                    if closed != self._mosaic_closed:  # what was prefetched is out of date
                        break
                    done += 1
                    cursor.legs[-1], cursor.finished = cursor.legs[-1]._replace(steps=done), done == len(steps.pieces)
                    yield batch

    def _make(self, augment: Augment | None, epoch: int, steps: Steps, device: int | None, step: int) -> Any:
        self.dataset.painter.pixels.expect(steps.shards_ahead(step))
        positions, partners, frame = steps.step(step)
        shape = len(positions), 3, frame.out_height, frame.out_width
        out = torch.from_numpy(self._buffers.take(shape)) if device is None else _pinned_tensor(shape, device)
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
        self.schedule.window = state["window"] and Window(*state["window"][:2])
        self._cursor = Cursor(
            state["epoch"], [Leg(*leg) for leg in state["legs"]], state["finished"], state["class_maps"][0]
        )
        self._begun, self._mosaic_closed = False, state["mosaic_closed"]
        self.schedule.class_maps = state["class_maps"][1]

    def close(self) -> None:
        """End the threads now, rather than when the loader is collected."""
        self._prefetcher.close()


def _pinned_tensor(shape: tuple[int, ...], device: int) -> torch.Tensor:
    """From torch's own pool, which knows when an asynchronous copy has finished with the memory."""
    with torch.cuda.device(device):  # a new thread would otherwise open a context on GPU 0
        return torch.empty(shape, dtype=torch.uint8, pin_memory=True)


def create_dataloader(cache: Caches, split: str = "train", batch_size: int = 16, **options: Any) -> Loader:
    """A Loader over a ShardDataset. `options` are the keywords of either; docs/training.md lists them."""
    loader_options = {name: options.pop(name) for name in Loader.__init__.__kwdefaults__ or {} if name in options}
    return Loader(ShardDataset(cache, split, batch_size=batch_size, **options), **loader_options)
