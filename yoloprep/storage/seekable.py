"""A local file or a bucket's, for a library that seeks in it."""

import errno
import io
import os
from typing import Any, BinaryIO

from yoloprep.storage import files, local, pathnames

REQUEST_BYTES = 2**21


def open_seekable(path: str) -> BinaryIO:
    return (
        io.BufferedReader(_Ranges(path), REQUEST_BYTES) if pathnames.is_remote(path) else local.open_for_reading(path)
    )


class _Ranges(io.RawIOBase):
    def __init__(self, path: str) -> None:
        size = files.size_of(path)
        if size is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        self._path = path
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        data = files.read_range(self._path, self._position, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
