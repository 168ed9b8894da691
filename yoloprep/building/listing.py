"""From a source to parts of references. No label is opened here, and only a few deep images."""

import os
from collections.abc import Iterator

import pyarrow as pa

from yoloprep.building.deep_values import value_range_of
from yoloprep.building.job import Job
from yoloprep.building.parts import SAMPLES, ImageRecord, Part, images_array
from yoloprep.findings import Finding
from yoloprep.model.labels import Labels, finding_rows, labels_array, refused
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.model.samples import KEY_FIELDS
from yoloprep.sources.dataset import Reference
from yoloprep.sources.groups import group_of
from yoloprep.sources.opening import open_dataset
from yoloprep.storage.tree import FileTree, make_stamp
from yoloprep.support.text import path_text

# Parts depend on the dataset alone, so that every runner writes the same index.
PART_ROWS = 4096


def list_samples(job: Job) -> Iterator[Part]:
    tree = FileTree()
    dataset = open_dataset(tree, job.sources, job.settings)
    PixelFormat.of(dataset.facts).applied_to(job.settings)  # refuses what the source's channels do not allow
    dataset.state(value_range=value_range_of(dataset, job.settings))
    job.monitor.expect("labels", sum(map(len, dataset.splits.values())))
    number = 0
    for split, references in dataset.splits.items():
        for start in range(0, len(references), PART_ROWS):
            job.monitor.raise_if_stopping()
            own = references[start : start + PART_ROWS]
            findings = dataset.findings if number == 0 else []
            part = Part(split, number, _samples_table(tree, own), dataset.facts, findings)
            yield _with_unread_labels_settled(_with_missing_images_settled(part, own), own)
            number += 1


def _samples_table(tree: FileTree, references: list[Reference]) -> pa.Table:
    """Stamps are taken before the files are read: a file that changes in between then looks changed next time."""
    stats = [tree.stat(each.image) for each in references]
    columns = {
        "path": [os.fsencode(each.path) for each in references],
        **{field.name: [getattr(each, field.name) for each in references] for field in KEY_FIELDS},
        "group": [path_text(each.group) if each.group else group_of(path_text(each.image)) for each in references],
        "source": [each.source for each in references],
        "file_bytes": [stat and stat.size for stat in stats],
        "in_clip": [each.in_clip for each in references],
        "stamp": [
            each.in_clip.identity if each.in_clip else stat and stat.stamp
            for each, stat in zip(references, stats, strict=True)
        ],
        "label_path": [each.label and os.fsencode(each.label) for each in references],
        "label_stamp": [_label_stamp(tree, each) for each in references],
        "label_format": [each.label_format for each in references],
        "label_data": [each.label_data for each in references],
    }
    arrays = [columns[field.name] if field.name in columns else pa.nulls(len(stats), field.type) for field in SAMPLES]
    return pa.table(arrays, schema=SAMPLES)


def _label_stamp(tree: FileTree, reference: Reference) -> int | None:
    if reference.label_data is not None:
        return make_stamp(reference.label_data)
    stat = tree.stat(reference.label) if reference.label else None
    return stat.stamp if stat else None


def _with_missing_images_settled(part: Part, references: list[Reference]) -> Part:
    """Nothing needs to be read for an image that is not there."""
    rows = part.pending("file_bytes")
    findings = [Finding("image-missing", references[row].places_tried) for row in rows]
    images = images_array(ImageRecord(finding_rows([finding])) for finding in findings)
    return part.filled("image", rows, images).filled("labels", rows, labels_array([Labels()] * len(rows)))


def _with_unread_labels_settled(part: Part, references: list[Reference]) -> Part:
    rows = [row for row, each in enumerate(references) if each.label and not each.label_format]
    refusals = [refused("label-unread", f"named after {path_text(references[row].image)}") for row in rows]
    return part.filled("labels", rows, labels_array(refusals))
