"""Telling from the start of a file what it is."""

import re
from collections import Counter
from collections.abc import Sequence

from yoloprep.formats import every_format, format_named
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import IMAGE_SUFFIXES
from yoloprep.storage import files
from yoloprep.storage.encoding import decode_text

GLIMPSE_BYTES = 2**16
WITNESSES = 3  # that speak for all the files of one kind in a folder
MOST_GLIMPSES = 32  # in search of those, since many files may be empty
TEXT_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".tsv", ".jsonl", ".ndjson", ".geojson", ".odgt", ".manifest", ".pts")
BINARY_LABEL_SUFFIXES = (".mat", ".tfrecord", ".tfrecords", ".record", ".shp", ".roi")
LABEL_SUFFIXES = TEXT_SUFFIXES + BINARY_LABEL_SUFFIXES

_WORD_FOR_A_SHAPE = re.compile(
    r"""["<\s,;](b(ounding|nd)?_?box(es)?|[a-z]*box(es)?|x_?min|points|polygons?|coordinates|segmentation|vertices|"""
    r"""exterior|rect(angle)?|region_shape_attributes|regions|shapes)["'>\s,;:]""",
    re.IGNORECASE,
)
_NUMBER = r"-?\d+\.?\d*(e[-+]?\d+)?"
_ROW_OF_NUMBERS = re.compile(rf"^([^\s:,;]+[ \t,;]+)?({_NUMBER}[ \t,;]+){{3}}{_NUMBER}\b", re.MULTILINE)
_IMAGE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\b", re.IGNORECASE)


def glimpse(path: str) -> str:
    """Nothing if it cannot be read. Whoever reads it in full will say why."""
    try:
        return decode_text(files.read_range(path, 0, GLIMPSE_BYTES)).lstrip("\ufeff")
    except files.LASTING_ERRORS:
        return ""


def format_of(path: str, text: str, of_many_images: bool) -> Format | None:
    fitting = [each for each in every_format() if bool(each.list_images) == of_many_images]
    return next((each for each in fitting if path.lower().endswith(each.suffixes) and each.recognises(text)), None)


def witnesses(paths: Sequence[str], expected: Format | None = None) -> list[tuple[str, str]]:
    """A few of the files that are not blank, from all over the list, each with the start of its text.

    One is enough if it is as expected.
    """
    places = range(len(paths))
    order = [*places[:: max(len(paths) // WITNESSES, 1)][:WITNESSES], *places[:: max(len(paths) // MOST_GLIMPSES, 1)]]
    found = []
    for place in dict.fromkeys(order):
        path = paths[place]
        text = glimpse(path)
        if text.strip():
            found.append((path, text))
        if len(found) == WITNESSES or (expected and len(found) == 1 and format_of_most(found) is expected):
            break
    return found


def format_of_most(seen: list[tuple[str, str]]) -> Format | None:
    """Among the formats that have a file for each image."""
    votes = Counter(found.name for path, text in seen if (found := format_of(path, text, of_many_images=False)))
    return format_named(votes.most_common(1)[0][0]) if votes else None


def looks_like_labels(path: str, text: str, is_named_after_an_image: bool) -> bool:
    """Of a file that no format recognises: it speaks of shapes or holds rows of numbers, and it concerns images."""
    if path.lower().endswith(BINARY_LABEL_SUFFIXES):
        return is_named_after_an_image or "record" in path.rpartition(".")[2]
    has_shapes = bool(_ROW_OF_NUMBERS.search(text) or (_WORD_FOR_A_SHAPE.search(text) and re.search(r"\d", text)))
    is_named_as_labels = re.search(r"annot|label|truth|(?<![a-z])gt(?![a-z])", path.rpartition("/")[2], re.IGNORECASE)
    return has_shapes and bool(is_named_after_an_image or is_named_as_labels or _IMAGE_NAME.search(text))
