"""One budget of memory for all the images that a process is decoding, however many threads it has."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from yoloprep.storage.machine import usable_cores, usable_memory
from yoloprep.support.per_process import PerProcess

BYTES_PER_PIXEL = 12  # the pixels, a turned or converted copy, and a decoder's own buffers
MIN_BUDGET = 2**31
BUDGET_PER_CORE = 2**28  # so that every core can have a 20 MP photo
SHARE_OF_MEMORY = 0.25
WORTH_ADMITTING = 2**20  # for less, waiting in line would cost a tenth of the decoding


class _Budget:
    def __init__(self) -> None:
        self.total = int(min(max(MIN_BUDGET, BUDGET_PER_CORE * usable_cores()), SHARE_OF_MEMORY * usable_memory()))
        self.free = self.total
        self.changed = threading.Condition()
        self.queue: deque[object] = deque()
        self.admitted_threads: set[int] = set()


_BUDGET = PerProcess(_Budget)


@contextlib.contextmanager
def admitted(memory_bytes: float) -> Iterator[None]:
    """Wait in line until this much is free. What exceeds the whole budget runs alone.

    A thread that is already admitted passes, since its first request was for all that it would need.
    """
    budget = _BUDGET.get()
    thread = threading.get_ident()
    if thread in budget.admitted_threads:
        yield
        return
    share = int(min(memory_bytes, budget.total))
    with budget.changed:
        budget.queue.append(thread)
        try:
            budget.changed.wait_for(lambda: budget.queue[0] == thread and budget.free >= share)
        finally:
            budget.queue.remove(thread)
            budget.changed.notify_all()
        budget.free -= share
        budget.admitted_threads.add(thread)
    try:
        yield
    finally:
        with budget.changed:
            budget.free += share
            budget.admitted_threads.remove(thread)
            budget.changed.notify_all()
