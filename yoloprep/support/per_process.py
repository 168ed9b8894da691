"""State that must not cross into another process."""

import os
from collections.abc import Callable
from typing import Any


class PerProcess[Value]:
    """A value that is made anew after a fork or a pickle.

    A forked child has none of its parent's threads, so it would wait for ever on their locks and futures.
    """

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._by_process: dict[int, Value] = {}

    def get(self) -> Value:
        process = os.getpid()
        if process not in self._by_process:
            self._by_process.setdefault(process, self._make())  # if two threads race, the first one's value stands
        return self._by_process[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)
