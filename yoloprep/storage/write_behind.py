"""Writing large files on another thread, so that whoever makes their bytes need not wait for a disk or a bucket."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from yoloprep.buffers import BufferPool
from yoloprep.storage import files

CHUNK_BYTES, PAGE_BYTES = 2**22, 2**16  # no system has larger pages
CHUNKS_IN_ALL, MIN_CHUNKS = 32, 4  # that may wait: enough to go on decoding while a shard is flushed


class WriteBehind:
    """Runs one worker's actions in order. After one fails, the rest are skipped, and the worker soon hears of it."""

    def __init__(self, workers: int = 1) -> None:
        self._depth = max(CHUNKS_IN_ALL // workers, MIN_CHUNKS)
        self._thread, self._waiting = ThreadPoolExecutor(1, "yoloprep-write"), deque[Future[None]]()
        self._memory, self._failed = BufferPool(self._depth + 2), False

    def do(self, action: Callable[[], object]) -> None:
        self._waiting.append(self._thread.submit(self._run, action))
        while self._waiting and (len(self._waiting) > self._depth or self._waiting[0].done()):
            self._waiting.popleft().result()

    def do_in_any_case(self, action: Callable[[], object]) -> None:
        self._thread.submit(action)

    def new_chunk(self) -> np.ndarray:
        memory = self._memory.take((CHUNK_BYTES + PAGE_BYTES,))
        return memory[-memory.ctypes.data % PAGE_BYTES :][:CHUNK_BYTES]

    def _run(self, action: Callable[[], object]) -> None:
        if not self._failed:
            self._failed = True
            action()
            self._failed = False

    def close(self) -> None:
        """All is written when this returns."""
        self._thread.shutdown()
        while self._waiting:
            self._waiting.popleft().result()

    @contextlib.contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        """What was finished before the failure is still written, for the next attempt to reuse."""
        try:
            yield
        except BaseException:
            self._thread.shutdown()
            raise


class LargeFile:
    """A `files.NewFile` that is written behind, in whole pages."""

    def __init__(self, folder: str, behind: WriteBehind) -> None:
        self._file, self._behind = files.new_file(folder), behind
        self._chunk, self._filled = behind.new_chunk(), 0

    def append(self, data: bytes | memoryview) -> None:
        rest = np.frombuffer(data, np.uint8)
        while len(rest) >= (room := CHUNK_BYTES - self._filled):
            self._chunk[self._filled :], rest = rest[:room], rest[room:]
            self._behind.do(partial(self._file.append_pages, self._chunk.data))
            self._chunk, self._filled = self._behind.new_chunk(), 0
        self._chunk[self._filled : self._filled + len(rest)] = rest
        self._filled += len(rest)

    def publish(self, name: str, head: bytes = b"") -> None:
        self._behind.do(partial(self._file.append, self._chunk[: self._filled].data))
        self._behind.do(partial(self._file.publish, name, head))

    def close(self) -> None:
        self._behind.do_in_any_case(self._file.close)
