"""The lists of YOLOv4 and keras-yolo3: a line holds an image's path, then boxes of x1,y1,x2,y2,class in pixels."""

import math
import re

from yoloprep.formats.image_lists import MAX_LIST_BYTES, parse_list
from yoloprep.formats.interface import Collection, Format, ListedImage, Malformed, one_by_one
from yoloprep.formats.number_rows import is_class_number
from yoloprep.model.image_names import is_image
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.support.text import excerpt

_BETWEEN_BOXES = re.compile(r"""[\s;"']+""")


def recognises(text: str) -> bool:
    """A class that is a word makes it a CSV."""
    boxes = [line.boxes for line in parse_list(text) if line.boxes and is_image(line.path)]
    return bool(boxes) and len(_numbers(_boxes_in(boxes[0])[0])) == 5


def _boxes_in(text: str) -> list[str]:
    return list(filter(None, _BETWEEN_BOXES.split(re.sub(r",\s+", ",", text))))


def list_images(text: str) -> Collection:
    """Each share keeps its line's number in front."""
    return Collection([ListedImage(line.path, f"{line.number} {line.boxes}".encode()) for line in parse_list(text)])


def read_box_list(share: str) -> Labels:
    instances = []
    for row in share.split("\n"):
        number, _, text = row.partition(" ")
        line = int(number)
        for box in _boxes_in(text):
            values = _numbers(box)
            if len(values) != 5 or not math.isfinite(sum(values)):
                raise Malformed(f"{excerpt(box)} is not x1,y1,x2,y2,class", line)
            if not is_class_number(values[4]):
                raise Malformed(excerpt(box), line, "class-invalid")
            instances.append(Instance.between(values[:4], class_id=int(values[4]), line=line))
    return Labels(instances, in_pixels=True)


def _numbers(box: str) -> list[float]:
    try:
        return [float(value) for value in box.rstrip(",").split(",")]
    except ValueError:
        return []


FORMAT = Format(
    "box-list",
    "a box list",
    (".txt", ".csv"),
    recognises,
    one_by_one(read_box_list),
    expects="A line is an image's path, then for each box x1,y1,x2,y2,class in pixels, with spaces between the boxes.",
    by_number=True,
    list_images=list_images,
    shares_are_lines=True,
    max_bytes=MAX_LIST_BYTES,
)
