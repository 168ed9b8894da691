"""One image's labels as their file states them. Nothing here depends on the image or on the class names."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.model.instances import INSTANCE, Instance


class Labels(NamedTuple):
    instances: Sequence[Instance] = ()
    findings: Sequence[Finding] = ()
    crowds: Sequence[Instance] = ()  # regions of many objects, which training leaves out
    in_pixels: bool = False  # by the format; YOLO text has the units that the settings say
    stated_width: float = 0.0  # of the image that was labelled, where the format says
    stated_height: float = 0.0
    image_id: str | None = None  # the source's own


FINDING = pa.struct([("code", pa.string()), ("before", pa.string()), ("after", pa.string()), ("line", pa.int64())])
LABELS = pa.struct(
    [
        ("instances", pa.list_(INSTANCE)),
        ("findings", pa.list_(FINDING)),
        ("crowds", pa.list_(INSTANCE)),
        ("in_pixels", pa.bool_()),
        ("stated_width", pa.float64()),
        ("stated_height", pa.float64()),
        ("image_id", pa.string()),
    ]
)


def labels_array(labels: Iterable[Labels]) -> pa.StructArray:
    return pa.array([each._replace(findings=finding_rows(each.findings)) for each in labels], LABELS)


def finding_rows(findings: Sequence[Finding]) -> list[Any]:
    """As FINDING. The file and the split are added when they are stored."""
    return [(finding.code, finding.before, finding.after, finding.line) for finding in findings]


def refused(code: str, before: str | None = None, line: int | None = None) -> Labels:
    return Labels(findings=[Finding(code, before, line=line)])
