"""From a source to parts. One worker finds the files, and all of them look at the files' sizes and stamps.

No label is opened here, and only a few deep images.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.building.deep_values import value_range_of
from yoloprep.building.job import Job
from yoloprep.building.parts import SAMPLES, ImageRecord, Part, images_array
from yoloprep.building.workers.helpers import Helpers
from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.labels import Labels, finding_rows, labels_array, refused
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.sources.groups import group_of
from yoloprep.sources.opening import open_dataset
from yoloprep.sources.references import Reference, References
from yoloprep.storage import pathnames
from yoloprep.storage.tree import FileTree, make_stamp
from yoloprep.support.packing import PackedTable
from yoloprep.support.text import path_text

# Parts depend on the dataset alone, so that every runner writes the same index.
PART_ROWS = 4096
MIN_PART_ROWS = 512
MIN_PARTS = 32  # to keep many cores busy, if the dataset has the images


class ListedPart(NamedTuple):
    split: str
    number: int
    references: PackedTable
    stamps: PackedTable | None  # of files in a bucket, whose listing has told them
    facts: DatasetFacts
    findings: list[Finding]


def list_parts(job: Job) -> Iterator[ListedPart]:
    tree = FileTree()
    dataset = open_dataset(tree, job.sources, job.settings)
    PixelFormat.of(dataset.facts).applied_to(job.settings)  # refuses what the source's channels do not allow
    dataset.state(value_range=value_range_of(dataset, job.settings))
    count = sum(map(len, dataset.splits.values()))
    job.monitor.expect("labels", count)
    job.shared(Helpers).start_for(count)
    part_rows = _part_rows(count)
    number = 0
    for split, references in dataset.splits.items():
        for start in range(0, len(references), part_rows):
            job.monitor.raise_if_stopping()
            own = references.take(np.arange(start, min(start + part_rows, len(references))))
            is_remote = any(map(pathnames.is_remote, [*own.images.folders(), *own.labels.folders()]))
            stamps = PackedTable.of(_stamps(tree, own)) if is_remote else None
            findings = dataset.findings if number == 0 else []
            yield ListedPart(split, number, PackedTable.of(own.as_table()), stamps, dataset.facts, findings)
            number += 1


def _part_rows(count: int) -> int:
    """A power of two, so that it seldom changes as a dataset grows."""
    return min(max(2 ** (count // MIN_PARTS).bit_length() // 2, MIN_PART_ROWS), PART_ROWS)


def stamp_part(listed: ListedPart, job: Job) -> Part:
    job.monitor.raise_if_stopping()
    references = References.from_table(listed.references.unpacked())
    stamps = listed.stamps.unpacked() if listed.stamps else _stamps(FileTree(), references)
    images = map(path_text, map(os.fsdecode, references.images.whole().to_pylist()))
    are_frames = references.has("frame").tolist()
    columns = {
        "path": references.sample_paths().whole(),
        "group": [image if is_frame else group_of(image) for image, is_frame in zip(images, are_frames, strict=True)],
        "source": references.column("source").fill_null(0),
        "label_path": references.labels.whole(),
        "label_format": references.label_formats(),
        **{name: references.column(name) for name in ("frame", "in_clip", "label_data")},
        **{name: stamps[name] for name in stamps.column_names},
    }
    arrays = [columns.get(field.name, pa.nulls(len(references), field.type)) for field in SAMPLES]
    part = Part(listed.split, listed.number, pa.table(arrays, schema=SAMPLES), listed.facts, listed.findings)
    return _with_unread_labels_settled(_with_missing_images_settled(part, references), references)


def _stamps(tree: FileTree, references: References) -> pa.Table:
    """They are taken before the files are read: a file that changes in between then looks changed next time."""
    sizes = []
    stamps = []
    label_stamps = []
    for each in references:
        stat = tree.stat(each.image)
        sizes.append(stat and stat.size)
        stamps.append(each.in_clip.identity if each.in_clip else stat and stat.stamp)
        label_stamps.append(_label_stamp(tree, each))
    columns = {"file_bytes": sizes, "stamp": stamps, "label_stamp": label_stamps}
    return pa.table(columns, pa.schema(map(SAMPLES.field, columns)))


def _label_stamp(tree: FileTree, reference: Reference) -> int | None:
    if reference.label_data is not None:
        return make_stamp(reference.label_data)
    stat = tree.stat(reference.label) if reference.label else None
    return stat.stamp if stat else None


def _with_missing_images_settled(part: Part, references: References) -> Part:
    """Nothing needs to be read for an image that is not there."""
    rows = part.pending("file_bytes")
    findings = [Finding("image-missing", each.places_tried) for each in references.take(rows)]
    images = images_array(ImageRecord(finding_rows([finding])) for finding in findings)
    return part.filled("image", rows, images).filled("labels", rows, labels_array([Labels()] * len(rows)))


def _with_unread_labels_settled(part: Part, references: References) -> Part:
    rows = np.flatnonzero(references.has("label") & ~references.has("label_format"))
    refusals = [refused("label-unread", f"named after {path_text(each.image)}") for each in references.take(rows)]
    return part.filled("labels", rows, labels_array(refusals))
