"""Errors for a job that cannot go on. Bad samples are findings instead."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator

TEMPORARY_PREFIX = "yoloprep-"  # of what we put in the system's temporary folder


class YoloprepError(Exception):
    """The message names the cause and the remedy, and is fit to show without a traceback."""

    exit_code = 1


class UsageError(YoloprepError, ValueError):
    """An argument is wrong."""

    exit_code = 2


class DataError(YoloprepError):
    """The source dataset is at fault."""


class CacheError(YoloprepError):
    """The cache is at fault."""


class DiskFull(YoloprepError):
    """There is no room for a cache, an output or a temporary file."""


class StorageError(YoloprepError):
    """A bucket cannot be reached. That says nothing about the files in it."""


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns the operating system's errors into ours."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise _no_room(error) from error
        reason = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise YoloprepError(f"{reason}. Check the path and its permissions, then run this again.") from error


def _no_room(error: OSError) -> YoloprepError:
    place = os.fsdecode(error.filename or "")
    what = f"{place} cannot be written" if place else "The output cannot be written"
    elsewhere = ", or set TMPDIR to a folder on another disk" if place.startswith(_own_temporary_places()) else ""
    return DiskFull(
        f"{what}: its disk is full ({error.strerror}). Free some space there{elsewhere}, and run this again."
    )


def _own_temporary_places() -> str:
    return os.path.join(tempfile.gettempdir(), TEMPORARY_PREFIX)


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """A failed write does not say where it was going."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or place
        raise


def require_whole(name: str, value: object, low: int, high: int = 2**63 - 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value.__index__() <= high:
        bounds = f"of {low} or more" if high == 2**63 - 1 else f"from {low} to {high}"
        raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}.")
