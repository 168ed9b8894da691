"""Reading and parsing the labels of a part."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.building.job import Job, Monitor
from yoloprep.building.parts import LABELS, Part, finding_rows
from yoloprep.storage import files
from yoloprep.storage.entries import TooLarge
from yoloprep.verify.box_list import parse_box_list
from yoloprep.verify.coco_json import parse_coco
from yoloprep.verify.labels import MAX_LABEL_BYTES, Labels, refused
from yoloprep.verify.voc_xml import parse_voc
from yoloprep.verify.yolo_text import parse_yolo

_OTHER_PARSERS = {"voc": parse_voc, "coco": parse_coco, "box-list": parse_box_list}
BATCH_FILES, BATCH_BYTES = 1024, 2**21


class Unparsed(NamedTuple):
    row: int
    label_format: str
    data: Any  # bytes, or why there are none

    def is_yolo_text(self) -> bool:
        return self.label_format == "yolo" and isinstance(self.data, bytes)


def verify_labels(part: Part, job: Job) -> Part:
    pending, rows, parsed = part.pending("labels"), [], [pa.array([], LABELS)]
    job.monitor.advance("labels", len(part.samples) - len(pending))
    for batch in _batches(_read(part, pending, job.monitor)):
        texts, others = [each for each in batch if each.is_yolo_text()], [e for e in batch if not e.is_yolo_text()]
        rows += [each.row for each in (*texts, *others)]
        parsed += [_parse_texts([each.data for each in texts], part), pa.array(map(_parse_other, others), LABELS)]
        job.monitor.advance("labels", len(batch))
    part = part.filled("labels", rows, pa.concat_arrays(parsed))
    return part.with_column("label_data", pa.nulls(len(part.samples), pa.binary()))


def _read(part: Part, pending: np.ndarray, monitor: Monitor) -> Iterator[Unparsed]:
    paths, formats, shares = (
        part.column(name).take(pending).to_pylist() for name in ("label_path", "label_format", "label_data")
    )
    own_files = [
        os.fsdecode(path) if path and share is None else None for path, share in zip(paths, shares, strict=True)
    ]
    contents = files.read_each(own_files, MAX_LABEL_BYTES)
    for row, label_format, share, content in zip(pending.tolist(), formats, shares, contents, strict=True):
        monitor.raise_if_stopping()
        yield Unparsed(row, label_format, content if share is None else share)


def _batches(labels: Iterable[Unparsed]) -> Iterator[list[Unparsed]]:
    batch, size = [], 0
    for each in labels:
        batch.append(each)
        size += len(each.data) if isinstance(each.data, bytes) else 0
        if len(batch) == BATCH_FILES or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _parse_texts(texts: list[bytes], part: Part) -> pa.Array:
    objects, findings = parse_yolo(texts, part.kpt_shape if part.kpt_shape != (0, 0) else None)
    rest = pa.array([_row(Labels([], each), text) for each, text in zip(findings, texts, strict=True)], LABELS)
    return pa.StructArray.from_arrays([objects, *rest.flatten()[1:]], fields=list(LABELS))


def _parse_other(label: Unparsed) -> tuple[Any, ...]:
    if label.data is None:
        return _row(refused("label-missing"))
    if isinstance(label.data, TooLarge):
        return _row(refused("label-too-large", label.data.size_text))
    if isinstance(label.data, OSError):
        return _row(refused("label-unreadable", label.data.strerror))
    return _row(_OTHER_PARSERS[label.label_format](label.data), label.data)


def _row(labels: Labels, data: bytes | None = None) -> tuple[Any, ...]:
    return labels.objects, finding_rows(labels.findings), *labels[2:], None if data is None else files.checksum(data)
