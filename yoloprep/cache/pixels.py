"""Where a catalog's pixels lie in memory: mapped from raw shards, or read and decoded into a bounded pool."""

import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.cache.catalog import Catalog
from yoloprep.cache.downloads import Downloads
from yoloprep.cache.integrity import size_fault
from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.manifest import Shard
from yoloprep.cache.shards import HEADER_BYTES, unpack
from yoloprep.cache.tables import damaged
from yoloprep.per_process import PerProcess
from yoloprep.storage import files

LEAD_BYTES = 8  # the renderer reads a few bytes before an image; in a mapped shard, the header is there


class Lent(NamedTuple):
    addresses: np.ndarray
    memory: Any  # the addresses hold while this is referenced


def shards_of(versions: list[HeldVersion], catalog: Catalog) -> list[Shard]:
    """Checked to be there in full: the renderer trusts its addresses."""
    sizes = [{name: entry.size for name, entry in files.entries(f"{each.cache}/shards").items()} for each in versions]
    shards = []
    for number, name in (key.split(":") for key in catalog.shard_names):
        version, size = versions[int(number)], sizes[int(number)].get(os.path.basename(name))
        shards.append(Shard(version.cache, name, version.manifest.files[name]))
        if size != shards[-1].stored.size:
            raise damaged(version.cache, name, size_fault(size, shards[-1].stored))
    return shards


class MappedPixels:
    """Every process maps the same files, so a machine holds one copy of the pixels. It pickles without them."""

    def __init__(self, shards: list[Shard], catalog: Catalog) -> None:
        self._arguments, self._maps = (shards, catalog), list(map(_map, shards))
        starts = np.array([memory.address + HEADER_BYTES for memory in self._maps], np.int64)
        self._addresses = starts[catalog.shards] + catalog.offsets

    def lend(self, images: np.ndarray) -> Lent:
        return Lent(self._addresses[images], self._maps)

    def expect(self, shards: Sequence[int]) -> None:
        """Nothing to fetch."""

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedPixels, self._arguments


def _map(shard: Shard) -> pa.Buffer:
    """Arrow's mapping, unlike NumPy's, holds no file descriptor."""
    with pa.memory_map(shard.path) as file:
        memory = file.read_buffer()
    if memory.size != shard.stored.size:
        raise damaged(shard.cache, shard.name, size_fault(memory.size, shard.stored))
    return memory


@dataclass
class _Pool:
    images: OrderedDict[int, Future[np.ndarray]] = field(default_factory=OrderedDict)  # the oldest first
    held_bytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class PooledPixels:
    """Keeps the images that were loaded last, up to a budget, so that mosaic partners need no second decoding."""

    def __init__(self, shards: list[Shard], catalog: Catalog, budget: int, downloads: Downloads) -> None:
        self._shards = shards
        self._catalog = catalog
        self._budget = budget
        self._downloads = downloads
        self._pool = PerProcess(_Pool)

    def lend(self, images: np.ndarray) -> Lent:
        """Negative entries are skipped. A thread loads its batch's own images first, and only then waits for others."""
        addresses, loaded = np.zeros(images.shape, np.int64), {}
        for image in dict.fromkeys(images.T[images.T >= 0].tolist()):
            loaded[image] = self._get(image)
        for at, image in np.ndenumerate(images):
            if image >= 0:
                addresses[at] = loaded[image].result().ctypes.data + LEAD_BYTES
        return Lent(addresses, loaded)

    def expect(self, shards: Sequence[int]) -> None:
        """These shards are about to be needed."""
        self._downloads.prefetch([self._shards[number] for number in shards])

    def _get(self, image: int) -> Future[np.ndarray]:
        pool = self._pool.get()
        with pool.lock:
            if image in pool.images:
                return pool.images[image]
            future = pool.images[image] = Future()
            pool.held_bytes += self._bytes(image)
            while pool.held_bytes > self._budget:
                oldest, _ = pool.images.popitem(last=False)
                pool.held_bytes -= self._bytes(oldest)
        try:
            future.set_result(self._load(image))
        except BaseException as error:
            future.set_exception(error)
            with pool.lock:  # so that the next request tries again
                if pool.images.pop(image, None):
                    pool.held_bytes -= self._bytes(image)
            raise
        return future

    def _bytes(self, image: int) -> int:
        height, width = self._catalog.stored_hw[image].tolist()
        return int(3 * height * width)

    def _load(self, image: int) -> np.ndarray:
        catalog, memory = self._catalog, np.empty(LEAD_BYTES + self._bytes(image), np.uint8)
        shard = self._shards[catalog.shards[image]]
        try:
            stored = self._downloads.read(shard, int(catalog.offsets[image]), int(catalog.lengths[image]))
            unpack(shard.name, stored, memory[LEAD_BYTES:].reshape(*catalog.stored_hw[image].tolist(), 3))
        except (ValueError, FileNotFoundError) as error:
            raise damaged(shard.cache, shard.name, f"{error}. Run yoloprep verify") from None
        return memory
