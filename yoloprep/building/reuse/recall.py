"""Filling in what earlier builds already verified: by stamp where the file is untouched, else by content."""

import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.image_files import map_contents
from yoloprep.building.job import Job
from yoloprep.building.labels import parse_options
from yoloprep.building.parts import IMAGE, Part, frame_fingerprint
from yoloprep.building.reuse.keys import key_holds, label_key
from yoloprep.building.reuse.memo import Previous, are_equal
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.support.ragged import lengths_of, owners_from

_FINGERPRINT = "S32"


def recall(part: Part, job: Job) -> Part:
    if job.force or job.mode == "check":
        return part
    return job.shared(Recall).fill(part, PixelFormat.of(part.facts).applied_to(job.settings))


class _ByContent:
    """Verified images, to be found by their fingerprints."""

    def __init__(self, images: pa.StructArray) -> None:
        self._images = images
        fingerprints = np.array(images.field("fingerprint").to_pylist(), _FINGERPRINT)
        self._order = np.argsort(fingerprints, kind="stable")
        self._sorted = fingerprints[self._order]
        self.file_sizes = np.unique(np.asarray(images.field("file_bytes")))

    def find(self, fingerprints: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        """Which of them are known, and their images."""
        places = np.searchsorted(self._sorted, fingerprints)
        known = np.flatnonzero(places < np.searchsorted(self._sorted, fingerprints, side="right"))
        return known, self._images.take(self._order[places[known]])


class Recall:
    """One serves all of a worker's parts."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._previous = Previous(job.cache)
        self._lock = threading.Lock()
        self._in_shards: _ByContent | None = None

    def fill(self, part: Part, settings: Settings) -> Part:
        touched = [pa.array([], IMAGE)]  # the records of files whose stamps have changed, though their bytes may not
        for table in self._previous.parts_that_overlap(part):
            rows_by_path = pc.index_in(part.column("path"), table["path"].combine_chunks())
            old = part.with_samples(table.take(rows_by_path))
            part = _with_old_labels(part, old)
            images = old.column("image")
            is_candidate = part.is_pending("image") & self._are_usable(images, settings)
            is_untouched = _same(part, old, "stamp")
            touched.append(images.filter(is_candidate & ~is_untouched))
            rows = np.flatnonzero(is_candidate & is_untouched)
            part = part.filled("image", rows, images.take(rows))
        if not part.is_pending("image").any():
            return part
        return self._fill_by_content(part, _ByContent(pa.concat_arrays(touched)), settings)

    def _fill_by_content(self, part: Part, touched: _ByContent, settings: Settings) -> Part:
        """Only a file of a size that has been seen before is read, so a cold build reads nothing here."""
        in_shards = self._images_in_shards(settings)
        is_frame = ~part.is_pending("in_clip")
        frames = np.flatnonzero(part.is_pending("image") & is_frame)
        pending = np.flatnonzero(part.is_pending("image") & ~is_frame)
        sizes = part.numbers("file_bytes")
        rows = pending[np.isin(sizes[pending], in_shards.file_sizes) | np.isin(sizes[pending], touched.file_sizes)]
        paths = list(map(os.fsdecode, part.column("path").take(rows).to_pylist()))
        read = map_contents(self._fingerprint, paths, sizes[rows].tolist(), self._job.settings)
        of_frames = map(frame_fingerprint, *(part.numbers(name)[frames].tolist() for name in ("stamp", "frame")))
        fingerprints = np.array([*read, *of_frames], _FINGERPRINT)
        rows = np.concatenate([rows, frames])
        for known in (in_shards, touched):  # the image's own record last, so that it wins
            found, records = known.find(fingerprints)
            part = part.filled("image", rows[found], records)
        return part

    def _images_in_shards(self, settings: Settings) -> _ByContent:
        with self._lock:
            if self._in_shards is None:
                receipts = self._previous.receipts()
                self._in_shards = _ByContent(receipts.filter(self._are_usable(receipts, settings)))
            return self._in_shards

    def _fingerprint(self, content: files.Content) -> str:
        self._job.monitor.raise_if_stopping()
        return files.checksum(content) if isinstance(content, bytes) else ""

    def _are_usable(self, images: pa.StructArray, settings: Settings) -> np.ndarray:
        """Which of these records this build would make again, and whose pixels are still there."""
        fields = dict(zip(IMAGE.names, images.flatten(), strict=True))
        keys = fields["reuse_key"].dictionary_encode()
        holds = pa.array([key_holds(key, settings) for key in keys.dictionary.to_pylist()], pa.bool_())
        was_rejected = np.asarray(fields["height"].is_null())
        has_pixels = self._previous.are_whole(fields["shard"], fields["shard_bytes"])
        tiles = fields["tiles"].flatten()
        are_lost = ~self._previous.are_whole(tiles.field("shard"), tiles.field("shard_bytes"))
        has_pixels = has_pixels & (np.bincount(owners_from(lengths_of(fields["tiles"])), are_lost, len(images)) == 0)
        has_thumbnail = self._previous.are_whole(fields["thumbnails"], fields["thumbnails_bytes"])
        is_there = was_rejected | (has_pixels & has_thumbnail)
        return np.asarray(holds.take(keys.indices).fill_null(False)) & is_there


def _with_old_labels(part: Part, old: Part) -> Part:
    same_file = _same(part, old, "label_path") & _same(part, old, "label_stamp") & _same(part, old, "label_format")
    same_key = are_equal(old.column("label_reuse_key"), label_key(parse_options(part)))
    rows = np.flatnonzero(part.is_pending("labels") & same_file & same_key)
    for name in ("labels", "label_fingerprint", "label_reuse_key"):
        part = part.filled(name, rows, old.column(name).take(rows))
    return part


def _same(new: Part, old: Part, column: str) -> np.ndarray:
    return are_equal(new.column(column), old.column(column))
