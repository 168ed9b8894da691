"""Faults of polygons and keypoints, which matter only to a task that trains on them. None is repaired."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from yoloprep.geometry.crossings import cross_themselves, swept_areas
from yoloprep.model.facts import DatasetFacts
from yoloprep.support.ragged import lengths_of, owners_from, ranks_within, starts_of

LEAST_AREA = 1e-4  # of its box's
FARTHEST_KEYPOINT = 0.5  # from its box, as a share of the box's longer side


def shape_faults(
    columns: dict[str, pa.Array], sizes_wh: np.ndarray, facts: DatasetFacts
) -> Iterator[tuple[str, np.ndarray]]:
    """Each finding's code, and which objects have it. `columns` and `sizes_wh`, of their images, are by object."""
    boxes_xyxy = np.asarray(columns["boxes_xyxy"].flatten()).reshape(-1, 4)
    if facts.is_mostly_outlined:
        yield "outline-missing", lengths_of(columns["polygon_parts"]) == 0
    if facts.task in ("segment", "obb"):
        yield from _polygon_faults(columns, boxes_xyxy)
    if facts.task == "pose":
        yield "keypoint-far", _have_far_keypoints(columns["keypoints"], boxes_xyxy, sizes_wh)


@np.errstate(all="ignore")
def _polygon_faults(columns: dict[str, pa.Array], boxes_xyxy: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    part_counts = lengths_of(columns["polygon_parts"])
    owners = owners_from(part_counts)
    firsts, ends = np.asarray(columns["polygon_parts"].flatten().flatten()).reshape(-1, 2).T
    is_drawn = np.asarray(columns["masks"].is_null())  # a mask's outline is ours
    sizes = (ends - firsts) * is_drawn[owners]
    picks = np.repeat(starts_of(columns["polygons"])[owners] // 2 + firsts, sizes) + ranks_within(sizes)
    points_xy = np.asarray(columns["polygons"].flatten()).reshape(-1, 2)[picks].astype(np.float64)

    areas = np.bincount(owners, swept_areas(points_xy, sizes), len(part_counts))
    box_areas = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(axis=1)
    yield "polygon-flat", is_drawn & (part_counts > 0) & (areas < LEAST_AREA * box_areas)
    yield "polygon-crossing", np.bincount(owners, cross_themselves(points_xy, sizes), len(part_counts)) > 0


@np.errstate(all="ignore")
def _have_far_keypoints(keypoints: pa.Array, boxes_xyxy: np.ndarray, sizes_wh: np.ndarray) -> np.ndarray:
    owners = owners_from(lengths_of(keypoints) // 3)
    points = np.asarray(keypoints.flatten()).reshape(-1, 3)
    beyond = np.maximum(boxes_xyxy[owners, :2] - points[:, :2], points[:, :2] - boxes_xyxy[owners, 2:])
    longer_sides = ((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) * sizes_wh).max(axis=1)
    is_far = (beyond * sizes_wh[owners]).max(axis=1) > FARTHEST_KEYPOINT * longer_sides[owners]
    return np.bincount(owners, is_far & (points[:, 2] > 0), len(boxes_xyxy)) > 0
