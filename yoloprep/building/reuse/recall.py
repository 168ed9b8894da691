"""Filling in what earlier builds already verified: by stamp where the file is untouched, else by content."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.image_files import map_contents
from yoloprep.building.job import Job
from yoloprep.building.labels import parse_options
from yoloprep.building.parts import IMAGE, Part, frame_fingerprint
from yoloprep.building.reuse.keys import label_key
from yoloprep.building.reuse.memo import Previous, are_equal
from yoloprep.building.reuse.receipts import Receipts
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings
from yoloprep.storage import files

_OF_NO_FILE = "0" * 32  # in place of a fingerprint


def recall(part: Part, job: Job) -> Part:
    if job.force or job.mode == "check":
        return part
    settings = PixelFormat.of(part.facts).applied_to(job.settings)
    previous = job.shared(_previous_of)
    touched = [pa.array([], IMAGE)]  # the records of files whose stamps have changed, though their bytes may not
    for table in previous.parts_that_overlap(part):
        rows_by_path = pc.index_in(part.column("path"), table["path"].combine_chunks())
        old = part.with_samples(table.take(rows_by_path))
        part = _with_old_labels(part, old)
        images = old.column("image")
        is_candidate = part.is_pending("image") & previous.are_usable(images, settings)
        is_untouched = _same(part, old, "stamp")
        touched.append(images.filter(is_candidate & ~is_untouched))
        rows = np.flatnonzero(is_candidate & is_untouched)
        part = part.filled("image", rows, images.take(rows))
    if not part.is_pending("image").any():
        return part
    return _filled_by_content(part, pa.concat_arrays(touched), settings, job)


def _previous_of(job: Job) -> Previous:
    return Previous(job.cache)


def _filled_by_content(part: Part, touched: pa.StructArray, settings: Settings, job: Job) -> Part:
    """Only a file of a size that has been seen before is read, so a cold build reads nothing here."""
    is_frame = ~part.is_pending("in_clip")
    frames = np.flatnonzero(part.is_pending("image") & is_frame)
    rows = np.flatnonzero(part.is_pending("image") & ~is_frame)
    sizes = part.numbers("file_bytes")
    is_in_a_shard = job.in_the_leader(_are_sizes_in_shards, settings, sizes[rows])
    rows = rows[is_in_a_shard | np.isin(sizes[rows], np.asarray(touched.field("file_bytes")))]

    def fingerprint(content: files.Content) -> str:
        job.monitor.raise_if_stopping()
        return files.checksum(content) if isinstance(content, bytes) else _OF_NO_FILE

    paths = list(map(os.fsdecode, part.column("path").take(rows).to_pylist()))
    of_files = map_contents(fingerprint, paths, sizes[rows].tolist(), job.settings)
    of_frames = map(frame_fingerprint, *(part.numbers(name)[frames].tolist() for name in ("stamp", "frame")))
    fingerprints = pa.array([*of_files, *of_frames], pa.string())
    rows = np.concatenate([rows, frames])

    own_records = pc.index_in(fingerprints, touched.field("fingerprint"))
    is_new = np.asarray(own_records.is_null())
    part = part.filled("image", rows[~is_new], touched.take(own_records.drop_null()))
    found, records = job.in_the_leader(_find_in_shards, settings, fingerprints.filter(is_new).to_pylist())
    return part.filled("image", rows[is_new][found], records)


def _are_sizes_in_shards(job: Job, settings: Settings, sizes: np.ndarray) -> np.ndarray:
    known = job.shared(_receipts_of, settings).file_sizes
    return np.asarray(known.searchsorted(sizes) < known.searchsorted(sizes, "right"))


def _find_in_shards(job: Job, settings: Settings, fingerprints: list[str]) -> tuple[list[int], pa.Array]:
    return job.shared(_receipts_of, settings).find(fingerprints)


def _receipts_of(job: Job, settings: Settings) -> Receipts:
    return Receipts(job.shared(_previous_of), settings)


def _with_old_labels(part: Part, old: Part) -> Part:
    same_file = _same(part, old, "label_path") & _same(part, old, "label_stamp") & _same(part, old, "label_format")
    same_key = are_equal(old.column("label_reuse_key"), label_key(parse_options(part)))
    rows = np.flatnonzero(part.is_pending("labels") & same_file & same_key)
    for name in ("labels", "label_fingerprint", "label_reuse_key"):
        part = part.filled(name, rows, old.column(name).take(rows))
    return part


def _same(new: Part, old: Part, column: str) -> np.ndarray:
    return are_equal(new.column(column), old.column(column))
