"""A bounded local folder of shards from buckets, which all processes on a machine share.

Shards are named after their checksums, so caches can share it too. The one that was used longest ago goes first, and is
fetched again if it turns out to be needed. Its only locks are the kernel's.
"""

import contextlib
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
from yoloprep.storage import files, local, pathnames
from yoloprep.storage.locks import LockableFile, remove_unless_held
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
        if not pathnames.is_remote(shard.cache):
            return read_stored(shard.path, offset, length)
        while True:
            with contextlib.suppress(FileNotFoundError):
                local.touch(self._copy_of(shard))
                return read_stored(self._copy_of(shard), offset, length)
            self._fetch(shard)

    def prefetch(self, shards: list[Shard]) -> None:
        """A failure here is left for `read` to meet again."""
        background = self._background.get()
        for shard in (shard for shard in shards if pathnames.is_remote(shard.cache)):
            try:
                local.touch(self._copy_of(shard))
            except FileNotFoundError:
                if shard.name not in background.fetches or background.fetches[shard.name].done():
                    background.fetches[shard.name] = background.threads.submit(self._fetch, shard)

    def _copy_of(self, shard: Shard) -> str:
        return pathnames.join(self._folder, pathnames.basename(shard.name))

    def _fetch(self, shard: Shard) -> None:
        """Download the shard, or wait while another thread or process does."""
        copy = self._copy_of(shard)
        with explained(), naming(self._folder), contextlib.ExitStack() as stack:
            local.make_folder(self._folder)
            with self._folder_locked():
                if local.is_taken(copy):
                    return
                local.open_file(copy + PART_SUFFIX, "ab", permissions=0o600).close()
                part = stack.enter_context(LockableFile(copy + PART_SUFFIX))
                is_ours = part.try_lock()
                if is_ours:
                    self._make_room(shard.stored.size - (files.size_of(part.path) or 0))
                    part.file.truncate(shard.stored.size)  # so that the others count it
            if not is_ours:
                part.wait_for_lock(shared=True)  # until the other has finished, failed or died
                return
            _download(shard, part.file)
            with self._folder_locked():
                part.release()  # Windows renames no open file
                local.replace(copy, by=part.path)

    @contextlib.contextmanager
    def _folder_locked(self) -> Iterator[None]:
        with LockableFile(f"{self._folder}/{LOCK}", "ab") as lock:
            lock.wait_for_lock()
            yield

    def _make_room(self, wanted: int) -> None:
        """Abandoned downloads always go. Then whole shards go, the least recently used first."""
        found = {name: entry for name, entry in files.entries(self._folder).items() if _OURS.fullmatch(name)}
        excess = sum(entry.size for entry in found.values()) + wanted - self._budget
        for name in sorted(found, key=lambda name: (not name.endswith(PART_SUFFIX), found[name].mtime_ns)):
            if excess <= 0 and not name.endswith(PART_SUFFIX):
                break
            remove = remove_unless_held if name.endswith(PART_SUFFIX) else local.try_remove
            if remove(f"{self._folder}/{name}"):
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
    local.sync_file(part)
