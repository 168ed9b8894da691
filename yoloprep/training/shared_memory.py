"""Memory for the images that a stock DataLoader's workers send to the training process.

torch would copy each batch into new shared memory, and clearing that takes longer than rendering. Here a worker
renders straight into a shared buffer, and uses it again once neither process refers to it.
"""

import math
import os
import weakref
from collections import deque
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from yoloprep.support.per_process import PerProcess
from yoloprep.training.batches import AnyBatch, Batch, TaskBatch

MOST_BUFFERS = 6  # of one worker: those that it has prefetched, and those that the training loop still holds
HEADER_BYTES = 64  # the first is 1 while the training process has the buffer


@dataclass
class _Buffer:
    memory: torch.Tensor
    in_the_worker: weakref.ref[np.ndarray]

    @property
    def is_free(self) -> bool:
        """In this order: a worker refers to the images until it has sent them."""
        return self.in_the_worker() is None and not self.memory.numpy()[0]


_BUFFERS: PerProcess[deque[_Buffer]] = PerProcess(lambda: deque(maxlen=MOST_BUFFERS))
_forks = 0  # of this process and its ancestors


def new_images(shape: tuple[int, ...]) -> torch.Tensor:
    """Memory for a batch."""
    if get_worker_info() is None:
        return torch.empty(shape, dtype=torch.uint8)
    buffers = _BUFFERS.get()
    size = HEADER_BYTES + math.prod(shape)
    free = [at for at, buffer in enumerate(buffers) if buffer.is_free]
    memory = None
    if free:
        memory = buffers[free[-1]].memory
        del buffers[free[-1]]
    if memory is None or len(memory) < size:
        memory = torch.zeros(size, dtype=torch.uint8).share_memory_()
    pixels = _pixels_in(memory, shape)
    buffers.append(_Buffer(memory, weakref.ref(pixels)))
    return torch.from_numpy(pixels.reshape(shape))


def _pixels_in(memory: torch.Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """Through a memoryview, so that every later view and tensor keeps this very array alive."""
    return np.frombuffer(memory.numpy().data, np.uint8, math.prod(shape), HEADER_BYTES)


def _sent(batch: AnyBatch) -> Any:
    """How multiprocessing pickles a batch. Images that are not a whole buffer of ours are left to torch."""
    fields = batch._asdict() if isinstance(batch, Batch) else dict(vars(batch))
    images = fields["images"]
    is_plain = type(images) is torch.Tensor and images.is_cpu and images.dtype == torch.uint8 and images.is_contiguous()
    for buffer in list(_BUFFERS.get()) if is_plain else []:
        flag = buffer.memory.numpy()[:1]
        if images.data_ptr() == buffer.memory.data_ptr() + HEADER_BYTES and not flag[0]:
            flag[0] = 1
            return _received, (type(batch), fields | {"images": images.shape}, buffer.memory)
    return _rebuilt, (type(batch), fields)


def _rebuilt(kind: type[AnyBatch], fields: dict[str, Any]) -> AnyBatch:
    return kind(**fields)


def _received(kind: type[AnyBatch], fields: dict[str, Any], memory: torch.Tensor) -> AnyBatch:
    shape = tuple(fields["images"])
    pixels = _pixels_in(memory, shape)
    weakref.finalize(pixels, _give_back, memory, _forks).atexit = False
    return _rebuilt(kind, fields | {"images": torch.from_numpy(pixels.reshape(shape))})


def _give_back(memory: torch.Tensor, forks_then: int) -> None:
    """After a fork two processes have the images, and neither can speak for the other."""
    if forks_then == _forks:
        memory.numpy()[0] = 0


def _count_a_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_a_fork)
ForkingPickler.register(Batch, _sent)
ForkingPickler.register(TaskBatch, _sent)
