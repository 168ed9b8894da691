"""Settling what holds for the whole dataset, from what its source states and what its labels show."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc

from yoloprep.building.classes import UNKNOWN, ClassMap
from yoloprep.building.instances import JudgedLabels
from yoloprep.errors import DataError
from yoloprep.formats.yolo import are_corners_with_keypoints
from yoloprep.geometry.boxes import are_parallelograms
from yoloprep.model.facts import DatasetFacts, SourceId, Task
from yoloprep.settings import Settings
from yoloprep.sources.names import renamed
from yoloprep.support.ragged import lengths_of, owners_from
from yoloprep.support.text import natural_key

POSE_LIKE_SHARE = 0.8  # of polygons, past which they are no coincidence
MAX_NAMED_KEYPOINTS = 1000  # every object with a point stores them all
RECTANGLE_SHARE = 0.9  # of four-cornered polygons; an oriented box that was clipped to its image is no rectangle


@dataclass
class LabelStats:
    """Of the instances that are believed. They add up across parts."""

    names: set[str] = field(default_factory=set)
    highest_class: int = -1
    instances: int = 0
    outlined: int = 0  # with a polygon or a mask
    oriented: int = 0
    with_keypoints: int = 0
    keypoint_names: set[str] = field(default_factory=set)
    # Of YOLO rows with more than a box, which do not say what they are.
    row_lengths: set[int] = field(default_factory=set)
    long_rows: int = 0
    pose_like_rows: int = 0
    parallelogram_rows: int = 0
    corner_pose_rows: int = 0
    # Of the column after a YOLO row's last.
    extras: int = 0
    whole_extras: int = 0
    extras_of_one: int = 0

    @classmethod
    def of(cls, labels: JudgedLabels) -> Self:
        stated = labels.instances
        believed = labels.believed
        parts = stated.field("parts")
        part_counts = lengths_of(parts)
        is_outlined = (part_counts > 0) | np.asarray(stated.field("mask").is_valid())
        is_yolo = np.asarray(pc.equal(labels.part.column("label_format"), "yolo").fill_null(False))[stated.rows]
        long_rows = parts.flatten().filter((is_yolo & believed)[owners_from(part_counts)])
        lengths = lengths_of(long_rows)
        points_xy = np.asarray(long_rows.flatten()).reshape(-1, 2)
        extras = np.asarray(stated.field("extra_column").drop_null())
        return cls(
            names=set(
                pc.unique(
                    stated.field("class_name").filter(believed & (stated.classes != UNKNOWN)).drop_null()
                ).to_pylist()
            ),
            highest_class=int(stated.classes[believed].max(initial=-1)),
            instances=int(believed.sum()),
            outlined=int(is_outlined[believed].sum()),
            oriented=int(np.asarray(stated.field("oriented"))[believed].sum()),
            with_keypoints=int((lengths_of(stated.field("keypoints")) > 0)[believed].sum()),
            keypoint_names=set(pc.unique(stated.field("keypoint_names").flatten()).to_pylist()),
            row_lengths=set(np.unique(lengths).tolist()),
            long_rows=len(long_rows),
            pose_like_rows=int(np.asarray(stated.field("could_be_pose"))[believed].sum()),
            parallelogram_rows=int(are_parallelograms(points_xy, lengths // 2).sum()),
            corner_pose_rows=int(are_corners_with_keypoints(points_xy.ravel(), lengths).sum()),
            extras=len(extras),
            whole_extras=int((extras % 1 == 0).sum()),
            extras_of_one=int((extras == 1).sum()),
        )

    @classmethod
    def total(cls, of_parts: Iterable["LabelStats"]) -> Self:
        total = cls()
        for stats in of_parts:
            for name, value in vars(stats).items():
                combine = max if name == "highest_class" else operator.ior if isinstance(value, set) else operator.add
                setattr(total, name, combine(getattr(total, name), value))
        return total


def settle_facts(stated: DatasetFacts, stats: LabelStats, settings: Settings) -> DatasetFacts:
    if stated.kpt_shape is None and stated.task is None:
        _refuse_unstated_keypoints(stats)
    facts = _with_named_keypoints(stated, stats)
    facts = replace(
        facts,
        names=_all_names(stated, stats, settings),
        sources=[replace(source, adds_names=False) for source in stated.sources],
        task=_task_of(facts, stats),
        # Scores are not all whole, and ids are not all 1.
        has_track_ids=stats.whole_extras == stats.extras > max(stats.extras_of_one, 1),
    )
    return replace(facts, category_ids=_category_ids(facts, settings))


def _category_ids(facts: DatasetFacts, settings: Settings) -> dict[str, SourceId]:
    """A class has the id of its own name, or else of one that became it. No two classes have one id."""
    names = facts.names or []
    offers = []
    for source, class_map in zip(facts.sources, ClassMap(facts, settings).sources, strict=True):
        for own_name, category_id in source.category_ids.items():
            number = class_map.known_class(own_name)
            if number >= 0:
                offers.append((names[number] != own_name, names[number], category_id))
    ids: dict[str, SourceId] = {}
    taken = set()
    for _, name, category_id in sorted(offers, key=lambda offer: offer[0]):
        if name not in ids and category_id not in taken:
            ids[name] = category_id
            taken.add(category_id)
    return {name: ids[name] for name in names if name in ids}


def _with_named_keypoints(stated: DatasetFacts, stats: LabelStats) -> DatasetFacts:
    """In the order that the source gives, and else sorted, with 2 before 10."""
    if not stats.keypoint_names:
        do_fit = stated.keypoints and len(stated.keypoint_names or []) == stated.keypoints[0]
        return stated if do_fit else replace(stated, keypoint_names=None)
    known = stated.keypoint_names or []
    others = sorted(stats.keypoint_names - set(known), key=natural_key)
    if len(known) + len(others) > MAX_NAMED_KEYPOINTS:
        raise DataError(
            f"The labels' points have over {MAX_NAMED_KEYPOINTS:,} names. Name each after its place on the object."
        )
    return replace(stated, keypoint_names=[*known, *others], kpt_shape=(len(known) + len(others), 3))


def _all_names(stated: DatasetFacts, stats: LabelStats, settings: Settings) -> list[str]:
    if stated.names is None:
        named = sorted(renamed(stats.names, settings))
        return named + [f"class{number}" for number in range(len(named), stats.highest_class + 1)]
    if not any(source.adds_names for source in stated.sources):
        return stated.names
    return stated.names + sorted(set(renamed(stats.names, settings)) - set(stated.names))


def _task_of(stated: DatasetFacts, stats: LabelStats) -> Task:
    if stated.task in ("detect", "obb") or (stated.task == "segment" and stats.outlined == stats.instances):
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


def _refuse_unstated_keypoints(stats: LabelStats) -> None:
    """One row can be either. A whole dataset of rows of one length that all read as poses is no coincidence."""
    if stats.corner_pose_rows > POSE_LIKE_SHARE * stats.long_rows:
        raise DataError(
            "The label rows look like four corners with keypoints after them, and YOLO has no such row. Cut each to "
            "its first 9 columns for oriented boxes, or put a box in place of the corners for poses."
        )
    if len(stats.row_lengths) != 1 or stats.pose_like_rows < POSE_LIKE_SHARE * stats.long_rows:
        return
    (length,) = stats.row_lengths
    values = length - 4
    shapes = " or ".join(f"{values // dims},{dims}" for dims in (2, 3) if values % dims == 0)
    raise DataError(
        f"The label rows of {length + 1} columns look like boxes with keypoints, but could be polygons. "
        f"Pass --kpt-shape {shapes} for keypoints, or --kpt-shape none for polygons."
    )
