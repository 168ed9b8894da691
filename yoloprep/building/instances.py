"""A part's objects as flat arrays, judged by all that is known before the images are decoded."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.classes import DROPPED, UNKNOWN, ClassMap
from yoloprep.building.ledger import Ledger
from yoloprep.building.parts import Part
from yoloprep.geometry.boxes import centres_of
from yoloprep.settings import Settings
from yoloprep.support.ragged import first_of_each, lengths_of, owners_from, starts_of

# Normalised labels stray a little past 0..1, but never this far.
LARGEST_SIDE = 2.0
FARTHEST_EDGE = 8.0
# How far a box's edge may lie from its polygon's.
EDGE_SHARE = 0.2
EDGE_PIXELS = 2.0


class StatedInstances:
    """As the labels state them, with their final classes. Each array has a value for each instance."""

    def __init__(self, part: Part, column: str, class_map: ClassMap) -> None:
        by_sample = part.column(column)
        self._class_map = class_map
        self._instances: pa.StructArray = by_sample.flatten()
        self.rows = owners_from(lengths_of(by_sample))  # the sample of each
        self.boxes_xyxy = np.column_stack([np.asarray(self.field(name)) for name in ("x1", "y1", "x2", "y2")])
        self.sources = part.numbers("source")[self.rows]
        self.classes = class_map.apply(self.sources, self.field("class_id"), self.field("class_name"))

    def field(self, name: str) -> pa.Array:
        """One of model.instances.INSTANCE."""
        return self._instances.field(name)

    def own_names(self, chosen: np.ndarray) -> list[str | None]:
        """Of those whose labels state a number that their source names."""
        stated = zip(self.sources[chosen].tolist(), self.field("class_id").take(chosen).to_pylist(), strict=True)
        return [
            None if number is None else self._class_map.sources[source].own_name(number) for source, number in stated
        ]

    def class_texts(self, chosen: np.ndarray) -> pa.Array:
        numbers = self.field("class_id").take(chosen).cast(pa.string())
        return pc.binary_join_element_wise("class", pc.coalesce(self.field("class_name").take(chosen), numbers), " ")


class JudgedLabels:
    """A part's labels, and the findings about them so far."""

    def __init__(self, part: Part, settings: Settings) -> None:
        self.part = part
        self.settings = settings
        self.class_map = ClassMap(part.facts, settings)
        instances = StatedInstances(part, "labels.instances", self.class_map)
        self.instances = instances
        self.in_pixels = part.numbers("labels.in_pixels").astype(bool) | (settings.label_units == "pixels")  # by sample
        self.ledger = Ledger(part)

        self.ledger.adopt("labels.findings")
        self._check_units()
        self._check_extra_column()
        # By instance. A row that is not what it seems says nothing about classes either.
        self.believed = ~self.ledger.rejected[instances.rows]
        unknown = first_of_each(instances.rows, self.believed & (instances.classes == UNKNOWN))
        self.report("class-unknown", unknown, _with_names(instances.class_texts(unknown), instances.own_names(unknown)))
        dropped = np.flatnonzero(instances.classes == DROPPED)
        self.report("box-remapped-away", dropped, instances.class_texts(dropped))
        self._check_boxes_against_polygons()
        if settings.task == "segment":
            is_bare = self.believed & (instances.classes >= 0) & (lengths_of(instances.field("parts")) == 0)
            bare = first_of_each(instances.rows, is_bare)
            self.report("label-needs-outlines", bare, instances.class_texts(bare))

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

    def _check_extra_column(self) -> None:
        """Nothing is said until planning has seen the whole dataset."""
        has_track_ids = self.part.facts.has_track_ids
        extras = self.instances.field("extra_column")
        if has_track_ids is None or extras.null_count == len(extras):
            return
        values = np.asarray(extras.fill_null(-1))
        faults = {"label-confidence": (values >= 0) & (values <= 1), "label-malformed": values > 1}
        for code, applies in ({"label-track-id": values >= 0} if has_track_ids else faults).items():
            firsts = first_of_each(self.instances.rows, applies)
            texts = extras.take(firsts).cast(pa.string())
            if code == "label-malformed":
                texts = pc.binary_join_element_wise("an extra column of", texts, " ")
            self.report(code, firsts, texts)

    @np.errstate(all="ignore")
    def _check_boxes_against_polygons(self) -> None:
        """Only a format that states both can have them differ, and those are in pixels."""
        parts = self.instances.field("parts")
        outlined = np.flatnonzero((lengths_of(parts) > 0) & self.believed & self.in_pixels[self.instances.rows])
        if not len(outlined):
            return
        parts = parts.take(outlined)
        points_xy = np.asarray(parts.flatten().flatten()).reshape(-1, 2)
        firsts = starts_of(parts.flatten())[starts_of(parts)[:-1]] // 2
        hulls = np.hstack([np.minimum.reduceat(points_xy, firsts), np.maximum.reduceat(points_xy, firsts)])
        boxes = self.instances.boxes_xyxy[outlined]
        tolerances = np.tile(EDGE_SHARE * (hulls[:, 2:] - hulls[:, :2]) + EDGE_PIXELS, 2)
        differ = (np.abs(boxes - hulls) > tolerances).any(axis=1)
        texts = [
            "the box {:g} {:g} {:g} {:g}, around a polygon of {:g} {:g} {:g} {:g}".format(*corners)
            for corners in np.hstack([boxes, hulls])[differ].round(1).tolist()
        ]
        self.report("box-polygon-mismatch", outlined[differ], pa.array(texts, pa.string()))


def _with_names(texts: pa.Array, names: list[str | None]) -> pa.Array:
    pairs = zip(texts.to_pylist(), names, strict=True)
    return pa.array([text if name is None else f"{text} ({name})" for text, name in pairs], pa.string())


@np.errstate(over="ignore", invalid="ignore")
def box_texts(boxes_xyxy: np.ndarray) -> pa.Array:
    """As a YOLO row has them: centre and size."""
    rounded = centres_of(boxes_xyxy.astype(np.float64)).round(6) + 0  # the sum turns -0 into 0
    return pc.binary_join_element_wise(*(pa.array(column).cast(pa.string()) for column in rounded.T), " ")
