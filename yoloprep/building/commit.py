"""The last step: the verdict on the whole dataset, and the manifest."""

import json
import os
from collections import Counter
from typing import Any

from yoloprep.building.changes import compare
from yoloprep.building.job import OUTCOME, Job
from yoloprep.building.rect import IndexedDataset
from yoloprep.building.spill import discard_spills
from yoloprep.building.tally import Tally, by_split, failure
from yoloprep.cache.manifest import Manifest, Split
from yoloprep.errors import DataError
from yoloprep.settings import Settings
from yoloprep.storage.files import write


def commit_manifest(dataset: IndexedDataset, job: Job) -> None:
    """Also leaves the run's outcome in the scratch folder, for whoever started it."""
    first, tallies = dataset.parts[0], by_split((part.split, part.tally) for part in dataset.parts)
    reason = failure(tallies, dataset.general, first.names, job.settings)
    manifest = _manifest(dataset, tallies, job.settings)
    if job.mode == "check":
        outcome: dict[str, Any] = {"ok": reason is None, "failure": reason}
    elif reason:
        raise DataError(reason)
    else:
        outcome = compare(dataset, manifest, job)
    job.monitor.raise_if_stopping()
    if job.mode != "dry-run":
        manifest.commit(job.output)
    write(os.path.join(job.scratch, OUTCOME), json.dumps(outcome).encode())
    discard_spills(job)


def _manifest(dataset: IndexedDataset, tallies: dict[str, Tally], settings: Settings) -> Manifest:
    parts, first = dataset.parts, dataset.parts[0]
    findings = sum((tally.findings for tally in tallies.values()), Counter(finding.code for finding in dataset.general))
    candidates = [*dataset.general, *(example for tally in tallies.values() for example in tally.examples.values())]
    examples = {finding.code: finding for finding in reversed(candidates)}
    files = {name: file for part in parts for name, file in part.files.items()} | dict(dataset.rect.values())
    twins = dict([dataset.twins_file] if dataset.twins_file else [])
    splits = {
        name: Split(
            tally.listed - tally.rejected,
            tally.boxes,
            tally.backgrounds,
            tally.rejected,
            [part.index for part in parts if part.split == name],
            dataset.rect[name][0],
        )
        for name, tally in tallies.items()
    }
    stored_settings = {
        name: getattr(settings, name) for name in ("img_size", "resize", "batch_size", "stride", "pixels")
    }
    if settings.pixels == "jpeg":
        stored_settings["jpeg_quality"] = settings.jpeg_quality
    return Manifest(
        stored_settings | {"kpt_shape": list(first.kpt_shape) if first.kpt_shape and first.kpt_shape[0] else None},
        first.names,
        splits,
        dict(sorted(findings.items())),
        {code: example._asdict() for code, example in sorted(examples.items())},
        list(dict.fromkeys([*(part.findings for part in parts), *twins])),
        dict(sorted((files | twins).items())),
        [part.memo for part in parts],
    )
