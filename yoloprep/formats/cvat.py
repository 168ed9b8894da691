"""CVAT for images 1.1: one XML file for a task or a project."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from lxml import etree

from yoloprep.formats.drawing import Drawing, Point, box_around, box_turned_by, ellipse, masked
from yoloprep.formats.interface import Collection, Format, ListedImage, Malformed, one_by_one
from yoloprep.formats.syntax import number, parse_xml, xml_elements
from yoloprep.geometry.masks import Mask, require_drawable
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.labels import Labels

NO_SHAPES = b"<image/>"
_NOT_OBJECTS = ("tag", "polyline")


def recognises(text: str) -> bool:
    return bool(re.search(r"<annotations[\s>].*?<(version|meta|image)[\s>]", text, re.DOTALL))


def list_images(text: str) -> Collection:
    collection = Collection([])
    for element in xml_elements(text, ("meta", "image", "track")):
        if element.tag == "track":
            raise Malformed("it holds a video's tracks. Put it beside its video, and give that as the source")
        if element.tag == "meta":
            collection.facts = _facts(element)
        else:
            collection.images.append(ListedImage(element.attrib["name"], _share_of(element), element.get("subset")))
    return collection


class VideoLabels(NamedTuple):
    shares: dict[int, bytes]  # by frame, from 0
    labelled: range | None  # the frames that the task showed, if it says
    facts: DatasetFacts


def list_frames(text: str) -> VideoLabels:
    """Of a video's task, exported for video or for images. CVAT writes out every frame that it interpolates."""
    shares: dict[int, bytes] = {}
    tracked: dict[int, list[bytes]] = defaultdict(list)  # the tracks' shapes, by frame
    labelled = None
    facts = DatasetFacts()
    size_attributes = b""
    for element in xml_elements(text, ("meta", "image", "track")):
        if element.tag == "meta":
            if len(element.findall("project/tasks/task")) > 1:
                raise Malformed("it holds a whole project. Export each video's task by itself")
            labelled = _frames_shown(element)
            facts = _facts(element)
            size_attributes = _size_attributes(element)
        elif element.tag == "image":
            shares[int(element.attrib["id"])] = _share_of(element)
        else:
            for shape in (each for each in element.iterfind("*[@frame]") if each.get("outside") != "1"):
                shape.attrib.update({"label": element.get("label", ""), "track_id": element.get("id", "")})
                tracked[int(shape.attrib["frame"])].append(_share_of(shape))
    for frame, shapes in tracked.items():
        shares[frame] = b"<image%s>%s</image>" % (size_attributes, b"".join(shapes))
    return VideoLabels(shares, labelled, facts)


def _size_attributes(meta: Any) -> bytes:
    """The video's size, as an <image> states its own."""
    width, height = (number(meta.findtext(f".//original_size/{side}")) for side in ("width", "height"))
    return f' width="{width}" height="{height}"'.encode()


def _frames_shown(meta: Any) -> range | None:
    first, last = (meta.findtext(f".//{end}_frame") for end in ("start", "stop"))
    step = re.search(r"step=([1-9]\d*)", meta.findtext(".//frame_filter") or "")
    return range(int(first), int(last) + 1, int(step[1]) if step else 1) if first and last else None


def _facts(meta: Any) -> DatasetFacts:
    classes = []
    points = []
    for label in meta.iterfind("*/labels/label"):
        name = label.findtext("name", "").strip()
        if label.findtext("parent"):
            points.append(name)
        elif label.findtext("type") not in _NOT_OBJECTS:
            classes.append(name)
    return DatasetFacts(names=classes or None, keypoint_names=list(dict.fromkeys(points)) or None)


def _share_of(image: Any) -> bytes:
    return bytes(etree.tostring(image, encoding="utf-8", with_tail=False))


def read_cvat(share: str) -> Labels:
    image = parse_xml(share)
    width, height = _numbers(image, "width height")
    drawing = Drawing()
    for shape in image.iterfind("*"):
        if shape.tag != "tag" and shape.get("outside") != "1":
            _draw(drawing, shape, width, height)
    return drawing.labels(width, height, image.get("id"))


def _draw(drawing: Drawing, shape: Any, width: float, height: float) -> None:
    name = shape.get("label", "").strip()
    group = shape.get("group_id") if shape.get("group_id") != "0" else None
    about = {"class_name": name} | ({"source_id": shape.get("track_id")} if shape.get("track_id") else {})
    degrees = number(shape.get("rotation", "0"))
    match shape.tag:
        case "box":
            drawing.add(box_turned_by(_numbers(shape, "xtl ytl xbr ybr"), degrees, **about), group)
        case "polygon":
            drawing.add_polygon(_outline(shape), group, **about)
        case "ellipse":
            x, y, across, down = _numbers(shape, "cx cy rx ry")
            drawing.add_polygon(ellipse(x, y, across, down, math.radians(degrees)), group, **about)
        case "mask":
            drawing.add(masked(_mask(shape, int(height), int(width)), **about), group)
        case "cuboid":
            corners = [f"x{corner}{face} y{corner}{face}" for corner in ("tl", "bl", "tr", "br") for face in "12"]
            drawing.add(box_around(_numbers(shape, " ".join(corners)), **about), group)
        case "skeleton":
            drawing.add_skeleton([_point(each) for each in shape.iterfind("points")], **about)
        case "points" if len(_outline(shape)) == 2:
            drawing.add_point(_point(shape), group)
        case "points":
            drawing.add_numbered_points(_outline(shape), **about)
        case other:
            drawing.leave_out(f"a {other}", name)


def _numbers(element: Any, names: str) -> list[float]:
    return [number(element.get(name)) for name in names.split()]


def _outline(shape: Any) -> list[float]:
    return [number(text) for text in re.split(r"[,;]", shape.attrib["points"].strip("; "))]


def _point(shape: Any) -> Point:
    visibility = 0 if shape.get("outside") == "1" else 1 if shape.get("occluded") == "1" else 2
    x, y = _outline(shape) if visibility else (0, 0)
    return Point(shape.attrib["label"].strip(), x, y, visibility)


def _mask(shape: Any, height: int, width: int) -> Mask:
    """Runs of background and object, row by row through its own box."""
    left, top, across, down = map(int, _numbers(shape, "left top width height"))
    require_drawable(down, across)
    runs = [int(run) for run in shape.attrib["rle"].split(",")]
    if sum(runs) != across * down or min(runs) < 0:
        raise Malformed(f"a mask's runs do not fill its {across}x{down} pixels")
    patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(down, across)
    return Mask.of_patch(patch, left, top, height, width)


FORMAT = Format(
    "cvat",
    "CVAT XML",
    (".xml",),
    recognises,
    one_by_one(read_cvat),
    expects="Each shape needs a label and its coordinates. Export the task again, as CVAT for images 1.1.",
    list_images=list_images,
)
