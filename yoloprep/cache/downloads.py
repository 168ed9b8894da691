"""A bounded local folder of shards from buckets, which all processes on a machine share.

Shards are named after their checksums, so caches can share it too. The one that was used longest ago goes first, and is
fetched again if it turns out to be needed. Its only locks are the kernel's.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import BinaryIO

from yoloprep.cache.damage import Invalid, damaged
from yoloprep.cache.integrity import checked_chunks
from yoloprep.cache.locks import LOCK
from yoloprep.cache.shards import Shard, read_stored
from yoloprep.errors import explained, naming
from yoloprep.storage import files
from yoloprep.storage.locks import try_lock, unlocked_after, wait_for_lock
from yoloprep.support.per_process import PerProcess

THREADS = 4
ATTEMPTS = 3
PART_SUFFIX = ".part"
_OURS = re.compile(r"[0-9a-f]{32}\.(npy|parquet)(\.part)?")


@dataclass
class _Background:
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(THREADS, "yoloprep-download"))
    fetches: dict[str, Future[None]] = field(default_factory=dict)  # by shard


class Downloads:
    def __init__(self, folder: str, budget: int) -> None:
        self._folder = folder
        self._budget = budget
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
        """Download the shard, or wait while another thread or process does."""
        copy = self._copy_of(shard)
        with explained(), naming(self._folder), contextlib.ExitStack() as stack:
            os.makedirs(self._folder, exist_ok=True)
            with self._folder_locked():
                if os.path.exists(copy):
                    return
                descriptor = os.open(copy + PART_SUFFIX, os.O_RDWR | os.O_CREAT, 0o600)
                part = stack.enter_context(unlocked_after(open(descriptor, "r+b")))  # noqa: SIM115
                is_ours = try_lock(part)
                if is_ours:
                    self._make_room(shard.stored.size - os.fstat(descriptor).st_size)
                    part.truncate(shard.stored.size)  # so that the others count it
            if not is_ours:
                wait_for_lock(part, shared=True)  # until the other has finished, failed or died
                return
            _download(shard, part)
            with self._folder_locked():
                os.replace(copy + PART_SUFFIX, copy)

    @contextlib.contextmanager
    def _folder_locked(self) -> Iterator[None]:
        with unlocked_after(open(os.path.join(self._folder, LOCK), "ab")) as lock:
            wait_for_lock(lock)
            yield

    def _make_room(self, wanted: int) -> None:
        """Abandoned downloads always go. Then whole shards go, the least recently used first."""
        found = {name: entry for name, entry in files.entries(self._folder).items() if _OURS.fullmatch(name)}
        excess = sum(entry.size for entry in found.values()) + wanted - self._budget
        for name in sorted(found, key=lambda name: (not name.endswith(PART_SUFFIX), found[name].mtime_ns)):
            if excess <= 0 and not name.endswith(PART_SUFFIX):
                break
            with unlocked_after(open(os.path.join(self._folder, name), "r+b")) as file:
                if try_lock(file):  # so it is not a download in progress
                    os.unlink(file.name)
                    excess -= found[name].size


def _download(shard: Shard, part: BinaryIO) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        part.seek(0)
        try:
            part.writelines(checked_chunks(shard.cache, shard.name, shard.stored))
            break
        except Invalid as error:
            if attempt == ATTEMPTS:
                raise damaged(shard.cache, shard.name, f"{error}. Run yoloprep verify") from None
    part.flush()
    os.fsync(part.fileno())
