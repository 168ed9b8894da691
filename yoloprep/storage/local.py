"""Local files, written so that a crash cannot leave one half done."""

import contextlib
import errno
import fcntl
import os
import stat
import uuid

from yoloprep.errors import naming
from yoloprep.storage.entries import TEMPORARY_SUFFIX, Entry, TooLarge

PAST_THE_CACHE = getattr(os, "O_DIRECT", 0)


def read(path: str, start: int, count: int | None, limit: float) -> bytes:
    """In as few system calls as can be: each one hands the GIL to another thread."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would wait for a writer
    except OSError as error:
        if error.errno == errno.ELOOP:  # a link to itself leads to no file, like any other dead link
            raise FileNotFoundError(error.errno, error.strerror, path) from None
        raise
    try:
        found = os.fstat(descriptor)
        if stat.S_ISDIR(found.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if found.st_size > limit:
            raise TooLarge(path, found.st_size, limit)
        wanted, data = min(found.st_size - start, found.st_size if count is None else count), b""
        while len(data) < wanted and (more := os.pread(descriptor, wanted - len(data), start + len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def entries(folder: str) -> dict[str, Entry] | None:
    if not os.path.isdir(folder):
        return None
    found = {}
    with os.scandir(folder) as children:
        for child in children:
            with contextlib.suppress(FileNotFoundError):
                if not child.is_symlink() or os.path.exists(child):
                    found[child.name] = Entry(child.is_dir(), child.stat().st_size, child.stat().st_mtime_ns)
    return found


def size_of(path: str) -> int | None:
    return os.path.getsize(path) if os.path.isfile(path) else None


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def create(path: str, data: bytes) -> None:
    if not os.path.isdir(folder := os.path.dirname(path)):
        os.makedirs(folder, exist_ok=True)
    with naming(folder), open(path, "xb") as file:
        file.write(data)


class NewFile:
    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self._folder, self._path = folder, os.path.join(folder, uuid.uuid4().hex + TEMPORARY_SUFFIX)
        self._file = open(self._path, "xb", buffering=0)  # noqa: SIM115 (closed by `close`)

    def append(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        with naming(self._folder):
            while rest:
                rest = rest[self._file.write(rest) :]

    def append_pages(self, data: memoryview) -> None:
        """Past the page cache. Filling that can cost a third as much as decoding, and pushes out the source."""
        with contextlib.suppress(OSError):  # not every file system can
            fcntl.fcntl(self._file, fcntl.F_SETFL, PAST_THE_CACHE)
        self.append(data)
        fcntl.fcntl(self._file, fcntl.F_SETFL, 0)

    def publish(self, name: str, head: bytes = b"") -> None:
        self._file.seek(0)
        self.append(head)
        with naming(self._folder):
            os.fsync(self._file.fileno())
        os.replace(self._path, os.path.join(self._folder, name))

    def close(self) -> None:
        remove(self._path)
        self._file.close()
