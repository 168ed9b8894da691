"""DOTA: a row for each oriented box, in a file for each image."""

import re
from collections.abc import Iterator

from yoloprep.formats.interface import Format, one_by_one
from yoloprep.formats.syntax import are_numbers, number, word_rows, wrong_row
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels

CORNERS = 8
_HEADER = re.compile(r"(imagesource|gsd|acquisition)\b", re.IGNORECASE)


def recognises(text: str) -> bool:
    _, words = next(_rows(text), (0, []))
    if len(words) <= CORNERS or not are_numbers(words[:CORNERS]):
        return bool(_HEADER.match(text.lstrip()))
    is_in_pixels = max(map(number, words[:CORNERS])) > 2
    return not are_numbers(words[CORNERS : CORNERS + 1]) or (is_in_pixels and len(words) == CORNERS + 2)


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    return (row for row in word_rows(text, CORNERS + 1) if not _HEADER.match(row[1][0]))


def read_dota(text: str) -> Labels:
    """Difficult objects are kept, as DOTA's trainers do."""
    instances = []
    for line, words in _rows(text):
        name = words[CORNERS:]
        if len(name) > 1 and are_numbers(name[-1:]):
            name.pop()
        if not name or (len(name) > 1 and are_numbers(name[:1])):
            raise wrong_row(words, line)
        corners = [number(word) for word in words[:CORNERS]]
        instances.append(Instance.around([corners], class_name=" ".join(name), line=line, oriented=True))
    return Labels(instances, in_pixels=True)


FORMAT = Format(
    "dota",
    "DOTA",
    (".txt",),
    recognises,
    one_by_one(read_dota),
    expects="A DOTA row is: x1 y1 x2 y2 x3 y3 x4 y4 class difficult.",
    folders=("labeltxt",),
)
