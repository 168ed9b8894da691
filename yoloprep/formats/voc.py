"""Pascal VOC: an XML file for each image."""

import math
from typing import Any

from lxml import etree

from yoloprep.findings import Finding
from yoloprep.formats.interface import Format, encoding_findings, one_by_one
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels, refused
from yoloprep.storage.encoding import decode
from yoloprep.support.text import excerpt


def recognises(text: str) -> bool:
    return "<annotation" in text.lower()


def parse_voc(data: bytes) -> Labels:
    """Corners count from 0, as labelImg writes them."""
    text, assumed_encoding = decode(data)
    if not text.strip():
        return Labels()
    # libxml2 refuses deep nesting by itself, and with these settings it expands and fetches nothing.
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(text.strip().encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        return refused("label-malformed", f"not XML: {excerpt(str(error.msg))}", error.lineno or None)
    if etree.QName(root).localname.lower() != "annotation":
        return refused("label-malformed", f"<{excerpt(str(root.tag))}> is not VOC's <annotation>")

    instances = []
    findings = []
    element: Any
    for element in root.iterfind("{*}object"):
        name = _text(element, "name")
        line = element.sourceline
        corners = [_number(element, "bndbox/{*}" + corner) for corner in ("xmin", "ymin", "xmax", "ymax")]
        if _text(element, "difficult").lower() in ("1", "true"):
            findings.append(Finding("box-difficult", f"class {name}", line=line))
        elif name and math.isfinite(sum(corners)):
            instances.append(Instance.between(corners, class_name=name, line=line))
        else:
            return refused("label-malformed", "an <object> needs a <name>, and a <bndbox> of four numbers", line)
    findings += encoding_findings([each.class_name for each in instances], assumed_encoding)
    width, height = (_number(root, "size/{*}" + side) for side in ("width", "height"))
    if not math.isfinite(width + height):
        width = height = 0
    return Labels(instances, findings, in_pixels=True, stated_width=width, stated_height=height)


def _text(element: Any, path: str) -> str:
    return str(element.findtext("{*}" + path) or "").strip()


def _number(element: Any, path: str) -> float:
    try:
        return float(_text(element, path).replace(",", "."))
    except ValueError:
        return math.nan


FORMAT = Format("voc", ".xml", recognises, one_by_one(parse_voc), folders=("annotations", "labels", "xml", "xmls"))
