"""Labels as their file states them, whatever its format. Nothing here depends on the image or on the class names."""

from typing import Any, NamedTuple, Self

import pyarrow as pa

from yoloprep.findings import Finding

MAX_LABEL_BYTES = 64 * 2**20


class Object(NamedTuple):
    line: int | None
    class_id: int | None  # one of these two is set
    class_name: str | None
    x1: float
    y1: float
    x2: float
    y2: float
    polygon: list[float]  # x, y, x, y...
    keypoints: list[float]  # x, y, visibility...
    could_be_pose: bool = False  # a polygon whose numbers also read well as a box with keypoints

    @classmethod
    def between(cls, line: int | None, class_id: int | None, class_name: str | None, *corners: float) -> Self:
        """A box from any two opposite corners: tools record them in the order of the drag."""
        x1, y1, x2, y2 = corners
        return cls(line, class_id, class_name, min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2), [], [])


# The same, as Arrow holds it.
OBJECT = pa.struct(
    [
        ("line", pa.int64()),
        ("class_id", pa.int64()),
        ("class_name", pa.string()),
        *((corner, pa.float64()) for corner in ("x1", "y1", "x2", "y2")),
        ("polygon", pa.list_(pa.float32())),
        ("keypoints", pa.list_(pa.float32())),
        ("could_be_pose", pa.bool_()),
    ]
)


class Labels(NamedTuple):
    objects: list[Object]
    findings: list[Finding]
    in_pixels: bool = False  # by the format; YOLO text has the units that the settings say
    stated_width: float = 0.0  # of the image that was labelled, where the format says
    stated_height: float = 0.0


def is_class_number(value: Any) -> Any:
    """Of a float, or of each in an array."""
    return (value >= 0) & (value < 2**31) & (value % 1 == 0)


def refused(code: str, before: str | None = None, line: int | None = None, after: str | None = None) -> Labels:
    return Labels([], [Finding(code, before, after, line)])
