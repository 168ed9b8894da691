"""Reading and parsing the labels of a part."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.building.job import Job
from yoloprep.building.monitor import Monitor
from yoloprep.building.parts import Part
from yoloprep.building.reuse.keys import label_key
from yoloprep.formats import format_named
from yoloprep.formats.interface import MAX_LABEL_BYTES, ParseOptions
from yoloprep.model.labels import LABELS, Labels, labels_array, refused
from yoloprep.storage import files
from yoloprep.storage.entries import TooLarge

BATCH_FILES = 1024
BATCH_BYTES = 2**21


class _Unparsed(NamedTuple):
    row: int
    label_format: str | None  # None if there is nothing to parse
    content: files.Content


def parse_options(part: Part) -> ParseOptions:
    return ParseOptions(kpt_shape=part.facts.keypoints)


def verify_labels(part: Part, job: Job) -> Part:
    pending = part.pending("labels")
    options = parse_options(part)
    job.monitor.advance("labels", len(part.samples) - len(pending))
    rows: list[int] = []
    fingerprints: list[str | None] = []
    parsed = [pa.array([], LABELS)]
    for batch in _batches(_read(part, pending, job.monitor)):
        for label_format in dict.fromkeys(each.label_format for each in batch):
            alike = [each for each in batch if each.label_format == label_format]
            rows += [each.row for each in alike]
            fingerprints += [
                files.checksum(each.content) if isinstance(each.content, bytes) else None for each in alike
            ]
            parsed.append(_parse(label_format, [each.content for each in alike], options))
        job.monitor.advance("labels", len(batch))
    keys = [fingerprint and label_key(options) for fingerprint in fingerprints]
    return (
        part.filled("labels", rows, pa.concat_arrays(parsed))
        .filled("label_fingerprint", rows, pa.array(fingerprints, pa.string()))
        .filled("label_reuse_key", rows, pa.array(keys, pa.string()))
        .with_column("label_data", pa.nulls(len(part.samples), pa.binary()))
    )


def _read(part: Part, pending: np.ndarray, monitor: Monitor) -> Iterator[_Unparsed]:
    paths = part.column("label_path").take(pending).to_pylist()
    formats = part.column("label_format").take(pending).to_pylist()
    shares = part.column("label_data").take(pending).to_pylist()
    own_files = [
        os.fsdecode(path) if path and share is None else None for path, share in zip(paths, shares, strict=True)
    ]
    contents = files.read_each(own_files, MAX_LABEL_BYTES)
    for row, label_format, share, own in zip(pending.tolist(), formats, shares, contents, strict=True):
        monitor.raise_if_stopping()
        content = own if share is None else share
        yield _Unparsed(row, label_format if isinstance(content, bytes) else None, content)


def _batches(labels: Iterable[_Unparsed]) -> Iterator[list[_Unparsed]]:
    batch = []
    size = 0
    for each in labels:
        batch.append(each)
        size += len(each.content) if isinstance(each.content, bytes) else 0
        if len(batch) == BATCH_FILES or size > BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _parse(label_format: str | None, contents: list[files.Content], options: ParseOptions) -> pa.StructArray:
    if label_format is None:
        return labels_array(map(_unread, contents))
    return format_named(label_format).parse([each for each in contents if isinstance(each, bytes)], options)


def _unread(reason: files.Content) -> Labels:
    if isinstance(reason, TooLarge):
        return refused("label-too-large", reason.size_text)
    if isinstance(reason, OSError):
        return refused("label-unreadable", reason.strerror)
    return refused("label-missing")
