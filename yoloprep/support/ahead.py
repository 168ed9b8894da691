"""Keeping threads a few items ahead of their consumer."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def results_ahead[Result](
    threads: ThreadPoolExecutor, work: Callable[[Any], Result], items: Iterable[Any], ahead: int
) -> Generator[Result]:
    """`work(item)` for each item, in order. Its errors are raised here. Leaving early drops the work ahead."""
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
