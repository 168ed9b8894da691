"""A user's own choice of samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from yoloprep.building.classes import ClassMap
from yoloprep.building.instances import StatedInstances
from yoloprep.building.job import Job
from yoloprep.building.parts import Part
from yoloprep.support.ragged import starts_of


class Candidate(NamedTuple):
    """A sample whose labels are parsed, and whose image may not have been opened yet."""

    split: str
    path: str
    classes: np.ndarray  # negative for a class that is unknown or dropped
    boxes_xyxy: np.ndarray  # as the label states them: not yet clipped, and in pixels for most formats but YOLO's


def keep_samples(part: Part, job: Job, wanted: Callable[[Candidate], bool]) -> Part:
    instances = StatedInstances(part, "labels.instances", ClassMap(part.facts, job.settings))
    starts = starts_of(part.column("labels.instances"))
    kept = np.zeros(len(part.samples), bool)
    for row, path in enumerate(part.paths()):
        own = slice(starts[row], starts[row + 1])
        kept[row] = bool(wanted(Candidate(part.split, str(path), instances.classes[own], instances.boxes_xyxy[own])))
    return part.with_samples(part.samples.filter(kept))
