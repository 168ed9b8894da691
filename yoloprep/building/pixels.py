"""Decoding a shard's images and writing them in one step, so that pixels never cross a shuffle."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa

from yoloprep.building.dealing import FIRST_RUN, STORED, ShardWork
from yoloprep.building.image_files import map_contents
from yoloprep.building.job import Job
from yoloprep.building.parts import ImageRecord, frame_fingerprint, images_array
from yoloprep.building.reuse.keys import watched
from yoloprep.building.spill import restore_facts
from yoloprep.building.storing import Store
from yoloprep.errors import DataError
from yoloprep.findings import Finding
from yoloprep.model.labels import finding_rows
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings
from yoloprep.sources.references import InClip
from yoloprep.storage import files, pathnames
from yoloprep.storage.entries import TooLarge
from yoloprep.storage.video import BadVideo, read_frames
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.support.packing import PackedTable
from yoloprep.verify.images import verify_frame, verify_image
from yoloprep.verify.jpeg import PHOTO_MEMORY


class _PendingFrame(NamedTuple):
    video: str
    number: int
    in_clip: InClip


def write_shard(work: ShardWork, job: Job, behind: WriteBehind) -> ShardWork:
    """The shard and its receipt are there once `behind` has caught up. A long run of frames fills several."""
    if not work.images:
        return work
    pending = work.images.unpacked()
    are_frames = work.shard >= FIRST_RUN
    # Files go in a fixed order that is not the source's, so that a retry writes the same shard.
    keys: list[Any] = _frames_of(pending) if are_frames else _digests_of(pending)
    pending = pending.take(sorted(range(len(keys)), key=keys.__getitem__))
    settings = PixelFormat.of(restore_facts(work.facts_file, job)).applied_to(job.settings)
    records = []
    with Store(job, behind) as store:
        try:
            for record in (_store_frames if are_frames else _store_files)(pending, store, settings, job):
                records.append(record)
                job.monitor.advance("images")
        finally:
            PHOTO_MEMORY.clear()
        store.finish_shard()
    stored = pending.select(STORED.names[:-1]).append_column("image", images_array(records))
    return work._replace(images=PackedTable.of(stored))


def _digests_of(pending: pa.Table) -> list[int]:
    return list(map(hash, zip(pending["part"].to_pylist(), pending["row"].to_pylist(), strict=True)))


def _frames_of(pending: pa.Table) -> list[_PendingFrame]:
    return [
        _PendingFrame(os.fsdecode(pathnames.dirname(row["path"])), row["frame"], InClip(**row["in_clip"]))
        for row in pending.to_pylist()
    ]


def _store_files(pending: pa.Table, store: Store, settings: Settings, job: Job) -> Iterator[ImageRecord]:
    def verify(content: files.Content) -> ImageRecord:
        job.monitor.raise_if_stopping()
        if not isinstance(content, bytes):
            return ImageRecord(finding_rows([_why_unread(content)]))
        own = watched(settings)
        with closing(verify_image(content, own)) as pieces:
            return store.add(pieces, files.checksum(content), content, own)

    paths = list(map(os.fsdecode, pending["path"].to_pylist()))
    return map_contents(verify, paths, pending["file_bytes"].to_pylist(), settings)


def _store_frames(pending: pa.Table, store: Store, settings: Settings, job: Job) -> Iterator[ImageRecord]:
    for video, group in itertools.groupby(_frames_of(pending), lambda frame: frame.video):
        wanted = list(group)
        times = [each.in_clip.time for each in wanted if each.in_clip.time is not None]
        frames = read_frames(video, [each.number for each in wanted], times or None)
        try:
            for (_, number, in_clip), frame in zip(wanted, frames, strict=True):
                job.monitor.raise_if_stopping()
                own = watched(settings)
                yield store.add(verify_frame(frame, own), frame_fingerprint(in_clip.identity, number), None, own)
                if store.is_full:
                    store.finish_shard()
        except BadVideo:
            raise DataError(f"{video} changed while it was being read. Run the command again.") from None


def _why_unread(error: object) -> Finding:
    if isinstance(error, TooLarge):
        return Finding("image-too-large", error.size_text)
    assert isinstance(error, OSError)
    return Finding("image-missing" if isinstance(error, FileNotFoundError) else "image-unreadable", error.strerror)
