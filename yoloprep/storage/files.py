"""The one way to files, whether their path is local or a gs:// or s3:// URL."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib import import_module
from typing import Any, Protocol

import xxhash

from yoloprep.errors import UsageError
from yoloprep.storage import local, pathnames
from yoloprep.storage.entries import Entry, TooLarge
from yoloprep.storage.pathnames import absolute, is_remote
from yoloprep.support.ahead import results_ahead

Content = bytes | Exception | None  # a file's bytes, the lasting reason why it has none, or no file at all
REQUESTS_AT_ONCE = 32
HOME_VARIABLE = "YOLOPREP_CACHE_DIR"  # moves all that we write without being told where

# These are facts about a file. Any other error may pass, so it fails the build rather than become a finding.
LASTING_ERRORS = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)


class NewFile(Protocol):
    """A file that has no name until it is published, and is whole and durable from then on."""

    def append(self, data: bytes | memoryview) -> None: ...

    def publish(self, name: str, head: bytes = b"") -> None:
        """`head` replaces the first bytes."""

    def close(self) -> None: ...


def _backend(path: str) -> Any:
    return import_module("yoloprep.storage.bucket") if is_remote(path) else local  # pyarrow is slow to import


def user_cache_folder(name: str) -> str:
    import platformdirs

    home = os.environ.get(HOME_VARIABLE) or platformdirs.user_cache_dir("yoloprep", appauthor=False)
    if is_remote(home):
        raise UsageError(f"{HOME_VARIABLE} must name a local folder, not {home}.")
    return pathnames.join(absolute(home), name)


def read(path: str, limit: float = math.inf) -> bytes:
    """The file's bytes. One of over `limit` is refused unread."""
    return bytes(_backend(path).read(path, 0, None, limit))


def read_range(path: str, start: int, count: int) -> bytes:
    """Fewer bytes at the file's end."""
    return bytes(_backend(path).read(path, start, count, math.inf))


def try_read(path: str | None, limit: float) -> Content:
    try:
        return None if path is None else read(path, limit)
    except (TooLarge, *LASTING_ERRORS) as error:
        return error


def read_each(paths: Iterable[str | None], limit: float, ahead: int = REQUESTS_AT_ONCE) -> Iterator[Content]:
    """In order. A disk is told of the files ahead, so that it fetches them side by side."""
    paths = list(paths)
    coming = itertools.islice(paths, ahead, None)
    for content in overlapped(partial(try_read, limit=limit), paths, ahead):
        read_ahead(next(coming, None))
        yield content


def read_ahead(path: str | None) -> None:
    """Tell a local disk that this file is about to be read."""
    if path and not is_remote(path):
        local.read_ahead(path)


def entries(folder: str) -> dict[str, Entry]:
    """By name. Empty for a folder that does not exist."""
    return dict(_backend(folder).entries(folder))


def can_list(folder: str) -> bool:
    return is_remote(folder) or local.can_list(folder)


def size_of(path: str) -> int | None:
    """None if there is no such file."""
    size: int | None = _backend(path).size_of(path)
    return size


def remove(path: str) -> None:
    """If it exists."""
    _backend(path).remove(path)


def remove_each(paths: Iterable[str]) -> set[str]:
    """Returns those that stay: Windows keeps a file that somebody has open or mapped."""
    paths = list(paths)
    return {path for path, is_gone in zip(paths, overlapped(_try_remove, paths), strict=True) if not is_gone}


def _try_remove(path: str) -> bool:
    if is_remote(path):
        remove(path)
        return True
    return local.try_remove(path)


def new_file(folder: str) -> NewFile:
    file: NewFile = _backend(folder).NewFile(folder)
    return file


def write_atomic(path: str, data: bytes | memoryview) -> None:
    """Readers see the old file or the new one, and the new one is on the disk when this returns."""
    folder, name = pathnames.split(path)
    with closing(new_file(folder)) as file:
        file.append(data)
        file.publish(name)


def write_if_changed(path: str, data: bytes | memoryview) -> None:
    """As `write_atomic`, but a file that already holds these bytes is left alone."""
    if size_of(path) != len(data) or read(path) != bytes(data):
        write_atomic(path, data)


def write_new(path: str, data: bytes) -> None:
    """One of many new files. As with cp, nothing waits for the disk."""
    _backend(path).write_new(path, data)


def try_link(path: str, target: str) -> bool:
    """Make `path` a symbolic link. False in a bucket, and where the system has none to give."""
    return not (is_remote(path) or is_remote(target)) and local.try_link(path, target)


def sync_folder(folder: str) -> None:
    """Put a local folder's entries on the disk, so that the names in it survive a power cut."""
    if not is_remote(folder):
        local.sync_folder(folder)


def checksum(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def overlapped[Result](
    function: Callable[[Any], Result], paths: Iterable[Any], ahead: int = REQUESTS_AT_ONCE
) -> Iterator[Result]:
    """`function` of each path, in order. On a bucket, `ahead` of them run at once, since each mostly waits."""
    paths = list(paths)
    if not any(path and is_remote(path) for path in paths):
        yield from map(function, paths)
        return
    threads = ThreadPoolExecutor(ahead, "yoloprep-io")
    try:
        yield from results_ahead(threads, function, paths, ahead - 1)
    finally:
        threads.shutdown(wait=False)
