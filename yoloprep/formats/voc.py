"""Pascal VOC, and roLabelImg's turned boxes in it: an XML file for each image."""

import re
from typing import Any

from yoloprep.findings import Finding
from yoloprep.formats.drawing import is_polygon, turned_box
from yoloprep.formats.interface import Format, Malformed, one_by_one
from yoloprep.formats.syntax import number, parse_xml
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.support.text import excerpt

_COORDINATE = re.compile(r"(^|\})[xy]\d+$")


def recognises(text: str) -> bool:
    return bool(re.search(r"<(\w+:)?annotation[\s>/]", text, re.IGNORECASE))


def read_voc(text: str) -> Labels:
    """Corners count from 0, as labelImg writes them."""
    if not text.strip():
        return Labels()
    root = parse_xml(text)
    if root.tag.rpartition("}")[2].lower() != "annotation":
        raise Malformed(f"<{excerpt(root.tag)}> is not VOC's <annotation>")
    instances = []
    findings = []
    for element in root.iterfind(".//{*}object"):
        about = {"class_name": _text(element, "name"), "line": element.sourceline}
        if _text(element, "difficult").lower() in ("1", "true"):
            findings.append(Finding("box-difficult", f"class {about['class_name']}", line=element.sourceline))
        elif element.find("{*}robndbox") is not None:
            instances.append(turned_box(*_numbers(element, "robndbox", "cx cy w h angle"), **about))
        else:
            corners = _numbers(element, "bndbox", "xmin ymin xmax ymax")
            instances.append(Instance.between(corners, parts=_polygon(element), **about))
    width, height = _numbers(root, "size", "width height")
    return Labels(instances, findings, in_pixels=True, stated_width=width, stated_height=height)


def _polygon(element: Any) -> list[list[float]]:
    """Roboflow and RectLabel add one, as <x1>, <y1>, <x2> and so on."""
    values = [number(each.text) for each in element.iterfind("{*}polygon/*") if _COORDINATE.search(each.tag)]
    return [values] if is_polygon(values) else []


def _text(element: Any, path: str) -> str:
    return str(element.findtext("{*}" + path) or "").strip()


def _numbers(element: Any, parent: str, tags: str) -> list[float]:
    return [number(_text(element, f"{parent}/{{*}}{tag}")) for tag in tags.split()]


FORMAT = Format(
    "voc",
    "Pascal VOC",
    (".xml",),
    recognises,
    one_by_one(read_voc),
    expects="Each <object> needs a <name>, and a <bndbox> with xmin, ymin, xmax and ymax or a <robndbox>.",
    folders=("annotations", "labels", "xml", "xmls"),
)
