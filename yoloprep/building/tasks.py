"""Which task a dataset's labels serve."""

import re

from yoloprep.building.label_stats import LabelStats
from yoloprep.errors import DataError
from yoloprep.model.facts import DatasetFacts, Task, is_permutation

RECTANGLE_SHARE = 0.9  # of four-cornered polygons; an oriented box that was clipped to its image is no rectangle
_SIDE = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def task_of(stated: DatasetFacts, stats: LabelStats, asked: str | None) -> Task:
    """`asked` is --task, which is refused if the labels cannot serve it. A source's own word is then passed over."""
    if stated.task:
        obstacle = _obstacle(stated.task, stated, stats)
        if obstacle and asked:
            raise DataError(f"These labels cannot serve the task {asked}: {obstacle}.")
        is_whole = stated.task != "segment" or stats.outlined == stats.instances
        if not obstacle and (asked or is_whole):
            return stated.task
    if stated.keypoints and stats.with_keypoints:
        return "pose"
    if stats.oriented and stats.oriented == stats.outlined:  # tools save a box that is not turned as a plain one
        return "obb"
    if not stats.instances or stats.outlined < stats.instances:
        return "detect"
    rows_are_rectangles = stats.row_lengths == {8} and stats.parallelogram_rows >= RECTANGLE_SHARE * stats.long_rows
    oriented = stats.oriented + (stats.long_rows if rows_are_rectangles else 0)
    return "obb" if oriented == stats.instances else "segment"


def _obstacle(task: Task, facts: DatasetFacts, stats: LabelStats) -> str | None:
    if task == "detect" or not stats.instances:
        return None
    if task == "pose":
        is_served = facts.keypoints and stats.with_keypoints
        return None if is_served else "no object has keypoints. If the rows hold some, pass --kpt-shape"
    if not stats.outlined:
        return "they have no outlines, only boxes. Leave out --task"
    if task == "obb" and stats.quadrilaterals < stats.outlined:
        others = stats.outlined - stats.quadrilaterals
        return f"{others:,} of {stats.outlined:,} polygons have other than four corners. They serve --task segment"
    return None


def flip_idx_of(facts: DatasetFacts) -> list[int] | None:
    """The source's, or else from names such as left_eye and R_Paw."""
    if facts.flip_idx or not facts.keypoint_names:
        return facts.flip_idx
    names = [name.lower() for name in facts.keypoint_names]
    mirrored = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in names]
    flip_idx = [names.index(name) if name in names else -1 for name in mirrored]
    return flip_idx if mirrored != names and is_permutation(flip_idx, len(names)) else None
