"""How a build differs from the version before it."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.job import Job
from yoloprep.building.rect import IndexedDataset
from yoloprep.building.reuse.losses import describe_losses, loss_message
from yoloprep.building.reuse.memo import Previous, are_equal, read_memo
from yoloprep.building.reuse.options import changed_options, keys_of, samples_relabelled
from yoloprep.cache.damage import damaged
from yoloprep.cache.integrity import fault_of
from yoloprep.cache.inventory import needed_by
from yoloprep.cache.manifest import Manifest, MemoEntry
from yoloprep.cache.shards import is_mostly_dead
from yoloprep.errors import DataError

_FINGERPRINT = pa.struct([("fingerprint", pa.string())])
_IMAGE_FILES = pa.schema({"path": pa.binary(), "stamp": pa.uint64(), "image": _FINGERPRINT})
_FILES = _IMAGE_FILES.append(pa.field("label_fingerprint", pa.string()))
_COMPARED = pa.schema(dict.fromkeys(["key", "stamp", "image", "labels"], pa.uint64()))  # all are digests


def compare_with_previous(dataset: IndexedDataset, manifest: Manifest, job: Job) -> dict[str, Any]:
    """The outcome of a build or a dry run."""
    previous = Previous(job.cache)
    losses = describe_losses(previous.manifest, manifest)
    if losses and job.settings.strict:
        raise DataError(loss_message(losses, "If the loss is meant, build once with --no-strict."))

    decoded = sum(part.decoded for part in dataset.parts)
    listed = sum(part.tally.listed for part in dataset.parts)
    counts, edited = _count_changes(*_parts_that_differ(previous, job.output, manifest))
    if previous.manifest is None:
        counts["added"] = listed
    by_options = np.setdiff1d(samples_relabelled(previous, job.output, manifest), edited)
    counts["relabelled"] += len(by_options)
    outcome = {
        "changes": {"reused": listed - decoded, "decoded": decoded, **counts},
        "changed_options": changed_options(previous.manifest, manifest),
        "relabelled_by_options": len(by_options),
        "losses": losses,
    }
    if job.mode == "dry-run":
        return outcome | {"current": not decoded and _is_current(previous, manifest)}
    _require_every_file(previous, manifest)
    return outcome | {"reclaimable_bytes": _reclaimable_bytes(previous, dataset, manifest)}


def _require_every_file(previous: Previous, manifest: Manifest) -> None:
    for name, file in manifest.files.items():
        if previous.sizes.get(name) != file.size:
            raise damaged(previous.cache, name, "it changed during the build")


def _reclaimable_bytes(previous: Previous, dataset: IndexedDataset, manifest: Manifest) -> int:
    live = dataset.live_bytes
    sparse = [name for name in live if is_mostly_dead(live[name], manifest.files[name].size)]
    dead = sum(manifest.files[name].size - live[name] for name in sparse)
    unused = sum(previous.sizes[name] for name in previous.sizes.keys() - needed_by(manifest))
    return dead + unused


def _is_current(previous: Previous, new: Manifest) -> bool:
    """The memo and the recipe do not count: touching a file or adding --strict changes nothing for a reader."""
    old = previous.manifest
    ignored: dict[str, Any] = {"files": {}, "memo": [], "recipe": None, "origin": None, "advice": {}}
    if old is None or msgspec.structs.replace(old, **ignored) != msgspec.structs.replace(new, **ignored):
        return False
    tables = [name for name in old.files if name.startswith("index/")]
    return not any(fault_of(previous.cache, name, old.files[name]) for name in tables)


def _parts_that_differ(previous: Previous, output: str, manifest: Manifest) -> tuple[pa.Table, pa.Table]:
    """The files of the old version and of the new one, as _COMPARED. Parts that both have are left out."""
    if previous.manifest is None:
        return _COMPARED.empty_table(), _COMPARED.empty_table()
    shared = set(previous.manifest.memo) & set(manifest.memo)
    old = _files_of(previous.cache, previous.manifest, [each for each in previous.manifest.memo if each not in shared])
    new = _files_of(output, manifest, [each for each in manifest.memo if each not in shared])
    return old, new


def _files_of(cache: str, manifest: Manifest, entries: list[MemoEntry]) -> pa.Table:
    """`labels` is null where it is not known: format 1 kept no fingerprints of them."""
    knows_labels = manifest.format_version > 1
    tables = [_COMPARED.empty_table()]
    for entry in entries:
        table = read_memo(cache, manifest, entry, _FILES if knows_labels else _IMAGE_FILES)
        if table is not None:
            keys = keys_of(entry.split, (path.decode(errors="backslashreplace") for path in table["path"].to_pylist()))
            images = _digests(pc.struct_field(table["image"], "fingerprint"))
            labels = _digests(table["label_fingerprint"].fill_null("")) if knows_labels else pa.nulls(len(table))
            tables.append(pa.table([keys, table["stamp"], images, labels], schema=_COMPARED))
    return pa.concat_tables(tables)


def _digests(fingerprints: pa.ChunkedArray) -> pa.Array:
    return pa.array([None if each is None else hash(each) % 2**64 for each in fingerprints.to_pylist()], pa.uint64())


def _count_changes(old: pa.Table, new: pa.Table) -> tuple[dict[str, int], np.ndarray]:
    """Counts of images, and the keys of those whose label files were edited.

    An image with a new path or split, and the content of one that is gone, has moved.
    """
    before = old.take(pc.index_in(new["key"], old["key"]))
    stayed = np.asarray(before["key"].is_valid())
    gone = old.filter(pc.invert(pc.is_in(old["key"], new["key"])))
    arrived = new.filter(~stayed)
    moved = min(_count_in(arrived["image"], gone["image"]), _count_in(gone["image"], arrived["image"]))
    touched = ~are_equal(new["stamp"], before["stamp"])  # a dry run has no fingerprints of what it would decode
    edited = new["key"].filter(pc.not_equal(new["labels"], before["labels"]))
    counts = {
        "added": len(arrived) - moved,
        "changed": int((stayed & touched & _differ(new["image"], before["image"])).sum()),
        "moved": moved,
        "relabelled": len(edited),
        "removed": len(gone) - moved,
    }
    return counts, np.asarray(edited)


def _count_in(values: pa.ChunkedArray, others: pa.ChunkedArray) -> int:
    return int(np.asarray(pc.is_in(values, others, skip_nulls=True)).sum())


def _differ(first: pa.ChunkedArray, second: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.not_equal(first.fill_null(0), second.fill_null(0)))
