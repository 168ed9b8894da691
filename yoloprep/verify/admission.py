"""One budget of memory for all the images that a build is decoding, however many threads and helpers it has."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from yoloprep.storage.machine import usable_cores, usable_memory
from yoloprep.support.per_process import PerProcess

BYTES_PER_PIXEL = 12  # the pixels, a turned or converted copy, and a decoder's own buffers
MIN_BUDGET = 2**31
BUDGET_PER_CORE = 2**28  # so that every core can have a 20 MP photo
SHARE_OF_MEMORY = 0.25
WORTH_ADMITTING = 2**24  # every core has room for less, and waiting in line would slow its decoding


class Budget(Protocol):
    def enter(self, memory_bytes: float) -> bool:
        """Wait in line until this much is free. False if the thread is inside already."""

    def leave(self) -> None: ...


class _OwnBudget:
    def __init__(self) -> None:
        self._total = int(min(max(MIN_BUDGET, BUDGET_PER_CORE * usable_cores()), SHARE_OF_MEMORY * usable_memory()))
        self._changed = threading.Condition()
        self._queue: deque[int] = deque()
        self._shares: dict[int, int] = {}  # by thread

    def enter(self, memory_bytes: float) -> bool:
        thread = threading.get_ident()
        if thread in self._shares:
            return False
        share = int(min(memory_bytes, self._total))
        with self._changed:
            self._queue.append(thread)
            try:
                self._changed.wait_for(lambda: self._queue[0] == thread and self._free() >= share)
            finally:
                self._queue.remove(thread)
                self._changed.notify_all()
            self._shares[thread] = share
        return True

    def _free(self) -> int:
        return self._total - sum(self._shares.values())

    def leave(self) -> None:
        with self._changed:
            self._shares.pop(threading.get_ident(), None)
            self._changed.notify_all()


_budget: PerProcess[Budget] = PerProcess(_OwnBudget)


def current_budget() -> Budget:
    return _budget.get()


def use_budget(budget: Budget) -> None:
    """In the place of this process's own."""
    global _budget
    _budget = PerProcess(lambda: budget)


@contextlib.contextmanager
def admitted(memory_bytes: float) -> Iterator[None]:
    """What exceeds the whole budget runs alone.

    A thread that is already admitted passes, since its first request was for all that it would need.
    """
    budget = current_budget()
    has_entered = budget.enter(memory_bytes)
    try:
        yield
    finally:
        if has_entered:
            budget.leave()
