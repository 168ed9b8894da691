"""Long-lived threads that work a few steps ahead of their consumer."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from yoloprep.support.ahead import results_ahead
from yoloprep.support.buffers import BufferPool

MAX_BYTES_AHEAD = 2**30
MIN_BATCHES_AHEAD = 2
BATCHES_PER_THREAD = 2


def batches_that_fit(batch_bytes: int) -> int:
    """How many batches may be ahead of the consumer. torch rounds each pinned block up to a power of two."""
    return max(MAX_BYTES_AHEAD >> (batch_bytes - 1).bit_length(), MIN_BATCHES_AHEAD)


class Prefetcher:
    """The threads start on first use, and end when this is closed or collected."""

    def __init__(self) -> None:
        self._workers = 0
        self._threads: ThreadPoolExecutor | None = None
        self._buffers = BufferPool(0)

    def results(self, work: Callable[[int], Any], steps: range, workers: int, most_ahead: int) -> Generator[Any]:
        """`work(step)` for each step, in order. With no workers, the consumer's thread does it."""
        ahead = min(BATCHES_PER_THREAD * workers, most_ahead)
        self._buffers.keep(ahead + 2)  # the consumer holds one batch while it asks for the next
        if not workers:
            return (work(step) for step in steps)
        if self._threads is None or workers != self._workers:
            self._threads = ThreadPoolExecutor(workers, "yoloprep-loader")
            self._workers = workers
        return results_ahead(self._threads, work, steps, ahead)

    def new_images(self, shape: tuple[int, ...], pinned: bool) -> torch.Tensor:
        """Memory for a batch."""
        if pinned:  # torch's own pool knows when an asynchronous copy has finished with the memory
            return torch.empty(shape, dtype=torch.uint8, pin_memory=True)
        return torch.from_numpy(self._buffers.take(shape))

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)
            self._threads = None
        self._buffers.clear()
