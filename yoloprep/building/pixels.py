"""Decoding a shard's images and writing them in one step, so that pixels never cross a shuffle."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg

from yoloprep.building.image_files import map_contents
from yoloprep.building.job import Job
from yoloprep.building.parts import ImageRecord, images_array, in_order
from yoloprep.building.planning import PendingImage, ShardShare
from yoloprep.building.reuse.keys import key_of, watched
from yoloprep.building.reuse.memo import write_receipt
from yoloprep.building.spill import SpilledPart
from yoloprep.cache.shard_writer import ShardWriter
from yoloprep.findings import Finding
from yoloprep.model.labels import finding_rows
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.storage.entries import TooLarge
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.verify.images import VerifiedImage, verify_image
from yoloprep.verify.jpeg import PHOTO_MEMORY
from yoloprep.verify.perceptual import appearances_of, thumbnail

THUMBNAILS_AT_ONCE = 32


class StoredShare(NamedTuple):
    """What became of the images that one part sent to one shard."""

    part: SpilledPart
    images: list[PendingImage]
    records: list[ImageRecord]


class _Verified(NamedTuple):
    record: ImageRecord
    data: bytes | memoryview | None = None  # what to store
    thumbnail: np.ndarray | None = None


def write_shard(unordered: Iterable[ShardShare], job: Job, behind: WriteBehind) -> list[StoredShare]:
    """The shard and its receipt are there once `behind` has caught up."""
    shares = in_order(unordered, lambda share: share.part.number)
    # In a fixed order that is not the source's, so that a retry writes the same file.
    work = [(share.part.number, image) for share in shares for image in share.images]
    work.sort(key=lambda item: hash((item[0], item[1].row)))

    verified = _with_appearances(_verify_each([image for _, image in work], job))
    is_stored = work and job.mode == "build"
    records = _store(verified, job, behind) if is_stored else [each.record for each in verified]
    stored = {share.part.number: StoredShare(share.part, [], []) for share in shares}
    for (part_number, image), record in zip(work, records, strict=True):
        stored[part_number].images.append(image)
        stored[part_number].records.append(record)
    return list(stored.values())


def _store(verified: Iterator[_Verified], job: Job, behind: WriteBehind) -> list[ImageRecord]:
    records = []
    in_shard = []
    with ShardWriter(job.cache, job.settings.pixels, behind) as writer:
        for record, data, _ in verified:
            records.append(record)
            if data is not None:
                writer.add(data, str(record.fingerprint))
                in_shard.append(record)
        if in_shard:
            shard = writer.finish()
            for record, offset in zip(in_shard, shard.offsets, strict=True):
                record.shard = shard.name
                record.shard_bytes = shard.stored.size
                record.offset = offset
            behind.do(partial(write_receipt, job.cache, shard.name, images_array(in_shard)))
    return records


def _with_appearances(verified: Iterator[_Verified]) -> Iterator[_Verified]:
    """Completes the records some at a time, after they have passed, and all of them by its end."""
    records: list[ImageRecord] = []
    thumbnails: list[np.ndarray] = []

    def complete() -> None:
        for record, appearance in zip(records, appearances_of(thumbnails), strict=True):
            record.perceptual_hash, record.mean_rgb = appearance
        records.clear()
        thumbnails.clear()

    for each in verified:
        if each.thumbnail is not None:
            records.append(each.record)
            thumbnails.append(each.thumbnail)
        if len(records) == THUMBNAILS_AT_ONCE:
            complete()
        yield each
    if records:
        complete()


def _verify_each(images: list[PendingImage], job: Job) -> Iterator[_Verified]:
    monitor = job.monitor

    def verify(content: files.Content) -> _Verified:
        monitor.raise_if_stopping()
        if isinstance(content, bytes):
            return _verify(content, job.settings)
        return _Verified(ImageRecord(finding_rows([_why_unread(content)])))

    paths = [os.fsdecode(image.path) for image in images]
    try:
        for verified in map_contents(verify, paths, [image.file_bytes for image in images], job.settings):
            yield verified
            monitor.advance("images")
    finally:
        PHOTO_MEMORY.clear()


def _why_unread(error: object) -> Finding:
    if isinstance(error, TooLarge):
        return Finding("image-too-large", error.size_text)
    assert isinstance(error, OSError)
    return Finding("image-missing" if isinstance(error, FileNotFoundError) else "image-unreadable", error.strerror)


def _verify(data: bytes, all_settings: Settings) -> _Verified:
    settings = watched(all_settings)
    image = verify_image(data, settings)
    stored = None if image.pixels is None else _as_stored(image, image.pixels, data, settings)
    record = ImageRecord(finding_rows(image.findings), files.checksum(data), len(data), key_of(settings))
    if image.pixels is None or stored is None:
        return _Verified(record)
    record.original_height, record.original_width = image.original_hw
    record.height, record.width = image.pixels.shape[:2]
    record.orientation = image.orientation
    record.real_share = image.real_share
    record.length = len(stored)
    return _Verified(record, stored, thumbnail(image.pixels))


def _as_stored(image: VerifiedImage, pixels: np.ndarray, file: bytes, settings: Settings) -> bytes | memoryview:
    if settings.pixels == "npy":
        return pixels.data.cast("B")
    if image.is_its_jpeg:
        return file
    return bytes(simplejpeg.encode_jpeg(pixels, settings.jpeg_quality, colorsubsampling="444"))
