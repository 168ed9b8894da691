"""A part's objects as flat arrays, judged by all that is known before the images are decoded."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.classes import DROPPED, UNKNOWN, ClassMap
from yoloprep.building.ledger import Ledger
from yoloprep.building.parts import Part
from yoloprep.geometry.boxes import centres_of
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

        self.ledger = Ledger(part)
        self.ledger.adopt("labels.findings")
        self._check_units()
        # A row that is not what it seems says nothing about classes either.
        self.believed = ~self.ledger.rejected[self.rows]
        unknown = first_of_each(self.rows, self.believed & (self.classes == UNKNOWN))
        self.report("class-unknown", unknown, self._class_texts(unknown))
        dropped = np.flatnonzero(self.classes == DROPPED)
        self.report("box-remapped-away", dropped, self._class_texts(dropped))

    @property
    def rejected(self) -> np.ndarray:
        """By sample."""
        return self.ledger.rejected

    def report(self, code: str, objects: np.ndarray, before: pa.Array, after: pa.Array | None = None) -> None:
        """A finding for each of these objects."""
        self.ledger.add(code, self.rows[objects], before, after, self.fields.field("line").take(objects))

    def _class_texts(self, objects: np.ndarray) -> pa.Array:
        numbers = self.fields.field("class_id").take(objects).cast(pa.string())
        stated = pc.coalesce(self.fields.field("class_name").take(objects), numbers)
        return pc.binary_join_element_wise("class", stated, " ")

    def _check_units(self) -> None:
        sides = self.boxes_xyxy[:, 2:] - self.boxes_xyxy[:, :2]
        large = (sides > LARGEST_SIDE).any(axis=1) | (np.abs(self.boxes_xyxy) > FARTHEST_EDGE).any(axis=1)
        in_pixels = self.in_pixels[self.rows]
        too_large = first_of_each(self.rows, large & ~in_pixels)
        self.report("label-in-pixels", too_large, box_texts(self.boxes_xyxy[too_large]))
        any_large = np.bincount(self.rows, large, len(self.in_pixels)) > 0
        too_small = first_of_each(self.rows, in_pixels & ~any_large[self.rows] & (sides > 0).all(axis=1))
        self.report("label-not-in-pixels", too_small, box_texts(self.boxes_xyxy[too_small]))


def box_texts(boxes_xyxy: np.ndarray) -> pa.Array:
    """As a YOLO row has them: centre and size."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = centres_of(boxes_xyxy.astype(np.float64)).round(6) + 0  # the sum turns -0 into 0
    return pc.binary_join_element_wise(*(pa.array(column).cast(pa.string()) for column in rounded.T), " ")
