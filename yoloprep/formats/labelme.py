"""LabelMe, AnyLabeling and X-AnyLabeling: a JSON file for each image."""

import base64
import io
import math
import re

import msgspec
import numpy as np

from yoloprep.formats.drawing import Drawing, Group, Point, box_around, ellipse, masked
from yoloprep.formats.interface import Format, one_by_one
from yoloprep.formats.syntax import parse_json
from yoloprep.geometry.masks import Mask, require_drawable
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels


class _Shape(msgspec.Struct, gc=False):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None  # the first versions drew only polygons
    group_id: Group = None
    mask: str | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_width: float | None = None
    image_height: float | None = None


def recognises(text: str) -> bool:
    """The picture itself may come first, and fill all of the text that is shown."""
    return bool(re.search(r'"shapes"\s*:\s*\[\s*(\]|\{.*"points")|"imageData"\s*:', text, re.DOTALL))


def read_labelme(text: str) -> Labels:
    document = parse_json(text, _Document)
    drawing = Drawing()
    for shape in document.shapes:
        _draw(drawing, shape, document)
    return drawing.labels(document.image_width or 0, document.image_height or 0)


def _draw(drawing: Drawing, shape: _Shape, document: _Document) -> None:
    name = str(shape.label).strip()
    group = shape.group_id
    about = {"class_name": name, "source_id": None if group is None else str(group)}
    outline = [value for point in shape.points for value in point]
    match shape.shape_type or "polygon":
        case "rectangle" | "cuboid":
            drawing.add(box_around(outline, **about), group)
        case "rotation" | "oriented_rectangle" if len(outline) == 8:
            drawing.add(Instance.around([outline], oriented=True, **about), group)
        case "polygon" | "quadrilateral":
            drawing.add_polygon(outline, group, **about)
        case "circle":
            centre, on_the_edge = shape.points
            radius = math.dist(centre, on_the_edge)
            drawing.add_polygon(ellipse(*centre, radius, radius), group, **about)
        case "mask":
            drawing.add(masked(_mask(shape, document), **about), group)
        case "point":
            drawing.add_point(Point(name, *shape.points[0]), group)
        case "points":
            drawing.add_numbered_points(outline, **about)
        case other:
            drawing.leave_out(f"a {other}", name)


def _mask(shape: _Shape, document: _Document) -> Mask:
    """It is a PNG of its box alone."""
    from PIL import PngImagePlugin

    try:
        picture = PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(shape.mask or "")))
        require_drawable(picture.height, picture.width)
        patch = np.asarray(picture.convert("L")) > 0
    except (OSError, SyntaxError) as error:
        raise ValueError(f"a mask is not a PNG: {error}") from None
    left, top = map(int, shape.points[0])
    return Mask.of_patch(patch, left, top, int(document.image_height or 0), int(document.image_width or 0))


FORMAT = Format(
    "labelme",
    "LabelMe",
    (".json",),
    recognises,
    one_by_one(read_labelme),
    expects="Each of LabelMe's shapes needs a label and its points. Open the file in LabelMe, and save it again.",
    folders=("annotations", "labels", "json", "jsons"),
)
