"""Tables with a row for each box, in pixels: TensorFlow's, Roboflow's, VoTT's, makesense.ai's and RetinaNet's."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from yoloprep.formats.interface import Collection, Format, ListedImage, Malformed, one_by_one
from yoloprep.formats.syntax import are_numbers, number
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.image_names import is_image
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.support.text import excerpt

# What a column's title may be, in lower case and with only its letters and digits.
TITLES = {
    "path": "filename file imagename imagepath imagefile filepath image img path imageid",
    "class": "class classname label labelname category categoryname classid name",
    "x1": "xmin x1 left bboxx",
    "y1": "ymin y1 top bboxy",
    "x2": "xmax x2 right",
    "y2": "ymax y2 bottom",
    "box_width": "bboxwidth",
    "box_height": "bboxheight",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
UNTITLED = {"path": 0, "x1": 1, "y1": 2, "x2": 3, "y2": 4, "class": 5}
MAX_BYTES = 2**29  # about ten million rows, which take a kilobyte of memory each
ROWS_ABOVE_THE_TITLES = 20
_Row = tuple[int, str, str, str, str, str, bool, str, str]  # line, class, box, whether that ends in sizes, image size
_decode_rows = msgspec.json.Decoder(list[_Row]).decode


class _Layout(NamedTuple):
    delimiter: str
    columns: dict[str, int]
    first_row: int
    width: int


def recognises(text: str) -> bool:
    try:
        return _layout_of(text) is not None
    except Malformed:
        return False


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise Malformed(f"line {reader.line_num} is not CSV: {error}") from None


def _layout_of(text: str) -> _Layout | None:
    for delimiter in ",;\t|":
        rows = list(itertools.islice(_rows(text[: 2**16], delimiter), ROWS_ABOVE_THE_TITLES))
        for at, (_, cells) in enumerate(rows):
            columns = _columns_titled(cells)
            has_far_corner = {"x2", "y2"} <= columns.keys() or {"box_width", "box_height"} <= columns.keys()
            if {"path", "class", "x1", "y1"} <= columns.keys() and has_far_corner:
                return _Layout(delimiter, columns, at + 1, len(cells))
        first = next((cells for _, cells in rows if "".join(cells[1:]).strip()), [])
        is_a_box = len(first) == len(UNTITLED) and is_image(first[0].strip()) and are_numbers(first[1:5])
        if is_a_box and not are_numbers(first[5:]):  # with a number for its class, it is a box list
            return _Layout(delimiter, UNTITLED, 0, len(UNTITLED))
    return None


def _columns_titled(cells: list[str]) -> dict[str, int]:
    titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = {field: [titles.index(each) for each in names.split() if each in titles] for field, names in TITLES.items()}
    return {field: places[0] for field, places in found.items() if places}


def list_images(text: str) -> Collection:
    layout = _layout_of(text)
    if layout is None:
        raise Malformed("it has no row of titles with filename, class, xmin, ymin, xmax and ymax")
    columns = layout.columns
    has_sizes = "x2" not in columns
    box = ["x1", "y1", *(("box_width", "box_height") if has_sizes else ("x2", "y2"))]
    path_at, class_at, *box_at = (columns[field] for field in ("path", "class", *box))
    width_at, height_at = (columns.get(side, layout.width) for side in ("width", "height"))  # or an empty cell

    by_image: dict[str, list[_Row]] = {}
    for line, cells in itertools.islice(_rows(text, layout.delimiter), layout.first_row, None):
        cells = [cell.strip(" \t\xa0\ufeff\x1a") for cell in cells]
        if any(cells[layout.width :]):
            raise Malformed(
                f"line {line} has more cells than there are titles: {excerpt(layout.delimiter.join(cells))}"
            )
        cells += [""] * (layout.width + 1 - len(cells))
        x1, y1, x2, y2 = (cells[at] for at in box_at)
        is_a_box = cells[class_at] and are_numbers([x1])
        if is_image(cells[path_at]) or is_a_box:  # not blank, a remark, a total, or the titles again
            row = line, cells[class_at], x1, y1, x2, y2, has_sizes, cells[width_at], cells[height_at]
            by_image.setdefault(cells[path_at], []).append(row)
    if "" in by_image:
        raise Malformed(f"line {by_image[''][0][0]} has a box, but no file name")
    images = [ListedImage(path, msgspec.json.encode(rows)) for path, rows in by_image.items()]
    names = {row[1] for rows in by_image.values() for row in rows} - {""}
    are_digits = all(name.isdecimal() for name in names)
    in_order = sorted(names, key=lambda name: name.zfill(20)) if are_digits else None  # as text, 10 is before 2
    return Collection(images, DatasetFacts(names=in_order))


def read_csv(share: str) -> Labels:
    instances = []
    rows = [row for of_one_spelling in share.split("\n") for row in _decode_rows(of_one_spelling)]
    for line, name, *cells, has_sizes, _, _ in rows:
        if name or any(cells):  # else the row only says that the image is background
            x1, y1, x2, y2 = (number(str(cell)) for cell in cells)
            corners = (x1, y1, x1 + x2, y1 + y2) if has_sizes else (x1, y1, x2, y2)
            instances.append(Instance.between(corners, class_name=name, line=line))
    width, height = map(number, rows[0][-2:])
    return Labels(instances, in_pixels=True, stated_width=width, stated_height=height)


FORMAT = Format(
    "csv",
    "CSV",
    (".csv", ".tsv", ".txt"),
    recognises,
    one_by_one(read_csv),
    expects="Each row needs a class, and four numbers in pixels under xmin, ymin, xmax and ymax.",
    list_images=list_images,
    shares_are_lines=True,
    max_bytes=MAX_BYTES,
)
