"""Linux and macOS."""

import errno
import fcntl
import os
import shlex
import sys
from typing import Any

assert sys.platform != "win32"

HAS_DRIVES = False
DELETES_OPEN_FILES = True
# How SMB shares, some FUSE mounts and others say that they do not sync in this way.
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM)


def absolute(path: str) -> str:
    """From a path as a user or the system writes it, to ours: see `pathnames`."""
    return os.path.abspath(os.path.expanduser(path))


def resolve(base: str, path: str) -> str:
    return os.path.normpath(os.path.join(base, path))


def real_path(path: str) -> str:
    return os.path.realpath(path)


def native(path: str) -> str:
    """From our path, to the one that system calls take."""
    return path


def quoted(argument: str) -> str | None:
    """For a command that the user may paste into a shell. None if no quotes would keep it text."""
    return shlex.quote(argument)


def open_for_reading(path: str) -> int:
    """This and the functions below take native paths."""
    try:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would wait for a writer
    except OSError as error:
        if is_circular(error):  # a link to itself leads to no file, like any other dead link
            raise FileNotFoundError(error.errno, error.strerror, path) from None
        raise


def read_ahead(path: str, count: int) -> None:
    """Have the system fetch the file's first bytes while we do other things."""
    if hasattr(os, "posix_fadvise"):
        descriptor = open_for_reading(path)
        try:
            os.posix_fadvise(descriptor, 0, count, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    return os.pread(descriptor, count, offset)


def file_state(path: str) -> tuple[int, int | None, int, int]:
    """The size, the time of any last change (None if unknown), the mtime and the inode. Times are in nanoseconds."""
    found = os.stat(path)
    return found.st_size, found.st_ctime_ns, found.st_mtime_ns, found.st_ino


def is_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink()


def is_circular(error: OSError) -> bool:
    return error.errno == errno.ELOOP


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)


def replace(old: str, new: str) -> None:
    os.replace(old, new)


def remove(path: str) -> None:
    os.unlink(path)


def try_remove(path: str) -> bool:
    """False if the system keeps the file because somebody has it open or mapped."""
    os.unlink(path)
    return True


def sync_file(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the bytes in the drive's own cache
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (*_UNSUPPORTED, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def sync_folder(folder: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def locker() -> Any:
    """What has portalocker's `lock` and `unlock`."""
    import portalocker  # it is slow to import, and `info` takes no lock

    return portalocker


def installed_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def bound_cores() -> int | None:
    """How many cores this process may run on, if the system says."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
