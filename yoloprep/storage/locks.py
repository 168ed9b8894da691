"""Locks on local files. The kernel drops them when their process dies, so a crash leaves none."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import BinaryIO


def try_lock(file: BinaryIO) -> bool:
    """Take the file for ourselves alone, if nobody holds it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(file: BinaryIO | int, shared: bool = False) -> None:
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


@contextlib.contextmanager
def unlocked_after(file: BinaryIO) -> Iterator[BinaryIO]:
    """Closing a file does not free its lock if the process forked meanwhile: the child has it open too."""
    with file:
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def is_deleted(descriptor: int) -> bool:
    """A lock on a file that was deleted while we waited for it protects nothing."""
    return os.fstat(descriptor).st_nlink == 0
