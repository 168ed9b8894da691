"""How a build differs from the version before it."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.job import Job
from yoloprep.building.losses import describe_losses, loss_message
from yoloprep.building.memo import Previous
from yoloprep.building.parts import SAMPLES
from yoloprep.building.rect import IndexedDataset
from yoloprep.cache.integrity import fault_of
from yoloprep.cache.inventory import needed_by
from yoloprep.cache.manifest import Manifest
from yoloprep.cache.shards import is_mostly_dead
from yoloprep.cache.tables import damaged, read_table
from yoloprep.errors import DataError

COLUMNS = ["path", "stamp", "image", "labels"]
COMPARED = ["stamp", "image.fingerprint", "labels.fingerprint"]


def compare(dataset: IndexedDataset, manifest: Manifest, job: Job) -> dict[str, Any]:
    """The outcome of a build or a dry run. A build also accounts here for every file that it is about to name."""
    previous, decoded = Previous(job.cache), sum(part.decoded for part in dataset.parts)
    listed = sum(split.images + split.rejected for split in manifest.splits.values())
    changes = {"reused": listed - decoded, "decoded": decoded, **_count_changes(previous, job.output, manifest)}
    losses = describe_losses(previous.manifest, manifest)
    if losses and job.settings.strict:
        raise DataError(loss_message(losses, "If the loss is meant, build once without --strict."))
    if job.mode == "dry-run":
        return {
            "changes": changes,
            "losses": losses,
            "current": not decoded and _is_current(previous.manifest, manifest, job.cache),
        }

    for name, file in manifest.files.items():
        if previous.sizes.get(name) != file.size:
            raise damaged(job.cache, name, "it changed during the build")
    live: Counter[str] = Counter()
    for part in dataset.parts:
        live.update(part.live_bytes)
    dead = sum(
        manifest.files[name].size - size
        for name, size in live.items()
        if is_mostly_dead(size, manifest.files[name].size)
    )
    unused = sum(previous.sizes[name] for name in previous.sizes.keys() - needed_by(manifest))
    return {"changes": changes, "losses": losses, "reclaimable_bytes": dead + unused}


def _is_current(old: Manifest | None, new: Manifest, cache: str) -> bool:
    """The memo does not count: touching a file changes nothing else."""
    if old is None or replace(old, files={}, memo=[]) != replace(new, files={}, memo=[]):
        return False
    return not any(fault_of(cache, name, file) for name, file in old.files.items() if name.startswith("index/"))


def _count_changes(previous: Previous, output: str, manifest: Manifest) -> dict[str, int]:
    """Counts of images. One with a new path or split, and the content of one that is gone, has moved."""
    shared = {_key(entry) for entry in previous.entries} & {_key(entry) for entry in manifest.memo}
    old = _stacked([(entry, previous.part(entry, COLUMNS)) for entry in previous.entries if _key(entry) not in shared])
    new = _stacked(
        [
            (entry, read_table(output, manifest, entry["file"], SAMPLES, COLUMNS))
            for entry in manifest.memo
            if _key(entry) not in shared
        ]
    )

    before = old.take(pc.index_in(new["key"], old["key"]))
    stayed = np.asarray(before["key"].is_valid())
    gone = old.filter(pc.invert(pc.is_in(old["key"], new["key"])))
    arrived = new.filter(~stayed)
    moved = min(_count_in(arrived["image"], gone["image"]), _count_in(gone["image"], arrived["image"]))
    touched = ~np.asarray(pc.equal(new["stamp"], before["stamp"]).fill_null(False))  # a dry run decodes nothing
    return {
        "added": len(arrived) - moved,
        "changed": int((stayed & touched & _differs(new["image"], before["image"])).sum()),
        "moved": moved,
        "relabelled": int((stayed & _differs(new["labels"], before["labels"])).sum()),
        "removed": len(gone) - moved,
    }


def _key(entry: dict[str, Any]) -> tuple[str, str]:
    return entry["split"], entry["file"]


def _stacked(parts: list[tuple[dict[str, Any], pa.Table | None]]) -> pa.Table:
    schema = pa.schema({"key": pa.binary(), "stamp": pa.uint64(), "image": pa.string(), "labels": pa.string()})
    tables = [schema.empty_table()]
    for entry, table in parts:
        if table is not None:
            keys = pc.binary_join_element_wise(entry["split"].encode(), table["path"], b":")
            tables.append(pa.table([keys, *table.flatten().select(COMPARED).columns], schema=schema))
    return pa.concat_tables(tables)


def _count_in(values: pa.ChunkedArray, others: pa.ChunkedArray) -> int:
    return int(np.asarray(pc.is_in(values, others, skip_nulls=True)).sum())


def _differs(a: pa.ChunkedArray, b: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.not_equal(a.fill_null(""), b.fill_null("")))
