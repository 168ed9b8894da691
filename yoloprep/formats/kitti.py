"""KITTI's object labels: a row for each object, in a file for each image. Only the 2D box is read."""

from yoloprep.findings import Finding
from yoloprep.formats.interface import Format, one_by_one
from yoloprep.formats.syntax import are_numbers, number, word_rows, wrong_row
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels

COLUMNS = 15


def recognises(text: str) -> bool:
    _, words = next(word_rows(text, COLUMNS), (0, []))
    return _is_row(words) and not are_numbers(words[:1]) and not words[0].endswith(":")  # as calibrations do


def _is_row(words: list[str]) -> bool:
    return len(words) in (COLUMNS, COLUMNS + 1) and are_numbers(words[1:])


def read_kitti(text: str) -> Labels:
    instances = []
    findings = []
    scores = []
    for line, words in word_rows(text, COLUMNS):
        if not _is_row(words):
            raise wrong_row(words, line)
        if words[0].lower() == "dontcare":
            findings.append(Finding("box-ignored", words[0], line=line))
        else:
            instances.append(Instance.between([number(word) for word in words[4:8]], class_name=words[0], line=line))
        if len(words) > COLUMNS:
            scores.append(Finding("label-confidence", words[-1], line=line))
    return Labels(instances, findings + scores[:1], in_pixels=True)


FORMAT = Format(
    "kitti",
    "KITTI",
    (".txt",),
    recognises,
    one_by_one(read_kitti),
    expects="A KITTI row is a class of one word and 14 numbers, of which the 4th to 7th are left, top, right, bottom.",
    folders=("label_2",),
)
