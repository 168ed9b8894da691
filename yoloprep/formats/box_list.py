"""The lists of YOLOv4 and keras-yolo3: a line holds an image's path, then boxes of x1,y1,x2,y2,class in pixels."""

import math
import re

from yoloprep.formats.image_lists import parse_list
from yoloprep.formats.interface import Collection, Format, ListedImage, one_by_one
from yoloprep.formats.number_rows import is_class_number
from yoloprep.model.image_names import is_image
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels, refused
from yoloprep.support.text import excerpt

_BETWEEN_BOXES = re.compile(r"""[\s;"']+""")


def recognises(text: str) -> bool:
    return any(line.boxes and is_image(line.path) for line in parse_list(text))


def list_images(text: str) -> Collection:
    """Each share keeps its line's number in front."""
    return Collection([ListedImage(line.path, f"{line.number} {line.boxes}".encode()) for line in parse_list(text)])


def parse_box_list(share: bytes) -> Labels:
    instances = []
    for row in share.decode().split("\n"):
        number, _, text = row.partition(" ")
        line = int(number)
        for box in filter(None, _BETWEEN_BOXES.split(re.sub(r",\s+", ",", text))):
            values = _numbers(box)
            if len(values) != 5 or not math.isfinite(sum(values)):
                return refused("label-malformed", f"{excerpt(box)} is not x1,y1,x2,y2,class", line)
            if not is_class_number(values[4]):
                return refused("class-invalid", excerpt(box), line)
            instances.append(Instance.between(values[:4], class_id=int(values[4]), line=line))
    return Labels(instances, in_pixels=True)


def _numbers(box: str) -> list[float]:
    try:
        return [float(value) for value in box.rstrip(",").split(",")]
    except ValueError:
        return []


FORMAT = Format(
    "box-list",
    ".txt",
    recognises,
    one_by_one(parse_box_list),
    by_number=True,
    list_images=list_images,
    shares_are_lines=True,
)
