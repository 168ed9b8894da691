"""Counts that add up across parts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from yoloprep.building.instances import JudgedLabels
from yoloprep.findings import Finding


@dataclass
class Tally:
    """Of one split."""

    listed: int = 0
    rejected: int = 0
    samples: int = 0  # that are kept: a file may give many tiles
    boxes: int = 0
    backgrounds: int = 0
    findings: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Finding] = field(default_factory=dict)
    stated_numbers: set[int] = field(default_factory=set)  # the lowest and highest class numbers in the labels

    @classmethod
    def of(cls, labels: JudgedLabels, box_counts: np.ndarray) -> Self:
        """`box_counts` is by sample that is kept."""
        rejected = labels.ledger.rejected
        findings, examples = labels.ledger.summary()
        numbers = np.asarray(labels.instances.field("class_id").drop_null())
        return cls(
            listed=len(rejected),
            rejected=int(rejected.sum()),
            samples=len(box_counts),
            boxes=int(box_counts.sum()),
            backgrounds=int((box_counts == 0).sum()),
            findings=findings,
            examples=examples,
            stated_numbers={int(numbers.min()), int(numbers.max())} if len(numbers) else set(),
        )

    def add(self, later: Tally) -> None:
        self.listed += later.listed
        self.rejected += later.rejected
        self.samples += later.samples
        self.boxes += later.boxes
        self.backgrounds += later.backgrounds
        self.findings += later.findings
        self.examples = later.examples | self.examples
        self.stated_numbers |= later.stated_numbers


def by_split(tallies: Iterable[tuple[str, Tally]]) -> dict[str, Tally]:
    totals: dict[str, Tally] = {}
    for split, tally in tallies:
        totals.setdefault(split, Tally()).add(tally)
    return totals
