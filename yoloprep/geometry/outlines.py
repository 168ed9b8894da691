"""Polygons, as (n, 2) points: cutting them to a box, and tracing them around masks."""

from collections.abc import Sequence

import numpy as np

NEAREST_AMONG = 512  # a hole is tied to the nearest of about this many points around it


def box_corners(box_xyxy: Sequence[float]) -> np.ndarray:
    x1, y1, x2, y2 = box_xyxy
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])


def clipped(points_xy: np.ndarray, box_xyxy: Sequence[float]) -> np.ndarray:
    """What lay outside runs along the box's edges, with no area. So the polygon's own box is merely clipped too."""
    for axis in (0, 1):
        low, high = box_xyxy[axis::2]
        if points_xy[:, axis].min() < low or points_xy[:, axis].max() > high:
            points_xy = _with_crossings(_with_crossings(points_xy, axis, low), axis, high)
            points_xy[:, axis] = points_xy[:, axis].clip(low, high)
    return points_xy


@np.errstate(all="ignore")
def visible_points(points_xy: np.ndarray, box_xyxy: Sequence[float]) -> np.ndarray:
    """The corners of the polygon's part within the box: the ends of its edges there, and the box's that it covers.

    An edge that is also walked backwards is a bridge of no width, and does not count.
    """
    import cv2

    outline = points_xy.astype(np.float32)
    covered = [corner for corner in box_corners(box_xyxy) if cv2.pointPolygonTest(outline, corner, False) > 0]
    following = np.roll(points_xy, -1, axis=0)
    edges = list(map(tuple, np.hstack([points_xy, following]).tolist()))
    backwards = {edge[2:] + edge[:2] for edge in edges}
    is_real = np.array([edge not in backwards for edge in edges])

    starts = points_xy[is_real]
    steps = following[is_real] - starts
    at_sides = (np.reshape(box_xyxy, (2, 1, 2)) - starts) / np.where(steps == 0, 1e-30, steps)
    enter = np.maximum(at_sides.min(axis=0).max(axis=1), 0)
    leave = np.minimum(at_sides.max(axis=0).min(axis=1), 1)
    ends = [(starts + along[:, None] * steps)[enter < leave] for along in (enter, leave)]
    return np.vstack([*ends, *covered])


def area_of(points_xy: np.ndarray) -> float:
    x, y = (points_xy - points_xy[0]).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _with_crossings(points_xy: np.ndarray, axis: int, line: float) -> np.ndarray:
    following = np.roll(points_xy, -1, axis=0)
    before = points_xy[:, axis] - line
    after = following[:, axis] - line
    edges = np.flatnonzero(before * after < 0)
    shares = before[edges] / (before[edges] - after[edges])
    crossings = points_xy[edges] + shares[:, None] * (following[edges] - points_xy[edges])
    return np.insert(points_xy, edges + 1, crossings, axis=0)


def traced(mask: np.ndarray) -> list[np.ndarray]:
    """A polygon for each piece of a mask, along the edges of its pixels. A bridge of no width leads to each hole."""
    import cv2  # it is slow to import, and few datasets have masks

    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return []
    # OpenCV goes through the pixels' centres. At twice the size, each of those is next to one corner.
    doubled = mask[top : top + height, left : left + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [_without_repeats((contour[:, 0] + 1) // 2 + (left, top)) for contour in contours]
    parents = hierarchy[0, :, 3].tolist()
    holes: dict[int, list[np.ndarray]] = {at: [] for at, parent in enumerate(parents) if parent < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            holes[parent].append(ring)
    return [_with_holes(rings[at], own).astype(np.float64) for at, own in holes.items()]


def _without_repeats(ring: np.ndarray) -> np.ndarray:
    return np.asarray(ring[(ring != np.roll(ring, -1, axis=0)).any(axis=1)])


def _with_holes(ring: np.ndarray, holes: list[np.ndarray]) -> np.ndarray:
    step = len(ring) // NEAREST_AMONG + 1
    detours: list[list[np.ndarray]] = [[] for _ in ring]
    for hole in holes:
        nearest = step * int(np.square(ring[::step] - hole[0]).sum(axis=1).argmin())
        detours[nearest] += [hole, hole[:1], ring[nearest : nearest + 1]]
    return np.concatenate([piece for at, own in enumerate(detours) for piece in (ring[at : at + 1], *own)])
