"""Locks on local files. The kernel drops them when their process dies, so a crash leaves none."""

import contextlib
import errno
import os
from typing import Self

from yoloprep.storage import local
from yoloprep.storage.system import system


class LockableFile:
    """An open file. Leaving a `with` block unlocks and closes it."""

    def __init__(self, path: str, mode: str = "r+b", permissions: int = 0o666) -> None:
        self.path = path
        self.file = local.open_file(path, mode, permissions=permissions)

    def try_lock(self) -> bool:
        """Take the file for ourselves alone, if nobody holds it."""
        return self._lock(shared=False, waits=False)

    def wait_for_lock(self, shared: bool = False) -> bool:
        return self._lock(shared, waits=True)

    def _lock(self, shared: bool, waits: bool) -> bool:
        """A lock on a file that was deleted meanwhile protects nothing, so that gives False too."""
        from portalocker import AlreadyLocked, LockException, LockFlags

        flags = LockFlags.SHARED if shared else LockFlags.EXCLUSIVE
        try:
            system.locker().lock(self.file, flags if waits else flags | LockFlags.NON_BLOCKING)
        except AlreadyLocked:
            return False
        except LockException as error:
            raise OSError(errno.ENOLCK, f"it cannot be locked ({error.strerror})", self.path) from None
        return os.fstat(self.file.fileno()).st_nlink > 0

    def try_remove(self) -> bool:
        """Of a file that we have locked. Whoever is about to take it notices, or on Windows prevents it."""
        if not system.DELETES_OPEN_FILES:
            self.release()
        return local.try_remove(self.path)

    def release(self) -> None:
        """Closing a file does not free its lock if the process forked meanwhile: the child has it open too."""
        from portalocker import LockException

        if not self.file.closed:
            with self.file, contextlib.suppress(LockException):
                system.locker().unlock(self.file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def remove_unless_held(path: str) -> bool:
    with LockableFile(path) as file:
        return file.try_lock() and file.try_remove()
