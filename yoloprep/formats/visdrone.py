"""VisDrone's detection labels: a row for each object, in a file for each image."""

from yoloprep.findings import Finding
from yoloprep.formats.interface import Format, one_by_one
from yoloprep.formats.number_rows import is_class_number
from yoloprep.formats.syntax import number, word_rows, wrong_row
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels

COLUMNS = 8
NAMES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")


def recognises(text: str) -> bool:
    _, words = next(word_rows(text, COLUMNS), (0, []))
    return _is_row(words) and all(number(word) % 1 == 0 for word in words)


def _is_row(words: list[str]) -> bool:
    return len(words) == COLUMNS and number(words[4]) in (0, 1) and is_class_number(number(words[5]))


def read_visdrone(text: str) -> Labels:
    """Category 0 is a region to ignore, and so is any box with the score 0. Category 1 becomes class 0."""
    instances = []
    findings = []
    for line, words in word_rows(text, COLUMNS):
        if not _is_row(words):
            raise wrong_row(words, line)
        x, y, width, height, score, category = map(number, words[:6])
        if score and category:
            instances.append(Instance(x, y, x + width, y + height, class_id=int(category) - 1, line=line))
        else:
            findings.append(Finding("box-ignored", f"category {category:g}", line=line))
    return Labels(instances, findings, in_pixels=True)


FORMAT = Format(
    "visdrone",
    "VisDrone",
    (".txt",),
    recognises,
    one_by_one(read_visdrone),
    expects="A VisDrone row is: left,top,width,height,score,category,truncation,occlusion, with a score of 0 or 1.",
    by_number=True,
    names=NAMES,
    folders=("annotations",),
)
