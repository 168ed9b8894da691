"""Writing large files on another thread, so that whoever makes their bytes need not wait for a disk or a bucket."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from yoloprep.storage import files

CHUNK_BYTES = 2**22  # smaller pieces are gathered, since handing one over costs as much as writing it
CHUNKS_IN_ALL = 32  # that may wait, for all workers: enough to go on decoding while a shard is flushed
MIN_CHUNKS = 4  # that may wait for one worker


class WriteBehind:
    """Runs one worker's actions in order. After one fails, the rest are skipped, and the worker soon hears of it."""

    def __init__(self, workers: int = 1) -> None:
        self._most_waiting = max(CHUNKS_IN_ALL // workers, MIN_CHUNKS)
        self._thread = ThreadPoolExecutor(1, "yoloprep-write")
        self._waiting: deque[Future[None]] = deque()
        self._failed = False

    def do(self, action: Callable[[], object]) -> None:
        self._waiting.append(self._thread.submit(self._run, action))
        while self._waiting and (len(self._waiting) > self._most_waiting or self._waiting[0].done()):
            self._waiting.popleft().result()

    def do_in_any_case(self, action: Callable[[], object]) -> None:
        self._thread.submit(action)

    def _run(self, action: Callable[[], object]) -> None:
        if self._failed:
            return
        try:
            action()
        except BaseException:
            self._failed = True
            raise

    def close(self) -> None:
        """All is written when this returns."""
        self._thread.shutdown()
        while self._waiting:
            self._waiting.popleft().result()

    def abandon(self) -> None:
        """As `close`, for a worker that has an error of its own to raise."""
        self._thread.shutdown()


class LargeFile:
    """A `files.NewFile` that is written behind. What is appended must not change afterwards."""

    def __init__(self, folder: str, behind: WriteBehind) -> None:
        self._file = files.new_file(folder)
        self._behind = behind
        self._pieces: list[bytes | memoryview] = []
        self._gathered_bytes = 0

    def append(self, data: bytes | memoryview) -> None:
        self._pieces.append(data)
        self._gathered_bytes += len(data)
        if self._gathered_bytes >= CHUNK_BYTES:
            self._hand_over()

    def publish(self, name: str, head: bytes = b"") -> None:
        self._hand_over()
        self._behind.do(partial(self._file.publish, name, head))

    def close(self) -> None:
        self._behind.do_in_any_case(self._file.close)

    def _hand_over(self) -> None:
        self._behind.do(partial(self._write, self._pieces))
        self._pieces = []
        self._gathered_bytes = 0

    def _write(self, pieces: list[bytes | memoryview]) -> None:
        for piece in pieces:
            self._file.append(piece)
