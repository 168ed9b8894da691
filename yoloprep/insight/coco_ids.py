"""The ids that images and classes have in COCO files: the same in exports, in predictions and in labels to score by."""

import itertools
import re
from collections.abc import Mapping, Sequence

from yoloprep.model.facts import SourceId
from yoloprep.storage import pathnames

_UNUSED_BY_COCO = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_IDS: list[SourceId] = [number for number in range(1, 91) if number not in _UNUSED_BY_COCO]
_COCO_LANDMARKS = {0: "person", 11: "stop sign", 40: "wine glass", 79: "toothbrush"}  # other names have variants


def category_ids(names: Sequence[str], stated: Mapping[str, SourceId]) -> list[SourceId]:
    """The source's. Without any, COCO's own for its 80 classes, or else numbers from 1."""
    is_coco = len(names) == len(_COCO_IDS) and all(names[at] == name for at, name in _COCO_LANDMARKS.items())
    if is_coco and not stated:
        return list(_COCO_IDS)
    return unique_ids([str(stated[name]) if name in stated else None for name in names])


def image_ids(paths: Sequence[str], stated: Sequence[str | None]) -> list[SourceId]:
    """Of a whole split: the source's. Without any, the files' names if all are numbers, or else numbers from 1."""
    if not any(stated):
        stems = list(map(pathnames.stem, paths))
        if all(re.fullmatch("[0-9]{1,18}", stem) for stem in stems):
            stated = [str(int(stem)) for stem in stems]
    return unique_ids(stated)


def unique_ids(stated: Sequence[str | None]) -> list[SourceId]:
    """The source's own. One that is missing or taken is a new number, past them all."""
    numbers = {each: int(each) for each in stated if each and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", each)}
    are_numbers = all(each is None or each in numbers for each in stated)  # pycocotools cannot sort a mixture
    fresh = itertools.count(max([0, *numbers.values()]) + 1)
    taken: set[str | None] = set()
    ids: list[SourceId] = []
    for each in stated:
        text = str(next(fresh)) if each is None or each in taken else each
        taken.add(each)
        ids.append(int(text) if are_numbers else text)
    return ids
