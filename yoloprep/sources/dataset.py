"""What every source reader gives: references to images and their labels, by split."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from yoloprep.findings import Finding
from yoloprep.formats import format_named
from yoloprep.model.facts import DatasetFacts
from yoloprep.sources.path_columns import are_among
from yoloprep.sources.references import References


@dataclass
class Dataset:
    splits: dict[str, References]
    facts: DatasetFacts = field(default_factory=DatasetFacts)
    findings: list[Finding] = field(default_factory=list)
    splits_from: dict[str, list[str]] = field(default_factory=dict)  # the files or folders that gave each split
    names_from: str | None = None

    @property
    def names(self) -> list[str] | None:
        return self.facts.names

    def state(self, **facts: Any) -> None:
        self.facts = replace(self.facts, **facts)

    def add(self, split: str, references: References, *given_by: str) -> None:
        self.splits[split] = References.joined([self.splits.get(split, References()), references])
        self.splits_from.setdefault(split, []).extend(given_by)

    def references(self) -> References:
        return References.joined(self.splits.values())

    def image_folders(self) -> set[str]:
        return {folder for part in self.splits.values() for folder in part.images.folders()}

    def formats(self) -> set[str]:
        return {name for part in self.splits.values() for name in part.format_counts()}

    def goes_by_number(self) -> bool:
        """Whether any labels state classes as numbers. Most formats state names."""
        return any(format_named(name).by_number for name in self.formats())

    def hold_out_val(self) -> None:
        """For a train that came from a `trainval`."""
        held_out = self.splits.get("val", References()).images.whole()
        train = self.splits["train"]
        self.splits["train"] = train.where(np.invert(are_among(train.images.whole(), held_out)))
