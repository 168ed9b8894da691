"""A bounded local folder of shards from buckets, which all processes on a machine share.

Shards are named after their checksums, so caches can share it too. The one that was used longest ago goes first, and is
fetched again if it turns out to be needed. Its only locks are the kernel's.
"""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import BinaryIO

from yoloprep.cache.integrity import Mismatch, checked_chunks
from yoloprep.cache.locks import try_lock, unlocked_after
from yoloprep.cache.manifest import Shard
from yoloprep.cache.shards import read_stored
from yoloprep.cache.tables import damaged
from yoloprep.errors import explained, naming
from yoloprep.per_process import PerProcess
from yoloprep.storage import files

THREADS, ATTEMPTS = 4, 3
_OURS = re.compile(r"[0-9a-f]{32}\.(npy|parquet)(\.part)?")


def user_cache_folder(name: str) -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "yoloprep", name)


@dataclass
class _Background:
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(THREADS, "yoloprep-download"))
    fetches: dict[str, Future[None]] = field(default_factory=dict)  # by shard


class Downloads:
    def __init__(self, folder: str, budget: int) -> None:
        self._folder, self._budget = folder, budget
        self._background = PerProcess(_Background)

    def read(self, shard: Shard, offset: int, length: int) -> bytes:
        """An image's stored bytes: from the shard itself if it is local, and else from its copy."""
        if not files.is_remote(shard.cache):
            return read_stored(shard.path, offset, length)
        while True:
            with contextlib.suppress(FileNotFoundError):
                os.utime(self._copy_of(shard))
                return read_stored(self._copy_of(shard), offset, length)
            self._fetch(shard)

    def prefetch(self, shards: list[Shard]) -> None:
        """A failure here is left for `read` to meet again."""
        background = self._background.get()
        for shard in (shard for shard in shards if files.is_remote(shard.cache)):
            try:
                os.utime(self._copy_of(shard))
            except FileNotFoundError:
                if shard.name not in background.fetches or background.fetches[shard.name].done():
                    background.fetches[shard.name] = background.threads.submit(self._fetch, shard)

    def _copy_of(self, shard: Shard) -> str:
        return os.path.join(self._folder, os.path.basename(shard.name))

    def _fetch(self, shard: Shard) -> None:
        copy = self._copy_of(shard)
        with explained(), naming(self._folder):
            os.makedirs(self._folder, exist_ok=True)
            with self._folder_locked():
                if os.path.exists(copy):
                    return
                part = open(os.open(copy + ".part", os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: SIM115
                if ours := try_lock(part):
                    self._make_room(shard.stored.size - os.fstat(part.fileno()).st_size)
                    part.truncate(shard.stored.size)  # so that the others count it
            with unlocked_after(part):
                if ours:
                    _download(shard, part)
                    with self._folder_locked():
                        os.replace(copy + ".part", copy)
                else:
                    fcntl.flock(part, fcntl.LOCK_SH)  # until the other has finished, failed or died

    @contextlib.contextmanager
    def _folder_locked(self) -> Iterator[None]:
        with unlocked_after(open(os.path.join(self._folder, "yoloprep.lock"), "ab")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _make_room(self, wanted: int) -> None:
        found = {name: entry for name, entry in files.entries(self._folder).items() if _OURS.fullmatch(name)}
        excess = sum(entry.size for entry in found.values()) + wanted - self._budget
        for name in sorted(found, key=lambda name: (not name.endswith(".part"), found[name].mtime_ns)):
            if excess <= 0 and not name.endswith(".part"):
                break
            with unlocked_after(open(os.path.join(self._folder, name), "r+b")) as file:
                if try_lock(file):  # so it is not a download in progress
                    os.unlink(file.name)
                    excess -= found[name].size


def _download(shard: Shard, part: BinaryIO) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        part.seek(0)
        try:
            part.writelines(checked_chunks(*shard))
            part.flush()
            return os.fsync(part.fileno())
        except Mismatch as error:
            if not attempts_left:
                raise damaged(shard.cache, shard.name, f"{error}. Run yoloprep verify") from None
