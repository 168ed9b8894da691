"""Decoding a shard's images and writing them in one step, so that pixels never cross a shuffle."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from yoloprep.building.image_files import map_contents
from yoloprep.building.job import Job
from yoloprep.building.parts import ImageRecord, frame_fingerprint, in_order
from yoloprep.building.planning import PendingImage, ShardShare
from yoloprep.building.reuse.keys import watched
from yoloprep.building.spill import SpilledPart, restore_facts
from yoloprep.building.storing import Store
from yoloprep.errors import DataError
from yoloprep.findings import Finding
from yoloprep.model.labels import finding_rows
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings
from yoloprep.storage import files, pathnames
from yoloprep.storage.entries import TooLarge
from yoloprep.storage.video import BadVideo, read_frames
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.verify.images import verify_frame, verify_image
from yoloprep.verify.jpeg import PHOTO_MEMORY


class StoredShare(NamedTuple):
    """What became of the images that one part sent to one shard."""

    part: SpilledPart
    images: list[PendingImage]
    records: list[ImageRecord]


def write_shard(unordered: Iterable[ShardShare], job: Job, behind: WriteBehind) -> list[StoredShare]:
    """The shard and its receipt are there once `behind` has caught up. A long run of frames fills several."""
    shares = in_order(unordered, lambda share: share.part.number)
    stored = {share.part.number: StoredShare(share.part, [], []) for share in shares}
    work = [(share.part.number, image) for share in shares for image in share.images]
    if not work:
        return list(stored.values())
    are_frames = work[0][1].in_clip is not None
    # Files go in a fixed order that is not the source's, so that a retry writes the same shard.
    work.sort(key=lambda item: _place_in_video(item[1]) if are_frames else hash((item[0], item[1].row)))
    settings = PixelFormat.of(restore_facts(shares[0].part, job)).applied_to(job.settings)
    with Store(job, behind) as store:
        records = (_store_frames if are_frames else _store_files)([image for _, image in work], store, settings, job)
        try:
            for (part_number, image), record in zip(work, records, strict=True):
                stored[part_number].images.append(image)
                stored[part_number].records.append(record)
                job.monitor.advance("images")
        finally:
            PHOTO_MEMORY.clear()
        store.finish_shard()
    return list(stored.values())


def _place_in_video(image: PendingImage) -> tuple[bytes, int | None]:
    return pathnames.dirname(image.path), image.frame


def _store_files(images: list[PendingImage], store: Store, settings: Settings, job: Job) -> Iterator[ImageRecord]:
    def verify(content: files.Content) -> ImageRecord:
        job.monitor.raise_if_stopping()
        if not isinstance(content, bytes):
            return ImageRecord(finding_rows([_why_unread(content)]))
        own = watched(settings)
        with closing(verify_image(content, own)) as pieces:
            return store.add(pieces, files.checksum(content), content, own)

    paths = [os.fsdecode(image.path) for image in images]
    return map_contents(verify, paths, [image.file_bytes for image in images], settings)


def _store_frames(images: list[PendingImage], store: Store, settings: Settings, job: Job) -> Iterator[ImageRecord]:
    for video, group in itertools.groupby(images, lambda image: os.fsdecode(pathnames.dirname(image.path))):
        wanted = [(image.frame, image.in_clip) for image in group if image.frame is not None and image.in_clip]
        times = [in_clip.time for _, in_clip in wanted if in_clip.time is not None]
        frames = read_frames(video, [number for number, _ in wanted], times or None)
        try:
            for (number, in_clip), frame in zip(wanted, frames, strict=True):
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
