"""A part's objects as flat arrays, judged by all that is known before the images are decoded."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.classes import DROPPED, UNKNOWN, ClassMap
from yoloprep.building.ledger import Ledger
from yoloprep.building.parts import Part
from yoloprep.geometry.boxes import centres_of
from yoloprep.settings import Settings
from yoloprep.support.ragged import first_of_each, lengths_of, owners_from

# Normalised labels stray a little past 0..1, but never this far.
LARGEST_SIDE = 2.0
FARTHEST_EDGE = 8.0


class StatedInstances:
    """As the labels state them, with their final classes. Each array has a value for each instance."""

    def __init__(self, by_sample: pa.ListArray, class_map: ClassMap) -> None:
        self._instances: pa.StructArray = by_sample.flatten()
        self.rows = owners_from(lengths_of(by_sample))  # the sample of each
        self.boxes_xyxy = np.column_stack([np.asarray(self.field(name)) for name in ("x1", "y1", "x2", "y2")])
        self.classes = class_map.apply(self.field("class_id"), self.field("class_name"))

    def field(self, name: str) -> pa.Array:
        """One of model.instances.INSTANCE."""
        return self._instances.field(name)

    def class_texts(self, chosen: np.ndarray) -> pa.Array:
        numbers = self.field("class_id").take(chosen).cast(pa.string())
        return pc.binary_join_element_wise("class", pc.coalesce(self.field("class_name").take(chosen), numbers), " ")


class JudgedLabels:
    """A part's labels, and the findings about them so far."""

    def __init__(self, part: Part, settings: Settings) -> None:
        self.part = part
        self.class_map = ClassMap(part.facts.names, settings)
        instances = StatedInstances(part.column("labels.instances"), self.class_map)
        self.instances = instances
        self.in_pixels = part.numbers("labels.in_pixels").astype(bool) | (settings.label_units == "pixels")  # by sample
        self.ledger = Ledger(part)

        self.ledger.adopt("labels.findings")
        self._check_units()
        # By instance. A row that is not what it seems says nothing about classes either.
        self.believed = ~self.ledger.rejected[instances.rows]
        unknown = first_of_each(instances.rows, self.believed & (instances.classes == UNKNOWN))
        self.report("class-unknown", unknown, instances.class_texts(unknown))
        dropped = np.flatnonzero(instances.classes == DROPPED)
        self.report("box-remapped-away", dropped, instances.class_texts(dropped))

    def report(self, code: str, chosen: np.ndarray, before: pa.Array, after: pa.Array | None = None) -> None:
        """A finding for each of these instances."""
        self.ledger.add(code, self.instances.rows[chosen], before, after, self.instances.field("line").take(chosen))

    def _check_units(self) -> None:
        rows = self.instances.rows
        boxes_xyxy = self.instances.boxes_xyxy
        sides = boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]
        is_large = (sides > LARGEST_SIDE).any(axis=1) | (np.abs(boxes_xyxy) > FARTHEST_EDGE).any(axis=1)
        in_pixels = self.in_pixels[rows]
        too_large = first_of_each(rows, is_large & ~in_pixels)
        self.report("label-in-pixels", too_large, box_texts(boxes_xyxy[too_large]))

        sample_has_large = np.bincount(rows, is_large, len(self.in_pixels)) > 0
        too_small = first_of_each(rows, in_pixels & ~sample_has_large[rows] & (sides > 0).all(axis=1))
        self.report("label-not-in-pixels", too_small, box_texts(boxes_xyxy[too_small]))


@np.errstate(over="ignore", invalid="ignore")
def box_texts(boxes_xyxy: np.ndarray) -> pa.Array:
    """As a YOLO row has them: centre and size."""
    rounded = centres_of(boxes_xyxy.astype(np.float64)).round(6) + 0  # the sum turns -0 into 0
    return pc.binary_join_element_wise(*(pa.array(column).cast(pa.string()) for column in rounded.T), " ")
