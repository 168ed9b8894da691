"""Standard output and error, when their reader may leave early, as `head` does."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from yoloprep.storage.system import system


class _OutlivesItsReader:
    """Drops what nobody reads any more, so that the command still ends with its own exit code."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._tolerantly():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._tolerantly():
            self._stream.flush()

    @contextlib.contextmanager
    def _tolerantly(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not system.is_broken_pipe(error):
                raise
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def tolerant_streams() -> Iterator[None]:
    output = _OutlivesItsReader(sys.stdout)
    errors = _OutlivesItsReader(sys.stderr)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        yield
