"""What the labels show of a dataset, in counts that add up across its parts."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow.compute as pc

from yoloprep.building.classes import DROPPED, UNKNOWN
from yoloprep.building.instances import JudgedLabels
from yoloprep.formats.yolo import are_corners_with_keypoints
from yoloprep.geometry.boxes import are_parallelograms
from yoloprep.support.ragged import lengths_of, owners_from


@dataclass
class LabelStats:
    """Of the instances that are believed."""

    names: set[str] = field(default_factory=set)
    highest_class: int = -1
    instances: int = 0  # this and the next three leave out what --remap drops
    outlined: int = 0  # with a polygon, which a mask has too
    quadrilaterals: int = 0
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
        kept = believed & (stated.classes != DROPPED)
        parts = stated.field("parts")
        part_counts = lengths_of(parts)
        is_outlined = part_counts > 0
        corner_counts = np.bincount(owners_from(part_counts), lengths_of(parts.flatten()) // 2, len(part_counts))
        is_yolo = np.asarray(pc.equal(labels.part.column("label_format"), "yolo").fill_null(False))[stated.rows]
        long_rows = parts.flatten().filter((is_yolo & kept)[owners_from(part_counts)])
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
            instances=int(kept.sum()),
            outlined=int(is_outlined[kept].sum()),
            quadrilaterals=int((corner_counts == 4)[kept].sum()),
            oriented=int(np.asarray(stated.field("oriented"))[kept].sum()),
            with_keypoints=int((lengths_of(stated.field("keypoints")) > 0)[believed].sum()),
            keypoint_names=set(pc.unique(stated.field("keypoint_names").flatten()).to_pylist()),
            row_lengths=set(np.unique(lengths).tolist()),
            long_rows=len(long_rows),
            pose_like_rows=int(np.asarray(stated.field("could_be_pose"))[kept].sum()),
            parallelogram_rows=int(are_parallelograms(points_xy, lengths // 2).sum()),
            corner_pose_rows=int(are_corners_with_keypoints(points_xy.ravel(), lengths).sum()),
            extras=len(extras),
            whole_extras=int((extras % 1 == 0).sum()),
            extras_of_one=int((extras == 1).sum()),
        )

    @classmethod
    def total(cls, of_parts: Iterable[LabelStats]) -> Self:
        total = cls()
        for stats in of_parts:
            for name, value in vars(stats).items():
                combine = max if name == "highest_class" else operator.ior if isinstance(value, set) else operator.add
                setattr(total, name, combine(getattr(total, name), value))
        return total
