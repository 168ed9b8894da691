"""Decoding a shard's images and writing them in one step, so that pixels never cross a shuffle."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import simplejpeg

from yoloprep.building.image_files import Content, map_contents
from yoloprep.building.job import Job
from yoloprep.building.memo import write_receipt
from yoloprep.building.parts import IMAGE, PendingImage
from yoloprep.cache.shards import ShardWriter
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.storage.entries import TooLarge
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.verify.extra_formats import installed_formats
from yoloprep.verify.images import verify_image
from yoloprep.verify.jpeg import PHOTO_MEMORY
from yoloprep.verify.perceptual import glance, looks_of

LOOKS_AT_ONCE = 32
Record = dict[str, Any]  # as parts.IMAGE


class Stored(NamedTuple):
    """One shard's images of one part."""

    part: int
    rows: list[int]
    paths: list[bytes]
    records: list[Record]


class Verified(NamedTuple):
    record: Record
    data: bytes | memoryview | None = None  # what to store
    glance: np.ndarray | None = None


def write_shard(images: Iterable[PendingImage], job: Job, behind: WriteBehind) -> list[Stored]:
    """The shard and its receipt are there once `behind` has caught up."""
    # In a fixed order that is not the source's, so that a retry writes the same file.
    ordered = sorted(set(images), key=lambda image: hash((image.part, image.row)))
    verified = _with_looks(_verify_each(ordered, job))
    records = [each.record for each in verified] if job.mode == "check" else _store(verified, job, behind)
    by_part: dict[int, Stored] = {}
    for image, record in zip(ordered, records, strict=True):
        stored = by_part.setdefault(image.part, Stored(image.part, [], [], []))
        stored.rows.append(image.row)
        stored.paths.append(image.path)
        stored.records.append(record)
    return list(by_part.values())


def _store(verified: Iterator[Verified], job: Job, behind: WriteBehind) -> list[Record]:
    records, stored = [], []
    with ShardWriter(job.cache, job.settings.pixels, behind) as shard:
        for record, data, _ in verified:
            records.append(record)
            if data is not None:
                shard.add(data, record["fingerprint"])
                stored.append(record)
        if stored:
            name, file, offsets = shard.finish()
            for record, offset in zip(stored, offsets, strict=True):
                record.update(shard=name, shard_bytes=file.size, offset=offset)
            behind.do(partial(write_receipt, job.cache, name, pa.array(stored, IMAGE)))
    return records


def _with_looks(verified: Iterator[Verified]) -> Iterator[Verified]:
    """Completes the records some at a time, and all of them by its end."""
    waiting: list[tuple[Record, np.ndarray]] = []

    def complete() -> None:
        for (record, _), look in zip(waiting, looks_of([small for _, small in waiting]), strict=True):
            record["perceptual_hash"], record["mean_rgb"] = look
        waiting.clear()

    for each in verified:
        if each.glance is not None:
            waiting.append((each.record, each.glance))
        if len(waiting) == LOOKS_AT_ONCE:
            complete()
        yield each
    if waiting:
        complete()


def limits_of(settings: Settings) -> str:
    """All that a rejection can depend on, beside the file's bytes."""
    return f"{settings.max_megapixels:g} {installed_formats()}"


def _verify_each(images: list[PendingImage], job: Job) -> Iterator[Verified]:
    monitor = job.monitor

    def verify(content: Content) -> Verified:
        monitor.raise_if_stopping()
        return _verify(content, job.settings) if isinstance(content, bytes) else Verified(_unread(content))

    paths = [os.fsdecode(image.path) for image in images]
    try:
        for verified in map_contents(verify, paths, [image.file_bytes for image in images], job.settings):
            yield verified
            monitor.advance("images")
    finally:
        PHOTO_MEMORY.clear()


def _unread(error: Any) -> Record:
    if isinstance(error, TooLarge):
        return {"findings": [{"code": "image-too-large", "before": error.size_text}]}
    code = "image-missing" if isinstance(error, FileNotFoundError) else "image-unreadable"
    return {"findings": [{"code": code, "before": error.strerror}]}


def _verify(data: bytes, settings: Settings) -> Verified:
    image = verify_image(data, settings)
    findings = [finding._asdict() for finding in image.findings]
    record = {"fingerprint": files.checksum(data), "file_bytes": len(data), "findings": findings}
    if image.pixels is None:
        return Verified(record | {"rejected_under": limits_of(settings)})

    encoded = settings.pixels == "jpeg" and not image.is_its_jpeg
    stored: bytes | memoryview = image.pixels.data.cast("B") if settings.pixels == "npy" else data
    if encoded:
        stored = simplejpeg.encode_jpeg(image.pixels, settings.jpeg_quality, colorsubsampling="444")
    record |= {
        "original_height": image.original_hw[0],
        "original_width": image.original_hw[1],
        "height": image.pixels.shape[0],
        "width": image.pixels.shape[1],
        "length": len(stored),
        "orientation": image.orientation,
        "real_share": image.real_share,
        "img_size": settings.img_size,
        "by_area": image.by_area,
        "deep": image.deep,
        "bit_depth": settings.bit_depth if image.deep else None,
        "encoded": settings.pixels == "jpeg",
        "jpeg_quality": settings.jpeg_quality if encoded else None,
    }
    return Verified(record, stored, glance(image.pixels))
