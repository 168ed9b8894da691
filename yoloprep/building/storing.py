"""Turning verified images into shards, their receipts, and their thumbnails."""

from collections.abc import Iterable
from functools import partial
from typing import Self

import numpy as np
import simplejpeg

from yoloprep.building.job import Job
from yoloprep.building.parts import ImageRecord, TileRecord, images_array
from yoloprep.building.reuse.keys import key_of
from yoloprep.building.reuse.memo import write_receipt
from yoloprep.building.thumbnails import encode_thumbnails
from yoloprep.cache.inventory import DAMAGED_SUFFIX
from yoloprep.cache.shard_writer import ShardWriter
from yoloprep.cache.shards import SHARD_BYTES, jpeg_colours
from yoloprep.model.labels import finding_rows
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.verify.images import VerifiedImage
from yoloprep.verify.perceptual import colour_sample, hashes_of, mean_colours, thumbnails_of

AT_ONCE = 32  # images whose looks are worked out together, since for one the calls cost more than the arithmetic
MOST_THUMBNAILS = 4096  # that wait for their shard to be full

Placed = ImageRecord | TileRecord  # either has a place in a shard


class Store:
    """One shard at a time. A record is complete once its shard is finished. A check writes only the thumbnails."""

    def __init__(self, job: Job, behind: WriteBehind) -> None:
        self._job = job
        self._behind = behind
        self._writer: ShardWriter | None = None
        self._begin()

    def _begin(self) -> None:
        self._records: list[ImageRecord] = []
        self._placed: list[Placed] = []
        self._stored_bytes = 0
        self._thumbnails: list[np.ndarray] = []
        self._shrunk: list[np.ndarray] = []  # of the last records
        self._colour_samples: list[np.ndarray] = []  # of the last that were placed

    @property
    def is_full(self) -> bool:
        return self._stored_bytes >= SHARD_BYTES[self._job.settings.pixels] or len(self._records) >= MOST_THUMBNAILS

    def add(
        self, pieces: Iterable[VerifiedImage], fingerprint: str, file: bytes | None, settings: Settings
    ) -> ImageRecord:
        """One image or frame: whole, or as its tiles. `settings` are those that watched it being verified."""
        record = ImageRecord([], fingerprint, len(file or b""))
        for piece in pieces:
            record.findings = finding_rows(piece.findings)
            if piece.pixels is not None:
                self._add_piece(record, piece, _as_stored(piece, piece.pixels, file, settings))
        record.reuse_key = key_of(settings)
        return record

    def _add_piece(self, record: ImageRecord, piece: VerifiedImage, data: bytes | memoryview) -> None:
        assert piece.pixels is not None and piece.shrunk is not None
        height, width = piece.pixels.shape[:2]
        if record.height is None:
            record.original_height, record.original_width = piece.original_hw
            record.height, record.width = height, width
            record.orientation = piece.orientation
            record.real_share = piece.real_share
            record.length = len(data)
            self._records.append(record)
            self._shrunk.append(piece.shrunk)
        placed: Placed = record
        if tile := piece.tile:
            placed = TileRecord(tile.left, tile.top, tile.height, tile.width, height, width, len(data))
            record.tiles = record.tiles or []
            record.tiles.append(placed)
        self._placed.append(placed)
        self._colour_samples.append(colour_sample(piece.pixels))
        if self._job.mode == "build":
            self._writer = self._writer or ShardWriter(self._job.cache, self._job.settings.pixels, self._behind)
            self._writer.add(data, str(record.fingerprint))
        self._stored_bytes += len(data)
        if len(self._colour_samples) == AT_ONCE:
            self._complete_looks()

    def _complete_looks(self) -> None:
        if self._shrunk:
            thumbnails = thumbnails_of(self._shrunk)
            for record, bits in zip(self._records[-len(thumbnails) :], hashes_of(thumbnails), strict=True):
                record.perceptual_hash = bits
            self._thumbnails += thumbnails
        if self._colour_samples:
            means = mean_colours(self._colour_samples)
            for placed, mean in zip(self._placed[-len(means) :], means, strict=True):
                placed.mean_rgb = mean
        self._shrunk = []
        self._colour_samples = []

    def finish_shard(self) -> None:
        """The shard and its receipt are there once `behind` has caught up."""
        self._complete_looks()
        if self._records:
            self._write_thumbnails()
        if self._writer:
            shard = self._writer.finish()
            for placed, offset in zip(self._placed, shard.offsets, strict=True):
                placed.shard = shard.name
                placed.shard_bytes = shard.stored.size
                placed.offset = offset
        for record in self._records:
            if record.tiles:
                for name in ("mean_rgb", "shard", "shard_bytes", "offset"):
                    setattr(record, name, getattr(record.tiles[0], name))
        if self._writer:
            self._behind.do(partial(write_receipt, self._job.cache, shard.name, images_array(self._records)))
        self._close_writer()
        self._begin()

    def _write_thumbnails(self) -> None:
        file, data = encode_thumbnails([str(record.fingerprint) for record in self._records], self._thumbnails)
        self._behind.do(partial(files.write_if_changed, f"{self._job.cache}/{file.name}", data))
        self._behind.do(partial(files.remove, f"{self._job.cache}/{file.name}{DAMAGED_SUFFIX}"))
        for record in self._records:
            record.thumbnails = file.name
            record.thumbnails_bytes = file.stored.size

    def _close_writer(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_writer()


def _as_stored(image: VerifiedImage, pixels: np.ndarray, file: bytes | None, settings: Settings) -> bytes | memoryview:
    if settings.pixels == "npy":
        return pixels.data.cast("B")
    if image.is_its_jpeg and file:
        return file
    subsampling = "Gray" if pixels.shape[2] == 1 else "444"
    return bytes(simplejpeg.encode_jpeg(pixels, settings.jpeg_quality, jpeg_colours(pixels), subsampling))
