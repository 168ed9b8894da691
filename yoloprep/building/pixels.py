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
from yoloprep.building.thumbnails import encode_thumbnails
from yoloprep.cache.inventory import DAMAGED_SUFFIX
from yoloprep.cache.shard_writer import ShardWriter
from yoloprep.findings import Finding
from yoloprep.model.labels import finding_rows
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.storage.entries import TooLarge
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.verify.images import VerifiedImage, verify_image
from yoloprep.verify.jpeg import PHOTO_MEMORY
from yoloprep.verify.perceptual import colour_sample, hashes_of, mean_colours, thumbnails_of

THUMBNAILS_AT_ONCE = 32


class StoredShare(NamedTuple):
    """What became of the images that one part sent to one shard."""

    part: SpilledPart
    images: list[PendingImage]
    records: list[ImageRecord]


class _Look(NamedTuple):
    shrunk: np.ndarray
    colour_sample: np.ndarray


class _Verified(NamedTuple):
    record: ImageRecord
    data: bytes | memoryview | None = None  # what to store
    look: _Look | None = None


def write_shard(unordered: Iterable[ShardShare], job: Job, behind: WriteBehind) -> list[StoredShare]:
    """The shard and its receipt are there once `behind` has caught up."""
    shares = in_order(unordered, lambda share: share.part.number)
    # In a fixed order that is not the source's, so that a retry writes the same file.
    work = [(share.part.number, image) for share in shares for image in share.images]
    work.sort(key=lambda item: hash((item[0], item[1].row)))

    verified = _with_appearances(_verify_each([image for _, image in work], job), job, behind)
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


def _with_appearances(verified: Iterator[_Verified], job: Job, behind: WriteBehind) -> Iterator[_Verified]:
    """Completes the records some at a time, after they have passed. By its end, it has written their thumbnails."""
    records: list[ImageRecord] = []
    looks: list[_Look] = []
    thumbnails: list[np.ndarray] = []
    for each in verified:
        if each.look:
            records.append(each.record)
            looks.append(each.look)
        if len(looks) == THUMBNAILS_AT_ONCE:
            thumbnails += _complete(records[len(thumbnails) :], looks)
            looks = []
        yield each
    if looks:
        thumbnails += _complete(records[len(thumbnails) :], looks)
    if records:
        file, data = encode_thumbnails([str(record.fingerprint) for record in records], thumbnails)
        behind.do(partial(files.write_if_changed, f"{job.cache}/{file.name}", data))
        behind.do(partial(files.remove, f"{job.cache}/{file.name}{DAMAGED_SUFFIX}"))
        for record in records:
            record.thumbnails = file.name
            record.thumbnails_bytes = file.stored.size


def _complete(records: list[ImageRecord], looks: list[_Look]) -> list[np.ndarray]:
    """Gives the images' thumbnails."""
    thumbnails = thumbnails_of([look.shrunk for look in looks])
    means = mean_colours([look.colour_sample for look in looks])
    for record, perceptual_hash, mean_rgb in zip(records, hashes_of(thumbnails), means, strict=True):
        record.perceptual_hash = perceptual_hash
        record.mean_rgb = mean_rgb
    return thumbnails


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
    if image.pixels is None or image.shrunk is None or stored is None:
        return _Verified(record)
    record.original_height, record.original_width = image.original_hw
    record.height, record.width = image.pixels.shape[:2]
    record.orientation = image.orientation
    record.real_share = image.real_share
    record.length = len(stored)
    return _Verified(record, stored, _Look(image.shrunk, colour_sample(image.pixels)))


def _as_stored(image: VerifiedImage, pixels: np.ndarray, file: bytes, settings: Settings) -> bytes | memoryview:
    if settings.pixels == "npy":
        return pixels.data.cast("B")
    if image.is_its_jpeg:
        return file
    return bytes(simplejpeg.encode_jpeg(pixels, settings.jpeg_quality, colorsubsampling="444"))
