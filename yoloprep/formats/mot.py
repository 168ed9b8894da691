"""MOT's gt.txt: a row for each object in each frame of one video."""

import re
from collections import defaultdict

from yoloprep.findings import Finding
from yoloprep.formats.interface import Format, Malformed, one_by_one
from yoloprep.formats.syntax import are_numbers, number, word_rows, wrong_row
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.support.text import stripped_lines

FEWEST_COLUMNS = 6
WORLD_COLUMNS = 10  # MOT15's rows end with a position in the world, and have no class
_EMPTY_CELL = re.compile(r"([,;\t]) *\1[,;\t ]*[^,;\t ]")


def recognises(text: str) -> bool:
    rows = (words for _, words in word_rows(text, FEWEST_COLUMNS) if are_numbers(words[:1]))
    words = next(rows, [])
    return len(words) >= FEWEST_COLUMNS and are_numbers(words) and all(number(word) % 1 == 0 for word in words[:2])


def shares_by_frame(text: str) -> dict[int, bytes]:
    """Each frame's rows, under the file's own number for it. A row gets its line in front."""
    rows: dict[int, list[str]] = defaultdict(list)
    lines = stripped_lines(text)
    for line, words in word_rows(text, FEWEST_COLUMNS):
        is_heading = not rows and not any(are_numbers([word]) for word in words)
        if is_heading or words[0].startswith("#"):
            continue
        if not (number(words[0]) >= 0 and number(words[0]) % 1 == 0):
            raise Malformed(f"it does not begin with a frame's number: {wrong_row(words, line)}", line)
        if _EMPTY_CELL.search(lines[line - 1]):  # the columns after it would seem to be earlier ones
            words.append("(a cell is empty)")
        rows[int(number(words[0]))].append("\t".join([str(line), *words]))
    return {frame: "\n".join(own).encode() for frame, own in rows.items()}


def read_mot(share: str) -> Labels:
    """Class 1 becomes class 0. A row whose flag is 0 is to be ignored."""
    instances = []
    findings = []
    for row in share.splitlines():
        line_text, *words = row.split("\t")
        line = int(line_text)
        if len(words) < FEWEST_COLUMNS or not are_numbers(words):
            raise wrong_row(words, line)
        _, track, x, y, width, height, *rest = map(number, words)
        category = rest[1] if len(rest) > 1 and len(words) != WORLD_COLUMNS and rest[1] != -1 else 1
        if rest[:1] == [0]:
            findings.append(Finding("box-ignored", f"class {category:g}", line=line))
        elif category < 1 or category % 1:
            raise Malformed(f"class {category:g}, where MOT counts from 1", line, "class-invalid")
        else:
            source_id = f"{track:.0f}" if track >= 0 else None
            instances.append(Instance(x, y, x + width, y + height, int(category) - 1, line=line, source_id=source_id))
    return Labels(instances, findings, in_pixels=True)


FORMAT = Format(
    "mot",
    "MOT",
    (".txt",),
    recognises,
    one_by_one(read_mot),
    expects="A MOT row is: frame,track,left,top,width,height,flag,class,visibility, in pixels.",
    by_number=True,
)
