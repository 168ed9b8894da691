"""The last step: the verdict on the whole dataset, and the manifest."""

from collections import Counter
from typing import Any

import msgspec

from yoloprep.building.classes_seen import class_findings
from yoloprep.building.job import Job
from yoloprep.building.rect import IndexedDataset
from yoloprep.building.reuse.changes import compare_with_previous
from yoloprep.building.small_boxes import small_box_findings
from yoloprep.building.spill import discard_spills
from yoloprep.building.tally import Tally, by_split
from yoloprep.building.verdict import reason_to_fail
from yoloprep.cache.manifest import Manifest, Recipe, Split, StoredFile, StoredSettings
from yoloprep.errors import DataError
from yoloprep.findings import CAUSES
from yoloprep.formats.advice import advice_for
from yoloprep.model.facts import DatasetFacts, is_permutation
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings


def commit_manifest(dataset: IndexedDataset, job: Job) -> None:
    """Also leaves the run's outcome, for whoever started it."""
    tallies = by_split((part.split, part.tally) for part in dataset.parts)
    findings = class_findings(part.classes for part in dataset.parts)
    if not job.settings.tile:
        needed = sum((part.sizes_needed for part in dataset.parts), Counter[int]())
        source = next(iter(dataset.parts[0].facts.origin.splits_from.values()), None) or [job.cache]
        findings += small_box_findings(needed, sum(each.boxes for each in tallies.values()), source[0], job.settings)
    dataset = dataset.with_findings(findings, [None] * len(findings), job)
    reason = reason_to_fail(tallies, dataset.examples, dataset.parts[0].facts, job.settings)
    manifest = _manifest(dataset, tallies, job)
    if job.mode == "check":
        outcome: dict[str, Any] = {"ok": reason is None, "failure": reason}
    elif reason:
        raise DataError(reason)
    else:
        outcome = compare_with_previous(dataset, manifest, job)
    job.monitor.raise_if_stopping()
    if job.mode != "dry-run":
        manifest.commit(job.output)
    job.leave_outcome(outcome)
    discard_spills(job)


def _manifest(dataset: IndexedDataset, tallies: dict[str, Tally], job: Job) -> Manifest:
    facts = dataset.parts[0].facts
    counts = dataset.finding_counts
    examples = {finding.code: finding for finding in reversed(dataset.examples)}  # the first of each code
    for tally in tallies.values():
        counts += tally.findings
        examples = tally.examples | examples
    finding_files = [part.findings_file for part in dataset.parts]
    finding_files += [file.name for file in dataset.late_files]
    advice = {code: advice_for(example, facts.origin) for code, example in sorted(examples.items())}
    has_valid_flip_idx = facts.keypoints and is_permutation(facts.flip_idx or [], facts.keypoints[0])
    return Manifest(
        settings=_stored_settings(job.settings, facts),
        pixel_format=PixelFormat.of(facts),
        names=facts.names or [],
        task=facts.task,
        flip_idx=facts.flip_idx if has_valid_flip_idx else None,
        keypoint_names=facts.keypoint_names,
        category_ids=facts.category_ids,
        origin=facts.origin,
        recipe=Recipe(job.sources, job.settings.as_options(), job.custom_graph),
        splits={name: _split(name, tally, dataset) for name, tally in tallies.items()},
        findings=dict(sorted(counts.items())),
        examples={code: example._asdict() for code, example in sorted(examples.items())},
        advice={code: text for code, text in advice.items() if text != CAUSES[code].remedy},
        finding_files=list(dict.fromkeys(finding_files)),  # parts with no findings share one file
        files=_every_file(dataset),
        memo=[part.memo for part in dataset.parts],
    )


def _stored_settings(settings: Settings, facts: DatasetFacts) -> StoredSettings:
    stored = {
        name: getattr(settings, name) for name in ("img_size", "resize", "batch_size", "stride", "pixels", "tile")
    }
    stored["kpt_shape"] = facts.keypoints
    stored["jpeg_quality"] = settings.jpeg_quality if settings.pixels == "jpeg" else None
    return msgspec.convert(stored, StoredSettings)


def _split(name: str, tally: Tally, dataset: IndexedDataset) -> Split:
    parts = [part for part in dataset.parts if part.split == name]
    return Split(
        images=tally.samples,
        boxes=tally.boxes,
        backgrounds=tally.backgrounds,
        rejected=tally.rejected,
        index=[part.index_file for part in parts],
        rect=dataset.rect_files[name].name,
        set_aside=[part.set_aside_file for part in parts if part.set_aside_file],
    )


def _every_file(dataset: IndexedDataset) -> dict[str, StoredFile]:
    stored = dict([*dataset.rect_files.values(), *dataset.late_files]) | dataset.part_files
    return {name: stored[name] for name in sorted(stored)}
