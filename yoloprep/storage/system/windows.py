"""Windows. `posix` explains each name."""

import contextlib
import ctypes
import errno
import filecmp
import msvcrt
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pywintypes
import win32api
import win32file
import win32process
import winerror

assert sys.platform == "win32"

HAS_DRIVES = True
DELETES_OPEN_FILES = False
PATIENCE_SECONDS = 5.0  # with a file that another program holds. Virus scanners hold each new file for a moment.
_VERBATIM = "\\\\?\\"  # lifts the limit of 260 characters, and makes aux.jpg a file rather than a device
_SHARED_WITH_ALL = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE | win32file.FILE_SHARE_DELETE
_ATTRIBUTES_ONLY = 0x80
_WITH_CHANGE_TIMES = ("NTFS", "ReFS")
_IN_USE = (winerror.ERROR_SHARING_VIOLATION, winerror.ERROR_LOCK_VIOLATION, winerror.ERROR_USER_MAPPED_FILE)
_IN_USE_OR_DENIED = (*_IN_USE, winerror.ERROR_ACCESS_DENIED)  # the answer to replacing or deleting a mapped file
_NOT_SYNCED = (winerror.ERROR_ACCESS_DENIED, winerror.ERROR_INVALID_FUNCTION, winerror.ERROR_NOT_SUPPORTED)


def absolute(path: str) -> str:
    path = _plain(os.path.expanduser(path))
    return resolve("", path if _starts_at_a_drive(path) else os.path.abspath(path))


def resolve(base: str, path: str) -> str:
    joined = os.path.join(base and f"{base}/", _plain(path) + "/" if path else "")
    return _plain(os.path.normpath(joined)).rstrip("/") or "/"


def real_path(path: str) -> str:
    try:
        return absolute(os.path.realpath(native(path)))
    except OSError:  # some drivers cannot say
        return path


def native(path: str) -> str:
    path = os.path.normpath(f"{path if _starts_at_a_drive(path) else absolute(path)}/")
    return f"{_VERBATIM}UNC{path[1:]}" if path.startswith("\\\\") else _VERBATIM + path


def _starts_at_a_drive(path: str) -> bool:
    return bool(re.match(r"[A-Za-z]:(/|$)|//", path))


def _plain(path: str) -> str:
    path = path.replace("\\", "/")
    if path.startswith("//?/UNC/"):
        return "//" + path.removeprefix("//?/UNC/")
    path = path.removeprefix("//?/")
    return path[0].upper() + path[1:] if path[1:2] == ":" else path


def quoted(argument: str) -> str | None:
    """For cmd and PowerShell alike, each of which acts on a few characters even within double quotes."""
    if re.search('["$%!`\u201c-\u201e]', argument):
        return None
    return argument if re.fullmatch(r"[\w./:-]+", argument) else f'"{argument}"'


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except pywintypes.error as error:
        is_no_file = error.winerror in (winerror.ERROR_INVALID_NAME, winerror.ERROR_CANT_RESOLVE_FILENAME)
        raise ctypes.WinError(winerror.ERROR_FILE_NOT_FOUND if is_no_file else error.winerror) from None


def _open(path: str, access: int) -> Any:
    """Python's own `open` cannot tell a file that is in use from one that is forbidden, and opens no folder."""
    with _as_os_errors():
        flags = win32file.FILE_FLAG_BACKUP_SEMANTICS
        return win32file.CreateFile(path, access, _SHARED_WITH_ALL, None, win32file.OPEN_EXISTING, flags, None)


def _patiently[Result](action: Callable[[], Result], passing: tuple[int, ...]) -> Result:
    """What it raises in the end is no PermissionError, which would be held against the file."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return action()
        except OSError as error:
            if error.winerror not in passing:
                raise
            if time.monotonic() > deadline:
                cause = "another program has it open" + ("" if error.winerror in _IN_USE else ", or it is read-only")
                raise OSError(errno.EBUSY, cause) from None
        time.sleep(0.02)


def open_for_reading(path: str) -> int:
    handle = _patiently(lambda: _open(path, win32file.GENERIC_READ), _IN_USE)
    return msvcrt.open_osfhandle(handle.Detach(), os.O_RDONLY | os.O_BINARY | os.O_NOINHERIT)


def read_ahead(path: str, count: int) -> None:
    """Windows takes no such hint."""


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, count)


def file_state(path: str) -> tuple[int, int | None, int, int]:
    """Python's ctime is the time of creation here. NTFS keeps the time of the last change too, and FAT does not."""
    with contextlib.closing(_open(path, _ATTRIBUTES_ONLY)) as handle, _as_os_errors():
        times = win32file.GetFileInformationByHandleEx(handle, win32file.FileBasicInfo)
        *_, size_high, size_low, _, index_high, index_low = win32file.GetFileInformationByHandle(handle)
        keeps_change_times = _file_system_of(handle) in _WITH_CHANGE_TIMES
    changed_ns = int(times["ChangeTime"].timestamp() * 1e9)
    is_known = keeps_change_times and changed_ns > 0
    mtime_ns = int(times["LastWriteTime"].timestamp() * 1e9)
    return size_high << 32 | size_low, changed_ns if is_known else None, mtime_ns, index_high << 32 | index_low


def _file_system_of(handle: Any) -> str:
    """Empty if the volume does not say."""
    name = ctypes.create_unicode_buffer(64)
    describe = ctypes.windll.kernel32.GetVolumeInformationByHandleW
    describe(ctypes.c_void_p(int(handle)), None, 0, None, None, None, name, len(name))
    return name.value


def is_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() or entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT


def is_circular(error: OSError) -> bool:
    return error.winerror == winerror.ERROR_CANT_RESOLVE_FILENAME


def is_broken_pipe(error: OSError) -> bool:
    return error.errno in (errno.EPIPE, errno.EINVAL)


def replace(old: str, new: str) -> None:
    try:
        os.replace(old, new)
    except PermissionError:
        # A shard that a loader has mapped cannot be replaced. But its name is its checksum, so it need not be.
        filecmp.clear_cache()
        if os.path.isfile(new) and filecmp.cmp(old, new, shallow=False):
            remove(old)
        else:
            _patiently(lambda: os.replace(old, new), _IN_USE_OR_DENIED)


def remove(path: str) -> None:
    _patiently(lambda: os.unlink(path), _IN_USE_OR_DENIED)


def try_remove(path: str) -> bool:
    try:
        os.unlink(path)
    except PermissionError:
        return False
    return True


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(folder: str) -> None:
    try:
        with contextlib.closing(_open(folder, win32file.GENERIC_WRITE)) as handle, _as_os_errors():
            win32file.FlushFileBuffers(handle)
    except OSError as error:
        if error.winerror not in (*_NOT_SYNCED, *_IN_USE, winerror.ERROR_INVALID_PARAMETER):
            raise


@cache
def locker() -> Any:
    """portalocker's default for Windows gives up waiting after ten seconds."""
    from portalocker.portalocker import Win32Locker

    return Win32Locker()


def installed_memory() -> int:
    return int(win32api.GlobalMemoryStatusEx()["TotalPhys"])


def bound_cores() -> int | None:
    own, of_the_machine = win32process.GetProcessAffinityMask(win32api.GetCurrentProcess())
    return None if own == of_the_machine else int(own).bit_count()  # a mask covers at most 64 cores
