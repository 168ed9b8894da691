"""The objects in images, in their three forms: one as a parser states it, many in Arrow, and many as flat arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.geometry.masks import Mask
from yoloprep.support.ragged import empty_lists, lengths_of, lists_of, owners_from, ranks_within, starts_from, starts_of


class Instance(NamedTuple):
    """One object, in its label file's own units. Every object has a box, and may have other shapes beside it."""

    x1: float
    y1: float
    x2: float
    y2: float
    class_id: int | None = None  # one of these two is set
    class_name: str | None = None
    line: int | None = None
    source_id: str | None = None  # of the annotation or the track
    parts: Sequence[Sequence[float]] = ()  # of its polygon, each as x, y, x, y...
    mask: Mask | None = None
    keypoints: Sequence[float] = ()  # x, y, visibility...
    keypoint_names: Sequence[str] = ()  # where the file names its points, in place of giving all of them in order
    oriented: bool = False  # its one part is the four corners of an oriented box
    could_be_pose: bool = False  # its polygon's numbers also read well as a box with keypoints
    extra_column: float | None = None  # of a YOLO row: a confidence or a track's id, as the whole dataset shows

    @classmethod
    def between(cls, corners: Sequence[float], **rest: Any) -> Self:
        """A box from any two opposite corners: tools record them in the order of the drag."""
        x1, y1, x2, y2 = corners
        if x1 > x2:  # not min and max, which can lose a NaN
            x1, x2 = x2, x1
        if y1 > y2:
            y1, y2 = y2, y1
        return cls(x1, y1, x2, y2, **rest)

    @classmethod
    def around(cls, parts: Sequence[Sequence[float]], **rest: Any) -> Self:
        """A polygon, with the box that holds it."""
        xs = [x for part in parts for x in part[::2]]
        ys = [y for part in parts for y in part[1::2]]
        return cls(min(xs), min(ys), max(xs), max(ys), parts=parts, **rest)


POINTS = pa.list_(pa.float32())
MASK = pa.struct([("height", pa.int32()), ("width", pa.int32()), ("counts", pa.string())])
PART_SPANS = pa.list_(pa.list_(pa.int32(), 2))
INSTANCE = pa.struct(
    [
        *((corner, pa.float64()) for corner in ("x1", "y1", "x2", "y2")),
        ("class_id", pa.int64()),
        ("class_name", pa.string()),
        ("line", pa.int64()),
        ("source_id", pa.string()),
        ("parts", pa.list_(POINTS)),
        ("mask", MASK),
        ("keypoints", POINTS),
        ("keypoint_names", pa.list_(pa.string())),
        ("oriented", pa.bool_()),
        ("could_be_pose", pa.bool_()),
        ("extra_column", pa.float64()),
    ]
)


def instances_from_columns(count: int, **columns: Any) -> pa.StructArray:
    """For a parser that works on whole arrays. A field that it leaves out gets `Instance`'s default."""

    def default(field: pa.Field) -> Any:
        if pa.types.is_list(field.type):
            return empty_lists(count, field.type)
        return np.zeros(count, bool) if field.type == pa.bool_() else pa.nulls(count, field.type)

    arrays = [columns[field.name] if field.name in columns else default(field) for field in INSTANCE]
    return pa.StructArray.from_arrays(arrays, fields=list(INSTANCE))


def joined_parts(parts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each object's parts as one polygon, and the span of each part among that polygon's points.

    After each of several parts comes its own first point and then the polygon's, so that a reader who knows of no parts
    still gets the right area.
    """
    part_counts = lengths_of(parts)
    owners = owners_from(part_counts)
    points_xy = np.asarray(parts.flatten().flatten()).reshape(-1, 2)
    sizes = lengths_of(parts.flatten()) // 2
    first_points = starts_from(sizes)[:-1]
    first_parts = starts_from(part_counts)[:-1][owners]

    is_bridged = part_counts[owners] > 1
    joined_sizes = sizes + 2 * is_bridged
    joined_starts = starts_from(joined_sizes)
    if is_bridged.any():
        picks = np.repeat(first_points, joined_sizes) + ranks_within(joined_sizes)
        ends = joined_starts[1:][is_bridged]
        picks[ends - 2] = first_points[is_bridged]
        picks[ends - 1] = first_points[first_parts[is_bridged]]
        points_xy = points_xy[picks]

    polygon_sizes = np.diff(joined_starts[starts_from(part_counts)])
    firsts = joined_starts[:-1] - joined_starts[first_parts]
    polygons = lists_of(points_xy.ravel(), 2 * polygon_sizes)
    # A YOLO row has one polygon, so an export writes the bridges too.
    return polygons, pc.if_else(
        part_counts > 1, part_spans(firsts, firsts + sizes, part_counts), bridged_parts(polygons)
    )


def bridged_parts(polygons: pa.Array) -> pa.Array:
    """The spans of the parts that `joined_parts` joined. A polygon that does not follow its pattern is one part."""
    sizes = lengths_of(polygons) // 2
    starts = starts_from(sizes)
    points = np.asarray(polygons.flatten()).view(np.int64)  # x and y as one number

    # A part's bridge ends where the polygon returns to its first point, and does not stay there.
    at_first_point = points == np.repeat(points[starts[:-1][sizes > 0]], sizes[sizes > 0])
    stays = np.append(at_first_point[1:], False)
    stays[starts[1:][sizes > 0] - 1] = False
    returns = np.flatnonzero(at_first_point & ~stays)
    owners = np.searchsorted(starts, returns, side="right") - 1
    is_return = returns > starts[owners]
    returns, owners = returns[is_return], owners[is_return]

    firsts = np.maximum(np.append(0, returns[:-1] + 1), starts[owners])[: len(returns)]
    ends = returns - 1
    fits = (ends - firsts >= 3) & (points[ends] == points[firsts])
    part_counts = np.bincount(owners, minlength=len(sizes))
    covered = np.bincount(owners, fits * (ends - firsts + 2), len(sizes))
    is_joined = (part_counts > 1) & (covered == sizes)

    part_counts = np.where(is_joined, part_counts, sizes > 0)
    part_owners = owners_from(part_counts)
    span_firsts = np.zeros(len(part_owners), np.int64)
    span_ends = sizes[part_owners]
    span_firsts[is_joined[part_owners]] = (firsts - starts[owners])[is_joined[owners]]
    span_ends[is_joined[part_owners]] = (ends - starts[owners])[is_joined[owners]]
    return part_spans(span_firsts, span_ends, part_counts)


def part_spans(firsts: np.ndarray, ends: np.ndarray, part_counts: np.ndarray) -> pa.Array:
    """As PART_SPANS, by object."""
    spans = np.column_stack([firsts, ends]).astype(np.int32)
    return lists_of(pa.FixedSizeListArray.from_arrays(spans.ravel(), 2), part_counts)


class Instances(NamedTuple):
    """The objects of many samples, for compiled code. Coordinates are normalised."""

    starts: np.ndarray  # sample i has objects starts[i] to starts[i + 1]
    classes: np.ndarray
    boxes_xyxy: np.ndarray
    point_starts: np.ndarray  # likewise, each object's polygon among `points_xy`
    points_xy: np.ndarray
    part_starts: np.ndarray  # likewise, each object's parts among `part_spans`
    part_spans: np.ndarray  # a part's first point and its end, within its object's polygon
    keypoints: np.ndarray  # (objects, K, 3). K is 0 unless they were asked for.

    @classmethod
    def of(cls, index: pa.Table, keypoint_count: int = 0) -> Instances:
        """From a cache's index. An object that has not that many keypoints gets zeros."""
        classes = index["classes"].combine_chunks()
        boxes = index["boxes_xyxy"].combine_chunks().flatten()
        polygons = index["polygons"].combine_chunks().flatten()
        parts = index["polygon_parts"].combine_chunks().flatten()
        keypoints = np.zeros((len(polygons), keypoint_count, 3), np.float32)
        if keypoint_count:
            stated = index["keypoints"].combine_chunks().flatten()
            are_whole = lengths_of(stated) == 3 * keypoint_count
            keypoints[are_whole] = np.asarray(stated.filter(are_whole).flatten()).reshape(-1, keypoint_count, 3)
        return cls(
            starts=starts_of(classes),
            classes=np.array(classes.flatten()),
            boxes_xyxy=np.array(boxes.flatten()).reshape(-1, 4),
            point_starts=starts_of(polygons) // 2,
            points_xy=np.array(polygons.flatten()).reshape(-1, 2),
            part_starts=starts_of(parts),
            part_spans=np.array(parts.flatten().flatten()).reshape(-1, 2),
            keypoints=keypoints,
        )

    @property
    def sample_count(self) -> int:
        return len(self.starts) - 1

    def samples(self) -> np.ndarray:
        """The sample of each object."""
        return owners_from(np.diff(self.starts))

    def where(self, kept: np.ndarray) -> Instances:
        point_counts = np.diff(self.point_starts)
        part_counts = np.diff(self.part_starts)
        return Instances(
            starts=starts_from(kept)[self.starts],
            classes=self.classes[kept],
            boxes_xyxy=self.boxes_xyxy[kept],
            point_starts=starts_from(point_counts[kept]),
            points_xy=self.points_xy[np.repeat(kept, point_counts)],
            part_starts=starts_from(part_counts[kept]),
            part_spans=self.part_spans[np.repeat(kept, part_counts)],
            keypoints=self.keypoints[kept],
        )
