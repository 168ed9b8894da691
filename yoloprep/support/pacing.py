"""Threads, for as long as they pay."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

BRIEF_SECONDS = 0.001  # an item. Work that takes longer is never tried without threads.
TRIAL_EVERY = 16  # batches


class PacedThreads:
    """Runs each batch of work on threads or without, whichever was faster lately.

    Writing a small local file is a few system calls, and threads lose more in passing the GIL around than they gain.
    On a network drive, or with larger files, they gain. Only a trial tells.
    """

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._seconds_an_item = {"threads": BRIEF_SECONDS, "alone": 0.0}
        self._batches = 0

    def map[Result](self, function: Callable[..., Result], *iterables: Iterable[Any]) -> list[Result]:
        way = self._next_way()
        started = time.perf_counter()
        results = list((self._threads.map if way == "threads" else map)(function, *iterables))
        self._seconds_an_item[way] = (time.perf_counter() - started) / max(len(results), 1)
        return results

    def _next_way(self) -> str:
        self._batches += 1
        if self._seconds_an_item["threads"] >= BRIEF_SECONDS and self._seconds_an_item["alone"] == 0:
            return "threads"
        faster, slower = sorted(self._seconds_an_item, key=self._seconds_an_item.__getitem__)
        return slower if self._batches % TRIAL_EVERY == 0 else faster
