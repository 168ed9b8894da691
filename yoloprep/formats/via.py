"""The VGG Image Annotator, versions 1 and 2: its JSON export, or its project file."""

import math
from typing import Any

import msgspec

from yoloprep.formats.drawing import Drawing, Point, ellipse
from yoloprep.formats.interface import Collection, Format, ListedImage, Malformed, one_by_one
from yoloprep.formats.syntax import parse_json
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels

# VIA has no classes, only attributes that the user names. These are taken for the class, the first one first.
CLASS_KEYS = ("class", "classes", "class_name", "label", "labels", "category", "object", "objects", "type", "name")
SOLE_CLASS = "object"  # if no region has an attribute
CLOSING_PIXELS = 5  # a polyline that ends this near its start is a polygon


class _Region(msgspec.Struct, gc=False):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] | None = None


class _Image(msgspec.Struct, gc=False):
    filename: str
    regions: list[_Region | None] | dict[str, _Region] = []

    def drawn(self) -> list[_Region]:
        return list(filter(None, self.regions.values() if isinstance(self.regions, dict) else self.regions))


def recognises(text: str) -> bool:
    return any(key in text for key in ('"shape_attributes"', '"_via_settings"', '"file_attributes"'))


def list_images(text: str) -> Collection:
    document = parse_json(text, dict[str, msgspec.Raw])
    images = parse_json(document.get("_via_img_metadata", text), dict[str, _Image]).values()
    attributes = [region.region_attributes or {} for image in images for region in image.drawn()]
    key = _class_key({key for each in attributes for key, value in each.items() if value})
    listed = []
    for image in images:
        share = [(_class_of(region, key), region.shape_attributes) for region in image.drawn()]
        listed.append(ListedImage(image.filename, msgspec.json.encode(share)))
    return Collection(listed)


def _class_key(keys: set[str]) -> str | None:
    usual = [key for wanted in CLASS_KEYS for key in sorted(keys) if key.strip().lower() == wanted]
    if len(keys) > 1 and not usual:
        raise Malformed(f"any of {', '.join(sorted(keys))} could be the class. In VIA, rename that attribute to class")
    return usual[0] if usual else min(keys, default=None)


def _class_of(region: _Region, key: str | None) -> str:
    if key is None:
        return SOLE_CLASS
    value = (region.region_attributes or {}).get(key, "")
    if isinstance(value, dict):  # check boxes
        return "+".join(name for name, is_ticked in value.items() if is_ticked)
    return "" if value is None else str(value).strip()


def read_via(share: str) -> Labels:
    drawing = Drawing()
    for name, shape in parse_json(share, list[tuple[str, dict[str, Any]]]):
        _draw(drawing, name, shape)
    return drawing.labels()


def _draw(drawing: Drawing, name: str, shape: dict[str, Any]) -> None:
    def numbers(keys: str) -> list[float]:
        return [float(shape[key]) for key in keys.split()]

    match shape["name"]:
        case "rect":
            x, y, width, height = numbers("x y width height")
            drawing.add(Instance.between((x, y, x + width, y + height), class_name=name))
        case "circle":
            drawing.add_polygon(ellipse(*numbers("cx cy r r")), class_name=name)
        case "ellipse":
            x, y, across, down = numbers("cx cy rx ry")
            drawing.add_polygon(ellipse(x, y, across, down, float(shape.get("theta", 0))), class_name=name)
        case "point":
            drawing.add_point(Point(name, *numbers("cx cy")))
        case "polygon" | "polyline" as kind:
            points = list(zip(map(float, shape["all_points_x"]), map(float, shape["all_points_y"]), strict=True))
            if kind == "polygon" or math.dist(points[0], points[-1]) <= CLOSING_PIXELS:
                drawing.add_polygon([value for point in points for value in point], class_name=name)
            else:
                drawing.leave_out("an open polyline", name)
        case other:
            raise Malformed(f"VIA has no shape called {other}")


FORMAT = Format(
    "via",
    "VIA JSON",
    (".json",),
    recognises,
    one_by_one(read_via),
    expects="Each region needs its shape, and a value for the attribute that holds the classes. Set it in VIA.",
    list_images=list_images,
)
