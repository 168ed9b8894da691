"""Memory for large arrays that come and go."""

import math
import weakref
from collections import deque

import numpy as np


class BufferPool:
    """Reuses an array's memory once nothing refers to it any more: the kernel must clear every fresh page."""

    def __init__(self, spares: int) -> None:
        self._free: deque[np.ndarray] = deque(maxlen=spares)

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = np.empty(0, np.uint8)
        if len(memory) < size:
            memory = np.empty(size, np.uint8)
        # Through a memoryview, so that every later view and tensor keeps this array alive, rather than `memory`.
        lent = np.frombuffer(memory.data, np.uint8, size)
        weakref.finalize(lent, self._free.append, memory)
        return lent.reshape(shape)

    def keep(self, spares: int) -> None:
        if spares != self._free.maxlen:
            self._free = deque(maxlen=spares)

    def clear(self) -> None:
        self._free.clear()
