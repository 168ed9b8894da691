"""Local files, written so that a crash cannot leave one half done."""

import contextlib
import errno
import os
import stat
import uuid

from yoloprep.errors import naming
from yoloprep.storage.entries import TEMPORARY_SUFFIX, Entry, TooLarge

# How SMB shares, some FUSE mounts and others say that they do not sync folders.
_NOT_FOR_FOLDERS = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM)


def read(path: str, start: int, count: int | None, limit: float) -> bytes:
    """In as few system calls as can be: each one hands the GIL to another thread."""
    descriptor = _open_for_reading(path)
    try:
        found = os.fstat(descriptor)
        if stat.S_ISDIR(found.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if found.st_size > limit:
            raise TooLarge(path, found.st_size, limit)
        wanted = min(found.st_size - start, found.st_size if count is None else count)
        data = b""
        while len(data) < wanted:
            more = os.pread(descriptor, wanted - len(data), start + len(data))
            if not more:
                break
            data += more
        return data
    finally:
        os.close(descriptor)


def _open_for_reading(path: str) -> int:
    try:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would wait for a writer
    except OSError as error:
        if error.errno == errno.ELOOP:  # a link to itself leads to no file, like any other dead link
            raise FileNotFoundError(error.errno, error.strerror, path) from None
        raise


def entries(folder: str) -> dict[str, Entry]:
    if not os.path.isdir(folder):
        return {}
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


def write_new(path: str, data: bytes) -> None:
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    with naming(folder), open(path, "xb") as file:
        file.write(data)


def try_link(path: str, target: str) -> bool:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        os.symlink(os.path.realpath(target), path)
    except OSError:
        return False
    return True


def sync_folder(folder: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _NOT_FOR_FOLDERS:
            raise OSError(error.errno, error.strerror, folder) from None


class NewFile:
    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self._folder = folder
        self._path = os.path.join(folder, uuid.uuid4().hex + TEMPORARY_SUFFIX)
        self._file = open(self._path, "xb", buffering=0)  # noqa: SIM115 (closed by `close`)

    def append(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        with naming(self._folder):
            while rest:
                rest = rest[self._file.write(rest) :]

    def publish(self, name: str, head: bytes = b"") -> None:
        self._file.seek(0)
        self.append(head)
        with naming(self._folder):
            os.fsync(self._file.fileno())
        os.replace(self._path, os.path.join(self._folder, name))

    def close(self) -> None:
        remove(self._path)
        self._file.close()
