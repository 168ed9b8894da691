"""A part's objects as flat arrays, judged by all that is known before the images are decoded."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from yoloprep.building.classes import DROPPED, UNKNOWN, ClassMap
from yoloprep.building.parts import Part
from yoloprep.findings import Finding, rejects
from yoloprep.ragged import first_of_each, starts_of
from yoloprep.settings import Settings

# Normalised labels stray a little past 0..1, never this far.
LARGEST_SIDE, FARTHEST_EDGE = 2.0, 8.0


class Objects:
    def __init__(self, part: Part, settings: Settings) -> None:
        self.part = part
        lists = part.column("labels.objects")
        self.fields: pa.StructArray = lists.flatten()
        self.rows = np.repeat(np.arange(len(lists)), np.diff(starts_of(lists)))  # the sample of each object
        self.boxes_xyxy = np.column_stack([np.asarray(self.fields.field(name)) for name in ("x1", "y1", "x2", "y2")])
        self.classes = ClassMap(part.names, settings).apply(
            self.fields.field("class_id"), self.fields.field("class_name")
        )
        pixel_format = part.numbers("labels.in_pixels").astype(bool)
        self.in_pixels = pixel_format | (settings.label_units == "pixels")  # by sample

        self.findings: dict[int, list[Finding]] = {}  # by sample
        self.rejected = np.zeros(len(lists), bool)
        self.adopt_findings("labels.findings", self.label_paths)
        self._check_units()
        unknown = first_of_each(self.rows, self.classes == UNKNOWN)
        self.report("class-unknown", unknown, map(self._class_text, unknown))
        dropped = np.flatnonzero(self.classes == DROPPED)
        self.report("box-remapped-away", dropped, map(self._class_text, dropped))

    @cached_property
    def paths(self) -> list[str | None]:
        return self.part.paths()

    @cached_property
    def label_paths(self) -> list[str | None]:
        return [label or image for label, image in zip(self.part.paths("label_path"), self.paths, strict=True)]

    def add(self, row: int | np.integer, finding: Finding) -> None:
        located = finding._replace(file=finding.file or self.label_paths[row], split=self.part.split)
        self.findings.setdefault(int(row), []).append(located)
        self.rejected[row] |= rejects(finding.code)

    def adopt_findings(self, column: str, paths: list[str | None]) -> None:
        lists = self.part.column(column)
        rows = np.flatnonzero(np.diff(starts_of(lists)))
        for row, findings in zip(rows, lists.take(rows).to_pylist(), strict=True):
            for finding in findings:
                self.add(row, Finding(**finding, file=paths[row]))

    def report(
        self, code: str, objects: np.ndarray, before: Iterable[str], after: Iterable[str | None] | None = None
    ) -> None:
        """A finding for each of these objects."""
        lines = self.fields.field("line").take(objects).to_pylist()
        for row, line, old, new in zip(self.rows[objects], lines, before, after or [None] * len(lines), strict=True):
            self.add(row, Finding(code, old, new, line))

    def _class_text(self, index: np.integer) -> str:
        name = self.fields.field("class_name")[index].as_py()
        return f"class {self.fields.field('class_id')[index].as_py() if name is None else name}"

    def _check_units(self) -> None:
        sides = self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]
        large = (sides > LARGEST_SIDE).any(axis=1) | (np.abs(self.boxes_xyxy) > FARTHEST_EDGE).any(axis=1)
        in_pixels = self.in_pixels[self.rows]
        too_large = first_of_each(self.rows, large & ~in_pixels)
        self.report("label-in-pixels", too_large, map(box_text, self.boxes_xyxy[too_large]))
        any_large = np.bincount(self.rows, large, len(self.in_pixels)) > 0
        too_small = first_of_each(self.rows, in_pixels & ~any_large[self.rows] & (sides > 0).all(axis=1))
        self.report("label-not-in-pixels", too_small, map(box_text, self.boxes_xyxy[too_small]))


def box_text(box_xyxy: np.ndarray) -> str:
    """As a YOLO row has it: centre and size."""
    x1, y1, x2, y2 = box_xyxy.tolist()
    return " ".join(f"{round(value, 6) + 0:g}" for value in ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1))
