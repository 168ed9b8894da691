"""A user's own choice of samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from yoloprep.building.job import Job
from yoloprep.building.objects import Objects
from yoloprep.building.parts import Part


class Candidate(NamedTuple):
    """A sample whose labels are parsed, and whose image may not have been opened yet."""

    split: str
    path: str
    classes: np.ndarray  # negative for a class that is unknown or dropped
    boxes_xyxy: np.ndarray  # as the label states them: not yet clipped, and in pixels for VOC, COCO and box lists


def keep_samples(part: Part, job: Job, wanted: Callable[[Candidate], bool]) -> Part:
    objects = Objects(part, job.settings)
    starts = np.searchsorted(objects.rows, np.arange(len(part.samples) + 1))
    kept = [
        bool(wanted(Candidate(part.split, str(path), objects.classes[start:end], objects.boxes_xyxy[start:end])))
        for path, start, end in zip(part.paths(), starts, starts[1:], strict=False)
    ]
    return part.with_samples(part.samples.filter(np.array(kept, bool)))
