"""What an annotation tool draws on one image, gathered into objects. Coordinates are in pixels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from yoloprep.findings import Finding
from yoloprep.geometry.masks import Mask
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels

ELLIPSE_POINTS = 64
VISIBLE = 2.0
MOST_HOLDERS = 1000  # among more objects, a point needs a group: searching would take quadratic time
Group = str | int | None  # the tool's id for shapes that belong together


class Point(NamedTuple):
    name: str
    x: float
    y: float
    visibility: float = VISIBLE


class Drawing:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._instances: list[Instance] = []
        self._members: dict[Group, list[int]] = {}
        self._polygons: dict[tuple[Group, str | None], int] = {}  # the object that a group's polygons of a class make
        self._loose_points: list[tuple[Point, Group]] = []

    def add(self, instance: Instance, group: Group = None) -> None:
        if group is not None:
            self._members.setdefault(group, []).append(len(self._instances))
        self._instances.append(instance)

    def add_polygon(self, outline: Sequence[float], group: Group = None, **about: Any) -> None:
        """Those of one group and one class are the parts of one object."""
        key = group, about["class_name"]
        if not is_polygon(outline):
            self.leave_out(f"a polygon of {len(outline) // 2} points", **about)
        elif key in self._polygons:
            at = self._polygons[key]
            self._instances[at] = _with_part(self._instances[at], outline)
        else:
            if group is not None:
                self._polygons[key] = len(self._instances)
            self.add(Instance.around([outline], **about), group)

    def add_skeleton(self, points: Sequence[Point], **about: Any) -> None:
        """An object that is nothing but its points."""
        placed = [value for point in points if point.visibility for value in (point.x, point.y)]
        if placed:
            self.add(_with_points(box_around(placed, **about), points))
        else:
            self.leave_out("a skeleton with no points", **about)

    def add_numbered_points(self, outline: Sequence[float], **about: Any) -> None:
        """An object of points that have only their order."""
        pairs = zip(outline[::2], outline[1::2], strict=True)
        self.add_skeleton([Point(str(number), x, y) for number, (x, y) in enumerate(pairs, 1)], **about)

    def add_point(self, point: Point, group: Group = None) -> None:
        """A keypoint of its group's object, or else of the one object that holds it."""
        self._loose_points.append((point, group))

    def leave_out(self, shape: str, class_name: str | None = None, line: int | None = None, **_: Any) -> None:
        self.findings.append(Finding("shape-left-out", f"{shape}, of class {class_name}", line=line))

    def labels(self, width: float = 0, height: float = 0, image_id: str | None = None) -> Labels:
        owned: dict[int, dict[str, Point]] = {}
        for point, group in self._loose_points:
            owners = self._members.get(group) or self._holders_of(point)
            if len(owners) == 1 and point.name not in owned.get(owners[0], {}):
                owned.setdefault(owners[0], {})[point.name] = point
            else:
                self.leave_out("a point that belongs to no one object", point.name)
        instances = list(self._instances)
        for at, points in owned.items():
            instances[at] = _with_points(instances[at], list(points.values()))
        return Labels(instances, self.findings, (), True, float(width), float(height), image_id)

    def _holders_of(self, point: Point) -> list[int]:
        boxes = enumerate(self._instances if len(self._instances) <= MOST_HOLDERS else [])
        return [at for at, box in boxes if box.x1 <= point.x <= box.x2 and box.y1 <= point.y <= box.y2]


def _with_part(instance: Instance, outline: Sequence[float]) -> Instance:
    both = Instance.around([instance[:4], outline])
    cast(list[Sequence[float]], instance.parts).append(outline)
    return instance._replace(x1=both.x1, y1=both.y1, x2=both.x2, y2=both.y2)


def _with_points(instance: Instance, points: Sequence[Point]) -> Instance:
    keypoints = [value for point in points for value in (point.x, point.y, point.visibility)]
    return instance._replace(keypoints=keypoints, keypoint_names=[point.name for point in points])


def is_polygon(outline: Sequence[float]) -> bool:
    """Whether x, y, x, y... are three whole points or more."""
    return len(outline) >= 6 and len(outline) % 2 == 0


def box_around(outline: Sequence[float], **about: Any) -> Instance:
    """For points that are no polygon, and only give a box."""
    return Instance.around([outline], **about)._replace(parts=())


def turned_box(centre_x: float, centre_y: float, width: float, height: float, radians: float, **about: Any) -> Instance:
    """Turned clockwise on the screen, about its centre."""
    offsets = [(across * width / 2, down * height / 2) for across, down in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    return Instance.around([_turned(offsets, centre_x, centre_y, radians)], oriented=True, **about)


def box_turned_by(corners: Sequence[float], degrees: float, **about: Any) -> Instance:
    """As CVAT states it: the box before it is turned."""
    x1, y1, x2, y2 = corners
    if not degrees % 360:
        return Instance.between(corners, **about)
    return turned_box((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, math.radians(degrees), **about)


def ellipse(centre_x: float, centre_y: float, radius_x: float, radius_y: float, radians: float = 0) -> list[float]:
    """Its outline."""
    angles = (2 * math.pi * step / ELLIPSE_POINTS for step in range(ELLIPSE_POINTS))
    offsets = [(radius_x * math.cos(angle), radius_y * math.sin(angle)) for angle in angles]
    return _turned(offsets, centre_x, centre_y, radians)


def masked(mask: Mask, **about: Any) -> Instance:
    return Instance(*mask.box_xyxy(), mask=mask, **about)


def _turned(offsets: list[tuple[float, float]], centre_x: float, centre_y: float, radians: float) -> list[float]:
    cosine = math.cos(radians)
    sine = math.sin(radians)
    points = [(centre_x + x * cosine - y * sine, centre_y + x * sine + y * cosine) for x, y in offsets]
    return [value for point in points for value in point]
