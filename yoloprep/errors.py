"""Errors for a job that cannot go on. Bad samples are findings instead."""

import contextlib
import errno
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Iterator
from pathlib import PurePath

TEMPORARY_PREFIX = "yoloprep-"  # of what we put in the system's temporary folder
_LARGEST_NUMBER = 2**63 - 1


class YoloprepError(Exception):
    """The base of every error that yoloprep raises on purpose.

    The message names the cause and the remedy, and is fit to show without a traceback.

    Example:
        >>> try:
        ...     yoloprep.info("nowhere")
        ... except yoloprep.YoloprepError as error:
        ...     print(error)
    """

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
    """Turn the operating system's errors into ours."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise _disk_full(error) from error
        reason = f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error)
        remedy = "Close what uses it" if error.errno == errno.EBUSY else "Check the path and its permissions"
        raise YoloprepError(f"{reason.rstrip('.')}. {remedy}, then run this again.") from error


def _disk_full(error: OSError) -> DiskFull:
    place = os.fsdecode(error.filename or "The output")
    remedy = "Free some space there"
    if PurePath(place).as_posix().startswith(PurePath(tempfile.gettempdir(), TEMPORARY_PREFIX).as_posix()):
        remedy += ", or set TMPDIR to a folder on another disk"
    return DiskFull(f"{place} cannot be written: its disk is full ({error.strerror}). {remedy}, and run this again.")


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Add the place to an error that lacks one: a failed write does not say where it was going."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or place
        raise


def warn(message: str) -> None:
    """Warn at the line of the user's program that called us, however deep the call went."""
    callers = (frame.f_globals.get("__package__") or "" for frame, _ in traceback.walk_stack(sys._getframe()))
    depth = next((at for at, package in enumerate(callers) if package.partition(".")[0] != "yoloprep"), 0)
    warnings.warn(message, stacklevel=depth + 1)


def require_whole(name: str, value: object, low: int, high: int = _LARGEST_NUMBER) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value.__index__() <= high:
        bounds = f"of {low} or more" if high == _LARGEST_NUMBER else f"from {low} to {high}"
        raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}.")
