"""Filling in what earlier builds already verified: by stamp where the file is untouched, else by content."""

import json
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.image_files import map_contents
from yoloprep.building.job import Job
from yoloprep.building.memo import Previous
from yoloprep.building.parts import SAMPLES, Part
from yoloprep.building.pixels import limits_of
from yoloprep.storage import files


def recall(part: Part, job: Job) -> Part:
    return part if job.force or job.mode == "check" else job.shared(Recall).fill(part)


class _ByContent:
    """Verified images, to be found by their fingerprints."""

    def __init__(self, images: pa.StructArray) -> None:
        self.images = images
        keys = np.array(images.field("fingerprint").to_pylist(), "S32")
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]
        self.file_sizes = np.unique(np.asarray(images.field("file_bytes")))

    def find(self, fingerprints: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        """Which of them are known, and their images."""
        places = np.searchsorted(self._keys, fingerprints)
        known = np.flatnonzero(places < np.searchsorted(self._keys, fingerprints, side="right"))
        return known, self.images.take(self._order[places[known]])


class Recall:
    """One serves all of a worker's parts."""

    def __init__(self, job: Job) -> None:
        self._job, self._previous, self._lock = job, Previous(job.cache), threading.Lock()
        self._in_shards: _ByContent | None = None

    def fill(self, part: Part) -> Part:
        first, last = part.span()
        nearby = [entry for entry in self._previous.entries if entry["first"] <= last and first <= entry["last"]]
        touched = []
        for entry in sorted(nearby, key=lambda entry: entry["split"] != part.split):
            if (table := self._previous.part(entry)) is not None:
                old = part.with_samples(table.take(pc.index_in(part.column("path"), table["path"].combine_chunks())))
                if entry["kpt_shape"] == json.dumps(part.kpt_shape):
                    part = self._fill_labels(part, old)
                usable, pending = self._usable(old.column("image")), np.asarray(part.column("image").is_null())
                rows = np.flatnonzero(usable & pending & _same(part, old, "stamp"))
                touched.append(old.column("image").filter(usable & pending & ~_same(part, old, "stamp")))
                part = part.filled("image", rows, old.column("image").take(rows))
        return self._fill_by_content(part, touched) if len(part.pending("image")) else part

    def _fill_labels(self, part: Part, old: Part) -> Part:
        same = _same(part, old, "label_stamp") & _same(part, old, "label_path") & _same(part, old, "label_format")
        same = (
            same & np.asarray(part.column("labels").is_null()) & np.asarray(old.column("labels.fingerprint").is_valid())
        )
        rows = np.flatnonzero(same)
        return part.filled("labels", rows, old.column("labels").take(rows))

    def _fill_by_content(self, part: Part, touched: list[pa.Array]) -> Part:
        """Only a file of a size that has been seen before is read, so a cold build reads nothing here."""
        with self._lock:
            if self._in_shards is None:
                receipts = self._previous.receipts()
                self._in_shards = _ByContent(receipts.filter(self._usable(receipts)))
        known = [self._in_shards, _ByContent(pa.concat_arrays([pa.array([], SAMPLES.field("image").type), *touched]))]
        pending = part.pending("image")
        sizes = part.numbers("file_bytes")[pending]
        rows = pending[np.isin(sizes, known[0].file_sizes) | np.isin(sizes, known[1].file_sizes)]
        paths = list(map(os.fsdecode, part.column("path").take(rows).to_pylist()))
        file_sizes = part.numbers("file_bytes")[rows].tolist()
        fingerprints = np.array(list(map_contents(self._fingerprint, paths, file_sizes, self._job.settings)), "S32")
        for images in known:  # the image's own record last, so that it wins
            found, records = images.find(fingerprints)
            part = part.filled("image", rows[found], records)
        return part

    def _fingerprint(self, data: object) -> str:
        self._job.monitor.raise_if_stopping()
        return files.checksum(data) if isinstance(data, bytes) else ""

    def _usable(self, images: pa.StructArray) -> np.ndarray:
        """Which of these records this build's settings would give again."""
        settings, fields = self._job.settings, dict(zip(images.type.names, images.flatten(), strict=True))

        def number(name: str) -> np.ndarray:
            return np.asarray(fields[name].cast(pa.int64()).fill_null(0))

        height, width = number("original_height"), number("original_width")
        stored = (
            self._previous.are_whole(fields["shard"], fields["shard_bytes"])
            & (number("img_size") == settings.img_size)
            & (number("by_area") == ((settings.resize == "area") & (np.maximum(height, width) > settings.img_size)))
            & ((number("deep") == 0) | (number("bit_depth") == (settings.bit_depth or 0)))
            & (number("encoded") == (settings.pixels == "jpeg"))
            & np.isin(number("jpeg_quality"), (0, settings.jpeg_quality))
            & (height * width <= settings.max_megapixels * 1e6)
        )
        return np.asarray(stored | np.asarray(pc.equal(fields["rejected_under"], limits_of(settings)).fill_null(False)))


def _same(new: Part, old: Part, column: str) -> np.ndarray:
    return np.asarray(pc.equal(new.column(column), old.column(column)).fill_null(False))
