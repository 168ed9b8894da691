"""The PTransforms: thin wrappers over the functions of `yoloprep.building`.

They form one chain, with no side inputs or tagged outputs, since that is all that every runner gets right. Shuffles
have whole numbers for keys, which every runner hashes alike on all its workers.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from yoloprep.building.commit import commit_manifest
from yoloprep.building.dealing import ShardWork, join_images, shares_by_part, shares_by_pool, work_by_shard
from yoloprep.building.filtering import Candidate, keep_samples
from yoloprep.building.indexing import IndexedPart, write_index
from yoloprep.building.job import Job
from yoloprep.building.labels import verify_labels
from yoloprep.building.listing import ListedPart, list_parts, stamp_part
from yoloprep.building.parts import Part
from yoloprep.building.pixels import write_shard
from yoloprep.building.planning import PartStats, ShardAssignment, plan_build, stats_of
from yoloprep.building.rect import IndexedDataset, compute_rect_batches
from yoloprep.building.reuse.recall import recall
from yoloprep.building.twins import find_duplicates
from yoloprep.building.workers.helpers import Helpers, on_a_worker
from yoloprep.building.workers.worker import Worker

EVERYTHING = 0  # the key of a shuffle that brings all elements to one worker

Function = Callable[[Any, Job], Any]


class _Step(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def map(self, label: str, function: Function) -> beam.PTransform:
        """Gives `function(element, job)`."""
        return self.flat_map(label, lambda element, job: [function(element, job)])

    def flat_map(self, label: str, function: Function) -> beam.PTransform:
        """Gives all that `function(element, job)` yields."""
        return label >> beam.ParDo(_Call(function, self.job))

    def by_key(self, label: str, function: Function) -> beam.PTransform:
        """Shuffles (key, value) pairs, and gives all that `function(values, job)` yields for each key."""
        run = self.flat_map("Run", lambda group, job: function(list(group[1]), job))
        return label >> (beam.GroupByKey() | run)


class ReadImageLists(_Step):
    """The source to Parts of references, spread across the workers."""

    def expand(self, pipeline: Any) -> Any:
        # Dask keeps as many partitions as a graph starts with, so it starts with one for each worker.
        starts = pipeline | "Start" >> beam.Create(range(self.job.workers), reshuffle=False)
        return starts | self.flat_map("List", _parts_by_number) | self.by_key("Spread", _stamped_part)


class RecallPrevious(_Step):
    """Parts to Parts with `labels` and `image` filled wherever the cache has already verified the same bytes."""

    def expand(self, parts: Any) -> Any:
        return parts | self.map("Recall", partial(on_a_worker, recall))


class VerifyLabels(_Step):
    """Parts to Parts with their `labels` column filled."""

    def expand(self, parts: Any) -> Any:
        return parts | self.map("Parse", partial(on_a_worker, verify_labels))


class KeepSamples(_Step):
    """Parts with their labels to Parts with only the samples that are `wanted`."""

    def __init__(self, job: Job, wanted: Callable[[Candidate], bool]) -> None:
        super().__init__(job)
        self.wanted = wanted

    def expand(self, parts: Any) -> Any:
        return parts | self.map("Filter", partial(keep_samples, wanted=self.wanted))


class PlanShards(_Step):
    """Judges the labels and the space. Gives (shard, ShardWork) pairs: the images that go to each shard."""

    def expand(self, parts: Any) -> Any:
        return (
            parts
            | self.map("Count", _stats_for_the_plan)
            | self.by_key("Plan", _assignments_by_part)
            | self.by_key("Assign", partial(on_a_worker, shares_by_pool))
            | self.by_key("Deal", partial(on_a_worker, work_by_shard))
        )


class WriteShards(_Step):
    """Decodes, verifies, resizes and writes each shard's images. Gives Parts with their `image` column filled."""

    def expand(self, shares: Any) -> Any:
        return (
            shares
            | "Gather" >> beam.GroupByKey()
            | "Decode" >> beam.ParDo(_Decode(self.job))
            | self.by_key("Collect", partial(on_a_worker, shares_by_part))
            | self.by_key("Join", lambda shares, job: [on_a_worker(join_images, shares, job)])
        )


class WriteIndex(_Step):
    """Fits each Part's labels to its images, and writes its index and findings. Gives a short account of each."""

    def expand(self, parts: Any) -> Any:
        return parts | self.map("Write", _indexed_for_the_commit)


class ComputeRectBatches(_Step):
    """Sorts each split by aspect ratio and writes its batch shapes. Gives one element."""

    def expand(self, indexed: Any) -> Any:
        return indexed | self.by_key("Sort", lambda parts, job: [compute_rect_batches(parts, job)])


class FindDuplicates(_Step):
    """Adds findings for twins within a split, and for leaks from train. It may be left out."""

    def expand(self, dataset: Any) -> Any:
        return dataset | self.map("Search", find_duplicates)


class CommitManifest(_Step):
    """Gives the verdict on the dataset, and makes the cache's new version the current one."""

    def expand(self, dataset: Any) -> Any:
        return dataset | self.map("Commit", _committed_cache)


class _Stateless(beam.DoFn):
    def __dir__(self) -> list[str]:
        """Beam searches every listed method for state and timers, again and again: a quarter of a small build."""
        return ["process", "start_bundle", "finish_bundle"]


class _Call(_Stateless):
    def __init__(self, function: Function, job: Job) -> None:
        self._function = function
        self._job = job

    def process(self, element: Any) -> Iterator[Any]:
        with self._job.reporting_failure():
            yield from self._function(element, self._job)

    def results_of(self, element: Any) -> list[Any]:
        """For dask_runner.py."""
        return list(self.process(element))


class _Decode(_Stateless):
    """A shard is written while the next is decoded. A bundle only counts as done when all of them are there."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def start_bundle(self) -> None:
        self._borrowing = contextlib.ExitStack()
        self._worker: Any = None

    def process(self, group: tuple[int, Iterable[ShardWork]]) -> Iterator[tuple[int, ShardWork]]:
        _, copies = group
        with self._borrowing, self._job.reporting_failure():
            self._worker = self._worker or self._borrowing.enter_context(self._job.shared(Helpers).borrowed())
            stored = self._worker.call(Worker.run_writing_behind, write_shard, next(iter(copies)))
            self._borrowing = self._borrowing.pop_all()  # only a failure gives the worker back before the bundle ends
        _count("images_decoded", stored.images.rows if stored.images else 0)
        yield stored.pool, stored

    def finish_bundle(self) -> None:
        with self._borrowing, self._job.reporting_failure():
            if self._worker:
                self._worker.call(Worker.catch_up)


def _parts_by_number(start: int, job: Job) -> Iterator[tuple[int, ListedPart]]:
    if start == 0:  # one worker lists the source
        yield from ((listed.number, listed) for listed in list_parts(job))


def _stamped_part(copies: list[ListedPart], job: Job) -> list[Part]:
    """A runner may deliver an element twice."""
    part = on_a_worker(stamp_part, copies[0], job)
    _count("images_listed", part.count)
    return [part]


def _stats_for_the_plan(part: Part, job: Job) -> tuple[int, PartStats]:
    return EVERYTHING, on_a_worker(stats_of, part, job)


def _assignments_by_part(stats: list[PartStats], job: Job) -> list[tuple[int, ShardAssignment]]:
    return [(assignment.part.number, assignment) for assignment in plan_build(stats, job)]


def _indexed_for_the_commit(part: Part, job: Job) -> tuple[int, IndexedPart]:
    indexed = on_a_worker(write_index, part, job)
    _count("images_rejected", indexed.tally.rejected)
    _count("boxes", indexed.tally.boxes)
    for code, count in indexed.tally.findings.items():
        _count(code, count)
    return EVERYTHING, indexed


def _committed_cache(dataset: IndexedDataset, job: Job) -> str:
    commit_manifest(dataset, job)
    return job.cache


def _count(name: str, count: int) -> None:
    Metrics.counter("yoloprep", name).inc(count)
