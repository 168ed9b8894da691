"""Before any image is decoded: refuse a hopeless job, settle the dataset's facts, and assign the images to shards."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloprep.building.facts import settle_facts
from yoloprep.building.instances import JudgedLabels
from yoloprep.building.job import Job
from yoloprep.building.label_stats import LabelStats
from yoloprep.building.parts import Part, in_order
from yoloprep.building.space import JPEG_COMPRESSION, estimate_raw_bytes, require_space
from yoloprep.building.spill import SpilledPart, spill_facts, spill_samples
from yoloprep.building.tally import Tally, by_split
from yoloprep.building.verdict import reason_to_fail
from yoloprep.cache.shards import SHARD_BYTES
from yoloprep.errors import DataError
from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts

SHARD_IMAGES = 4096
POOL_IMAGES = 2**16
MAX_NEW_SHARDS = 16384  # a loader maps every shard, and Linux allows a process 65,530 mappings


@dataclass(frozen=True)
class PartStats:
    """What planning needs to know of one part, whose samples wait in the scratch folder."""

    number: int
    split: str
    samples_file: str
    facts: DatasetFacts
    findings: list[Finding]
    tally: Tally
    labels: LabelStats
    pending_images: int
    pending_bytes: int  # as raw pixels


class ShardAssignment(NamedTuple):
    """A split's images go to its shards in turn. This says where one part takes over."""

    part: SpilledPart
    has_work: bool
    first_shard: int
    shard_count: int
    first_turn: int
    pool_count: int  # see dealing.py


def stats_of(part: Part, job: Job) -> PartStats:
    samples_file, part = spill_samples(part, job)
    labels = JudgedLabels(part, job.settings)
    labels.ledger.adopt("image.findings")
    instances = labels.instances
    box_counts = np.bincount(instances.rows[instances.classes >= 0], minlength=len(part.samples))
    pending = part.pending("image")
    return PartStats(
        number=part.number,
        split=part.split,
        samples_file=samples_file,
        facts=part.facts,
        findings=part.findings,
        tally=Tally.of(labels, box_counts[~labels.ledger.rejected]),
        labels=LabelStats.of(labels),
        pending_images=len(pending),
        pending_bytes=estimate_raw_bytes(part, pending, job.settings),
    )


def plan_build(unordered: Iterable[PartStats], job: Job) -> list[ShardAssignment]:
    parts = in_order(unordered, lambda part: part.number)
    stated_facts = parts[0].facts
    facts = settle_facts(stated_facts, LabelStats.total(part.labels for part in parts), job.settings)
    tallies = by_split((part.split, part.tally) for part in parts)
    reason = reason_to_fail(tallies, parts[0].findings, stated_facts, job.settings)
    if reason and job.mode != "check":  # a check goes on, to find all that is wrong
        raise DataError(reason)

    pending = sum(part.pending_images for part in parts)
    if pending and job.mode == "build":
        require_space(job, pending, sum(part.pending_bytes for part in parts))
    job.monitor.expect("images", 0 if job.mode == "dry-run" else pending)
    return list(_assignments(parts, spill_facts(facts, job), job))


def _assignments(parts: list[PartStats], facts_file: str, job: Job) -> Iterator[ShardAssignment]:
    first_shard = 0
    for _, group in itertools.groupby(parts, lambda part: part.split):
        of_split = list(group)
        shard_count = _shard_count(of_split, job)
        pool_count = min(sum(part.pending_images for part in of_split) // POOL_IMAGES + 1, shard_count)
        turn = 0
        for part in of_split:
            spilled = SpilledPart(part.number, part.samples_file, facts_file)
            has_work = part.pending_images > 0 and job.mode != "dry-run"
            yield ShardAssignment(spilled, has_work, first_shard, shard_count, turn, pool_count)
            turn += part.pending_images
        first_shard += shard_count


def _shard_count(parts: list[PartStats], job: Job) -> int:
    """Local workers get the shards in turn and never swap, so each gets as many, of one size."""
    images = sum(part.pending_images for part in parts)
    stored_bytes = sum(part.pending_bytes for part in parts) / (
        JPEG_COMPRESSION if job.settings.pixels == "jpeg" else 1
    )
    wanted = min(max(stored_bytes / SHARD_BYTES[job.settings.pixels], images / SHARD_IMAGES), MAX_NEW_SHARDS)
    for_each_worker = math.ceil(wanted / job.workers)
    return max(min(for_each_worker * job.workers, images), 1)
