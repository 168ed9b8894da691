"""Text files with an image on each line, and perhaps its boxes after it."""

import re
from typing import NamedTuple

from yoloprep.model.image_names import IMAGE_SUFFIXES, is_image
from yoloprep.storage.entries import is_hidden
from yoloprep.support.text import stripped_lines

MAX_LIST_BYTES = 8 * 2**30
# A path may hold spaces, so its extension is what ends it.
_PATH_AND_BOXES = re.compile(
    rf"""(.*(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))["']?[\s;,]+["']?([-+.\d].*)""", re.IGNORECASE
)
_NOT_SAMPLES = (".txt", ".xml", ".json", ".db", ".ini", ".cache", ".npy", "/")  # `ls` and `dir` list these too


class ListLine(NamedTuple):
    number: int
    path: str
    boxes: str


def parse_list(text: str) -> list[ListLine]:
    """The lines that name a sample."""
    lines = []
    for number, line in enumerate(stripped_lines(text), 1):
        path = line.rstrip(",; \t").strip("\"' \t")
        boxes = ""
        if not is_image(path) and (found := _PATH_AND_BOXES.fullmatch(path)):
            path, boxes = found.groups()
        if _may_be_sample(path):
            lines.append(ListLine(number, path, boxes))
    return lines


def _may_be_sample(path: str) -> bool:
    name = path[max(path.rfind("/"), path.rfind("\\")) + 1 :]
    is_comment = path.startswith("#") and (path[1:2] in " #" or not is_image(path))  # a file may be called #1.jpg
    is_clutter = is_hidden(name) or "__MACOSX" in path or path.lower().endswith(_NOT_SAMPLES)
    return bool(name) and not (is_comment or is_clutter)
