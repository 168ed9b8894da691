"""Local files, written so that a crash cannot leave one half done."""

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable
from functools import wraps
from typing import Any, BinaryIO, Concatenate, cast

from yoloprep.errors import naming
from yoloprep.storage import pathnames
from yoloprep.storage.entries import TEMPORARY_SUFFIX, Entry, Listing, TooLarge
from yoloprep.storage.file_names import FileNames
from yoloprep.storage.system import system

native = system.native
READ_AHEAD_BYTES = 2**20


def _naming_its_path[**Others, Result](
    function: Callable[Concatenate[str, Others], Result],
) -> Callable[Concatenate[str, Others], Result]:
    """Its errors have our path, rather than none or the native one."""

    @wraps(function)
    def call(path: str, /, *arguments: Others.args, **keywords: Others.kwargs) -> Result:
        try:
            return function(path, *arguments, **keywords)
        except OSError as error:
            error.filename = path
            raise

    return call


@_naming_its_path
def read(path: str, start: int, count: int | None, limit: float) -> bytes:
    """In as few system calls as can be: each one hands the GIL to another thread."""
    descriptor = system.open_for_reading(native(path))
    try:
        found = os.fstat(descriptor)
        if stat.S_ISDIR(found.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if found.st_size > limit:
            raise TooLarge(path, found.st_size, limit)
        wanted = min(found.st_size - start, found.st_size if count is None else count)
        data = b""
        while len(data) < wanted:
            more = system.read_at(descriptor, wanted - len(data), start + len(data))
            if not more:
                break
            data += more
        return data
    finally:
        os.close(descriptor)


def read_ahead(path: str) -> None:
    """Only a hint. Whoever reads the file will hear of what is wrong with it."""
    with contextlib.suppress(OSError, ValueError):
        system.read_ahead(native(path), READ_AHEAD_BYTES)


@_naming_its_path
def open_for_reading(path: str) -> BinaryIO:
    return open(path, "rb", opener=lambda name, _flags: system.open_for_reading(native(name)))


@_naming_its_path
def open_file(path: str, mode: str, buffering: int = -1, permissions: int = 0o666) -> BinaryIO:
    file = open(native(path), mode, buffering, opener=lambda name, flags: os.open(name, flags, permissions))  # noqa: SIM115
    return cast(BinaryIO, file)


@_naming_its_path
def mapped(path: str) -> Any:
    """As an Arrow buffer. Arrow's mapping, unlike NumPy's, holds no file descriptor."""
    import pyarrow as pa  # it is slow to import

    with pa.memory_map(os.fsencode(native(path))) as file:
        return file.read_buffer()


@_naming_its_path
def entries(folder: str) -> dict[str, Entry]:
    if not is_folder(folder):
        return {}
    found = {}
    with os.scandir(native(folder)) as children:
        for child in children:
            with contextlib.suppress(FileNotFoundError):
                if not child.is_symlink() or os.path.exists(child):
                    found[child.name] = Entry(child.is_dir(), child.stat().st_size, child.stat().st_mtime_ns)
    return found


@_naming_its_path
def listing(folder: str) -> Listing | None:
    """A folder that cannot be listed is an error: it may hold samples, which must not vanish in silence."""
    if not is_folder(folder):
        return None
    files: list[str] = []
    folders: list[str] = []
    linked_folders: list[str] = []
    dead_links: list[str] = []
    with os.scandir(native(folder)) as children:
        for child in children:
            if not system.is_link(child):
                (folders if child.is_dir() else files).append(child.name)
                continue
            try:
                (linked_folders if stat.S_ISDIR(os.stat(child).st_mode) else files).append(child.name)
            except OSError as error:  # a link to itself hides nothing
                (files if system.is_circular(error) else dead_links).append(child.name)
    return Listing(
        FileNames(files + dead_links),
        frozenset(folders + linked_folders),
        frozenset(linked_folders),
        frozenset(dead_links),
    )


def is_folder(path: str) -> bool:
    return os.path.isdir(native(path))


def exists(path: str) -> bool:
    return os.path.exists(native(path))


def is_taken(path: str) -> bool:
    """By a file, a folder or a link, even a dead one."""
    return os.path.lexists(native(path))


def can_list(folder: str) -> bool:
    try:
        os.scandir(native(folder)).close()
    except OSError:
        return False
    return True


def dead_links_target(path: str) -> str | None:
    """None for anything but a link that leads nowhere."""
    with contextlib.suppress(OSError, ValueError):
        return None if exists(path) else os.readlink(native(path))
    return None


def size_of(path: str) -> int | None:
    return os.path.getsize(native(path)) if os.path.isfile(native(path)) else None


@_naming_its_path
def free_bytes(folder: str) -> int:
    return shutil.disk_usage(native(folder)).free


@_naming_its_path
def touch(path: str) -> None:
    os.utime(native(path))


@_naming_its_path
def make_folder(folder: str) -> None:
    if not is_folder(folder):
        os.makedirs(native(folder), exist_ok=True)


@_naming_its_path
def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        system.remove(native(path))


@_naming_its_path
def try_remove(path: str) -> bool:
    try:
        return system.try_remove(native(path))
    except FileNotFoundError:
        return True


def remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(native(folder))


@_naming_its_path
def remove_tree(folder: str) -> None:
    shutil.rmtree(native(folder))


@_naming_its_path
def replace(path: str, by: str) -> None:
    system.replace(native(by), native(path))


def write_new(path: str, data: bytes) -> None:
    """In as few system calls as can be, like `read`."""
    folder = pathnames.dirname(path)
    try:
        file = open_file(path, "xb", buffering=0)
    except FileNotFoundError:
        make_folder(folder)
        file = open_file(path, "xb", buffering=0)
    with naming(folder), file:
        _write_all(file, data)


def _write_all(unbuffered: BinaryIO, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[unbuffered.write(rest) :]


def try_link(path: str, target: str) -> bool:
    make_folder(pathnames.dirname(path))
    try:
        os.symlink(native(pathnames.real_path(target)), native(path))
    except OSError:
        return False
    return is_taken(path)  # Wine reports success, and makes none


def sync_file(file: BinaryIO) -> None:
    file.flush()
    system.sync_file(file.fileno())


@_naming_its_path
def sync_folder(folder: str) -> None:
    system.sync_folder(native(folder))


class NewFile:
    def __init__(self, folder: str) -> None:
        make_folder(folder)
        self._folder = folder
        self._path = pathnames.join(folder, uuid.uuid4().hex + TEMPORARY_SUFFIX)
        self._file = open_file(self._path, "xb", buffering=0)

    def append(self, data: bytes | memoryview) -> None:
        with naming(self._folder):
            _write_all(self._file, data)

    def publish(self, name: str, head: bytes = b"") -> None:
        self._file.seek(0)
        self.append(head)
        with naming(self._folder), self._file:  # Windows renames no open file
            sync_file(self._file)
        replace(pathnames.join(self._folder, name), by=self._path)

    def close(self) -> None:
        self._file.close()
        try_remove(self._path)
