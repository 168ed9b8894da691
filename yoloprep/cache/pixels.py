"""Where a catalog's pixels lie in memory: mapped from raw shards, or read and decoded into a bounded pool."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.cache.catalog import Catalog
from yoloprep.cache.damage import blaming
from yoloprep.cache.downloads import Downloads
from yoloprep.cache.integrity import require_size
from yoloprep.cache.shards import HEADER_BYTES, Shard, read_image
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.storage import local
from yoloprep.support.per_process import PerProcess

LEAD_BYTES = HEADER_BYTES  # the renderer reads some bytes before an image; in a mapped shard, the header is there


class PixelRefs(NamedTuple):
    addresses: np.ndarray
    memory: Any  # the addresses hold while this is referenced


class MappedPixels:
    """Every process maps the same files, so a machine holds one copy of the pixels. It pickles without them."""

    def __init__(self, shards: list[Shard], catalog: Catalog) -> None:
        self._shards = shards
        self._catalog = catalog
        self._maps = [_map(shard) for shard in shards]
        starts = np.array([memory.address + HEADER_BYTES for memory in self._maps], np.int64)
        self._addresses = starts[catalog.shards] + catalog.offsets

    def refs(self, images: np.ndarray) -> PixelRefs:
        return PixelRefs(self._addresses[images], self._maps)

    def expect(self, shards: Sequence[int]) -> None:
        """There is nothing to fetch."""

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedPixels, (self._shards, self._catalog)


def _map(shard: Shard) -> pa.Buffer:
    with blaming(shard.cache, shard.name, FileNotFoundError):
        memory = local.mapped(shard.path)
        require_size(memory.size, shard.stored)
    return memory


@dataclass
class _Pool:
    images: OrderedDict[int, Future[np.ndarray]] = field(default_factory=OrderedDict)  # the oldest first
    held_bytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class PooledPixels:
    """Keeps the images that were loaded last, up to a budget, so that mosaic partners need no second decoding."""

    def __init__(
        self, shards: list[Shard], catalog: Catalog, pixel_format: PixelFormat, budget: int, downloads: Downloads
    ) -> None:
        self._shards = shards
        self._catalog = catalog
        self._pixel_format = pixel_format
        self._budget = budget
        self._downloads = downloads
        self._pool = PerProcess(_Pool)

    def refs(self, images: np.ndarray) -> PixelRefs:
        """`images` has a row for each sample, with its own image first. Negative entries are skipped."""
        # A thread loads its batch's own images first, and only then waits for those that other threads are loading.
        own_first = images.T[images.T >= 0].tolist()
        futures = {image: self._get(image) for image in dict.fromkeys(own_first)}
        addresses = np.zeros(images.shape, np.int64)
        for at, image in np.ndenumerate(images):
            if image >= 0:
                addresses[at] = futures[image].result().ctypes.data + LEAD_BYTES
        return PixelRefs(addresses, futures)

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
        return int(self._pixel_format.bytes_of(*self._catalog.stored_hw[image].tolist()))

    def _load(self, image: int) -> np.ndarray:
        catalog = self._catalog
        memory = np.empty(LEAD_BYTES + self._bytes(image), np.uint8)
        out = memory[LEAD_BYTES:].reshape(self._pixel_format.shape_of(*catalog.stored_hw[image].tolist()))
        shard = self._shards[catalog.shards[image]]
        read_image(shard, int(catalog.offsets[image]), int(catalog.lengths[image]), out, self._downloads.read)
        return memory
