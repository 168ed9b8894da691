"""Choosing how pixels are held and in which order they are read, from the size of the cache and the budgets."""

import logging
import os
from dataclasses import dataclass

from yoloprep.cache.catalog import Catalog
from yoloprep.cache.downloads import Downloads
from yoloprep.cache.pixels import MappedPixels, PooledPixels
from yoloprep.cache.shards import Shard, is_raw
from yoloprep.errors import UsageError
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.storage import files, pathnames
from yoloprep.storage.machine import usable_memory
from yoloprep.support.text import byte_size
from yoloprep.training.order.schedule import SHARDS_AHEAD
from yoloprep.training.order.window import Window
from yoloprep.training.ranks import ranks_on_this_machine

MEMORY_BUDGET = "1GB"
DISK_BUDGET = "20GB"
WINDOW_SHARDS = 64
MIN_WINDOW_SHARDS = 4
MIN_POOL_IMAGES = 16
SHARE_OF_MEMORY = 0.8  # that raw pixels may fill and still be expected to stay in it
RAW_BYTES_FOR_RANKS = 256 * 10**9  # ranks must choose one order, so they go by this and not by their own memory

logger = logging.getLogger("yoloprep")


@dataclass
class Budgets:
    shards: list[Shard]
    catalog: Catalog
    pixel_format: PixelFormat
    memory: int
    disk: int
    download_dir: str | os.PathLike[str] | None

    def __post_init__(self) -> None:
        self.remote_sizes = [shard.stored.size for shard in self.shards if pathnames.is_remote(shard.cache)]
        self._is_mappable = not self.remote_sizes and all(is_raw(shard.name) for shard in self.shards)
        self._stored_bytes = int(self.catalog.lengths.sum())
        self._fits_memory = self._stored_bytes <= SHARE_OF_MEMORY * usable_memory()
        self._fits_disk = sum(self.remote_sizes) <= self.disk
        self._mean_image_bytes = self.pixel_format.channels * int(self.catalog.stored_hw.prod(axis=1).mean())

    def open_pixels(self) -> MappedPixels | PooledPixels:
        if self._is_mappable and self._fits_memory:
            return MappedPixels(self.shards, self.catalog)
        _require("memory_budget", self.memory, 2 * MIN_POOL_IMAGES * self._mean_image_bytes)
        self._require_disk(ranks_here=1)
        folder = pathnames.absolute(self.download_dir or files.user_cache_folder("shards"))
        return PooledPixels(self.shards, self.catalog, self.pixel_format, self.memory, Downloads(folder, self.disk))

    def window(self, order: str | None, shuffle: bool, world_size: int) -> Window | None:
        """None for the global order. With several ranks, nothing about this machine has a say."""
        reason = self._reason_for_a_window(world_size)
        wants_window = not self._fits_disk or (reason and shuffle)
        if order == "global" or (order is None and not wants_window):
            _require("disk_budget", self.disk, sum(self.remote_sizes))
            if order is None and shuffle and not self._fits_memory:
                logger.warning(
                    "The cache is larger than this machine's memory, so it is read from the disk at random. "
                    'For a quarter of the reads, pass order="window" on every rank.'
                )
            return None

        self._require_disk(ranks_on_this_machine(world_size))
        shards = WINDOW_SHARDS
        images = self.memory // (2 * self._mean_image_bytes)  # half of the pool is for batches in the making
        if not self._fits_disk:
            shards = self._shards_within_disk(world_size)
            # Partners must not keep a shard on the disk for long, so they come from a third of the window.
            images = min(images, shards * len(self.catalog) // (3 * len(self.shards)))
        window = Window(shards, max(images, MIN_POOL_IMAGES))
        logger.info("The cache is %s. Reading it in a window of %d shards and %d images.", reason or "local", *window)
        return window

    def _reason_for_a_window(self, world_size: int) -> str | None:
        if self.remote_sizes:
            return "in a bucket"
        if not self._is_mappable:
            return "encoded"
        fits = self._fits_memory if world_size == 1 else self._stored_bytes <= RAW_BYTES_FOR_RANKS
        return None if fits else "larger than memory"

    def _require_disk(self, ranks_here: int) -> None:
        """Each rank needs room for its window, as much again for partners and rect, and the shards ahead."""
        smallest = ranks_here * max(self.remote_sizes, default=0) * (2 * MIN_WINDOW_SHARDS + SHARDS_AHEAD)
        _require("disk_budget", self.disk, min(smallest, sum(self.remote_sizes)))

    def _shards_within_disk(self, world_size: int) -> int:
        """As if all ranks shared one disk. Their windows together then hold as many shards, however many they are."""
        shards_for_each = self.disk // (world_size * max(self.remote_sizes))
        return min(max((shards_for_each - SHARDS_AHEAD) // 2, MIN_WINDOW_SHARDS), WINDOW_SHARDS)


def _require(name: str, budget: int, needed: int) -> None:
    if budget < needed:
        enough = byte_size(needed * 1.01)  # even after it is rounded for the message
        raise UsageError(f"{name} is {byte_size(budget)}, and this needs at least {enough}. Raise it.")
