"""The PTransforms: thin wrappers over the functions of `yoloprep.building`.

They form one chain, with no side inputs or tagged outputs, since that is all that every runner gets right.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from yoloprep.building.commit import commit_manifest
from yoloprep.building.filtering import Candidate, keep_samples
from yoloprep.building.indexing import join_images, write_index
from yoloprep.building.job import Job
from yoloprep.building.labels import verify_labels
from yoloprep.building.listing import list_samples
from yoloprep.building.parts import Part
from yoloprep.building.pixels import write_shard
from yoloprep.building.planning import deal_images, plan_build, survey_part
from yoloprep.building.recall import recall
from yoloprep.building.rect import IndexedDataset, compute_rect_batches
from yoloprep.building.twins import find_duplicates
from yoloprep.storage.write_behind import WriteBehind

Keyed = tuple[int, Any]
Function = Callable[[Any, Job], Iterable[Any]]


class _Call(beam.DoFn):
    """Yields what `function(element, job)` yields."""

    def __init__(self, function: Function, job: Job) -> None:
        self._function, self._job = function, job

    def process(self, element: Any) -> Iterator[Any]:
        with self._job.reporting_failure():
            yield from self._function(element, self._job)


class _Decode(beam.DoFn):
    """A shard is written while the next is decoded. A bundle only counts as done when all of them are there."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def start_bundle(self) -> None:
        self._behind = WriteBehind(self._job.workers)

    def process(self, group: tuple[int, Iterable[Any]]) -> Iterator[Keyed]:
        members = list(group[1])
        if isinstance(members[0], Part):
            yield members[0].number, members[0]
            return
        with self._job.reporting_failure(), self._behind.closed_on_failure():
            shares = write_shard((image for images in members for image in images), self._job, self._behind)
        for stored in shares:
            _count("images_decoded", len(stored.rows))
            yield stored.part, stored

    def finish_bundle(self) -> None:
        with self._job.reporting_failure():
            self._behind.close()


class _Step(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def each(self, label: str, function: Function) -> beam.PTransform:
        return label >> beam.ParDo(_Call(function, self.job))

    def grouped(self, label: str, function: Function) -> beam.PTransform:
        """A shuffle of (key, value) pairs, then `function` of each key's values."""
        return label >> (beam.GroupByKey() | self.each("Run", lambda group, job: function(list(group[1]), job)))


class ReadImageLists(_Step):
    """The source to Parts of references, spread across the workers."""

    def expand(self, pipeline: Any) -> Any:
        # Dask keeps as many partitions as a graph starts with, so it starts with one for each worker.
        starts = pipeline | "Start" >> beam.Create(range(self.job.workers), reshuffle=False)
        return starts | self.each("List", _list) | self.grouped("Spread", lambda parts, _: parts[:1])


class RecallPrevious(_Step):
    """Parts to Parts with `labels` and `image` filled wherever the cache has already verified the same bytes."""

    def expand(self, parts: Any) -> Any:
        return parts | self.each("Recall", lambda part, job: [recall(part, job)])


class VerifyLabels(_Step):
    """Parts to Parts with their `labels` column filled."""

    def expand(self, parts: Any) -> Any:
        return parts | self.each("Parse", lambda part, job: [verify_labels(part, job)])


class KeepSamples(_Step):
    """Parts with their labels to Parts with only the samples that are `wanted`."""

    def __init__(self, job: Job, wanted: Callable[[Candidate], bool]) -> None:
        super().__init__(job)
        self.wanted = wanted

    def expand(self, parts: Any) -> Any:
        wanted = self.wanted
        return parts | self.each("Filter", lambda part, job: [keep_samples(part, job, wanted)])


class PlanShards(_Step):
    """Judges the labels and the space, and deals the images. Gives (shard, images) pairs, and the Parts passing by."""

    def expand(self, parts: Any) -> Any:
        return (
            parts
            | self.each("Survey", lambda part, job: [(0, survey_part(part, job))])
            | self.grouped("Plan", lambda surveys, job: ((deal.part.number, deal) for deal in plan_build(surveys, job)))
            | self.grouped(
                "Deal", lambda deals, job: [(-1 - deals[0].part.number, deals[0].part), *deal_images(deals[0], job)]
            )
        )


class WriteShards(_Step):
    """Decodes, verifies, resizes and writes each shard's images. Gives Parts with their `image` column filled."""

    def expand(self, dealt: Any) -> Any:
        return (
            dealt
            | "Gather" >> beam.GroupByKey()
            | "Decode" >> beam.ParDo(_Decode(self.job))
            | self.grouped("Join", _join)
        )


class WriteIndex(_Step):
    """Fits each Part's labels to its images, and writes its index and findings. Gives a short account of each."""

    def expand(self, parts: Any) -> Any:
        return parts | self.each("Write", _index)


class ComputeRectBatches(_Step):
    """Sorts each split by aspect ratio and writes its batch shapes. Gives one element."""

    def expand(self, indexed: Any) -> Any:
        return indexed | self.grouped("Sort", lambda parts, job: [compute_rect_batches(parts, job)])


class FindDuplicates(_Step):
    """Adds findings for twins within a split, and for leaks from train. It may be left out."""

    def expand(self, dataset: Any) -> Any:
        return dataset | self.each("Search", lambda whole, job: [find_duplicates(whole, job)])


class CommitManifest(_Step):
    """Gives the verdict on the dataset, and makes the cache's new version the current one."""

    def expand(self, dataset: Any) -> Any:
        return dataset | self.each("Commit", _commit)


def _count(name: str, count: int) -> None:
    Metrics.counter("yoloprep", name).inc(count)


def _list(start: int, job: Job) -> Iterator[Keyed]:
    for part in list_samples(job) if start == 0 else []:
        _count("images_listed", len(part.samples))
        yield part.number, part


def _join(members: list[Any], job: Job) -> Iterator[Part]:
    part = next(member for member in members if isinstance(member, Part))
    yield join_images(part, [member for member in members if not isinstance(member, Part)], job)


def _index(part: Part, job: Job) -> Iterator[Keyed]:
    indexed = write_index(part, job)
    tally = indexed.tally
    for name, count in {"images_rejected": tally.rejected, "boxes": tally.boxes, **tally.findings}.items():
        _count(name, count)
    yield 0, indexed


def _commit(dataset: IndexedDataset, job: Job) -> Iterator[str]:
    commit_manifest(dataset, job)
    yield job.cache
