"""Long-lived threads that work a few steps ahead of their consumer."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from yoloprep.ahead import results_ahead


class Prefetcher:
    """The threads start on first use, and end when this is closed or collected."""

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "yoloprep-loader") if workers else None
        self.depth = 2 * workers

    def results(self, work: Callable[[int], Any], steps: range) -> Generator[Any, None, None]:
        if self._threads is None:
            return (work(step) for step in steps)
        return results_ahead(self._threads, work, steps, self.depth)

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)
