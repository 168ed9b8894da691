"""Which epoch each image is in, when a stock DataLoader reads the Dataset.

A Dataset hears of no epochs. So it takes the number from its user or from a DistributedSampler, and counts each
image's reads from there on.
"""

from collections.abc import Sequence
from enum import IntEnum
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DistributedSampler

from yoloprep.errors import UsageError
from yoloprep.training.order.batching import Rank
from yoloprep.training.ranks import find_rank, in_process_group

MAX_EPOCH = 2**30
PEEKS = 3  # extra reads of an image that are still taken for whole passes


class ToldBy(IntEnum):
    NOBODY = 0
    SAMPLER = 1
    USER = 2


class Turn(NamedTuple):
    """What decides one read of an image."""

    epoch: int
    variant: int  # not 0 where this epoch's sample may have been given before


class ImageEpochs:
    def __init__(self, count: int) -> None:
        # In shared memory, so that they reach and outlive a DataLoader's worker processes.
        self._told = torch.zeros(2, dtype=torch.int32).share_memory_()  # the epoch, and a ToldBy
        self._reads = torch.zeros(count, dtype=torch.int32).share_memory_()  # since the epoch was told
        self._first_unused = torch.zeros(count, dtype=torch.int32).share_memory_()  # of each image's epochs
        self._sampler_epoch: int | None = None
        self._user_told_this_pass = False
        self._rank_when_pickled = find_rank()

    def set(self, epoch: int) -> None:
        self._begin(epoch, ToldBy.USER)
        self._user_told_this_pass = True

    def follow_sampler(self, caller: FrameType | None) -> None:
        """A DistributedSampler asks for the Dataset's length as each pass begins, and tells it nothing else."""
        if caller is None or caller.f_code is not DistributedSampler.__iter__.__code__:
            return
        epoch = caller.f_locals["self"].epoch
        if epoch != self._sampler_epoch and not self._user_told_this_pass:
            self._begin(epoch, ToldBy.SAMPLER)
        self._sampler_epoch = epoch
        self._user_told_this_pass = False

    def _begin(self, epoch: int, told_by: ToldBy) -> None:
        last_epoch, last_told_by = self._told.tolist()
        if epoch <= last_epoch or last_told_by == ToldBy.NOBODY:  # going back is meant to give the same samples
            self._first_unused.numpy()[:] = 0
        self._reads.numpy()[:] = 0
        self._told.numpy()[:] = epoch, told_by

    def turn(self, image: int) -> Turn:
        told_epoch, told_by = self._told.tolist()
        epoch = told_epoch + int(self._reads.numpy()[image])
        was_used = epoch < self._first_unused.numpy()[image]
        # Another rank may count differently, or be given the same image as padding.
        rank = 0 if told_by == ToldBy.USER else self._rank().number
        if was_used:
            return Turn(epoch, variant=hash((rank, told_epoch)))
        return Turn(epoch, variant=rank)

    def advance(self, image: int) -> None:
        first_unused = self._first_unused.numpy()
        first_unused[image] = max(first_unused[image], self.turn(image).epoch + 1)
        self._reads.numpy()[image] += 1

    def has_reached(self, epoch: int, image: int) -> bool:
        """Whether training is in this epoch or a later one. A sampler may draw one image many times in a pass."""
        told_epoch, told_by = self._told.tolist()
        reads = self._reads.numpy()
        if told_by == ToldBy.USER and told_epoch < epoch <= told_epoch + reads[image]:
            return bool(told_epoch + reads.sum() // len(reads) >= epoch)
        return bool(told_epoch + reads[image] >= epoch)

    def require_countable(self, images: Sequence[int]) -> None:
        """Refuse to guess the epoch from reads that are plainly not whole passes."""
        if self._told[1] != ToldBy.NOBODY:
            return
        reads = self._reads.numpy()[list(images)]
        uneven = np.ptp(reads) > PEEKS + reads.max() / 2
        if uneven or self._rank().world_size > 1:
            raise UsageError(
                "close_mosaic needs to know the epoch, and this DataLoader's sampler does not read every image once a "
                "pass. Call dataset.set_epoch(epoch) before each epoch, or use create_dataloader."
            )

    def _rank(self) -> Rank:
        """A spawned DataLoader worker is in no process group, though the process that pickled this was."""
        return find_rank() if in_process_group() else self._rank_when_pickled

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rank_when_pickled": self._rank()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for counters in (self._told, self._reads, self._first_unused):
            counters.share_memory_()  # a plain pickle or copy makes them private
