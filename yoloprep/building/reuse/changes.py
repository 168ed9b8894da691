"""How a build differs from the version before it."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.job import Job
from yoloprep.building.rect import IndexedDataset
from yoloprep.building.reuse.losses import describe_losses, loss_message
from yoloprep.building.reuse.memo import Previous, read_memo
from yoloprep.building.reuse.options import changed_options, keys_of, samples_relabelled
from yoloprep.cache.damage import damaged
from yoloprep.cache.integrity import fault_of
from yoloprep.cache.inventory import needed_by
from yoloprep.cache.manifest import Manifest, MemoEntry
from yoloprep.cache.shards import is_mostly_dead
from yoloprep.errors import DataError
from yoloprep.support.components import matching_rows

_FINGERPRINT = pa.struct([("fingerprint", pa.string())])
_IMAGE_FILES = pa.schema({"path": pa.binary(), "stamp": pa.uint64(), "image": _FINGERPRINT})
_FILES = _IMAGE_FILES.append(pa.field("label_fingerprint", pa.string()))
_COMPARED = np.dtype([(name, np.uint64) for name in ("key", "stamp", "image", "labels")])  # digests; 0 if not known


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


def _parts_that_differ(previous: Previous, output: str, manifest: Manifest) -> tuple[np.ndarray, np.ndarray]:
    """The files of the old version and of the new one, as _COMPARED. Parts that both have are left out."""
    if previous.manifest is None:
        return np.zeros(0, _COMPARED), np.zeros(0, _COMPARED)
    shared = set(previous.manifest.memo) & set(manifest.memo)
    old = _files_of(previous.cache, previous.manifest, [each for each in previous.manifest.memo if each not in shared])
    new = _files_of(output, manifest, [each for each in manifest.memo if each not in shared])
    return old, new


def _files_of(cache: str, manifest: Manifest, entries: list[MemoEntry]) -> np.ndarray:
    """Format 1 kept no fingerprints of labels."""
    knows_labels = manifest.format_version > 1
    parts = [np.zeros(0, _COMPARED)]
    for entry in entries:
        table = read_memo(cache, manifest, entry, _FILES if knows_labels else _IMAGE_FILES)
        if table is None:
            continue
        files = np.zeros(len(table), _COMPARED)
        paths = (path.decode(errors="backslashreplace") for path in table["path"].to_pylist())
        files["key"] = keys_of(entry.split, paths)
        files["stamp"] = table["stamp"].fill_null(0)
        files["image"] = _digests(pc.struct_field(table["image"], "fingerprint"))
        if knows_labels:
            files["labels"] = _digests(table["label_fingerprint"].fill_null("no file"))
        parts.append(files)
    return np.concatenate(parts)


def _digests(fingerprints: pa.ChunkedArray) -> np.ndarray:
    return np.array([hash(each) if each else 0 for each in fingerprints.to_pylist()], np.int64).view(np.uint64)


def _count_changes(old: np.ndarray, new: np.ndarray) -> tuple[dict[str, int], np.ndarray]:
    """Counts of images, and the keys of those whose label files were edited.

    An image with a new path or split, and the content of one that is gone, has moved.
    """
    old_rows, new_rows = matching_rows(old["key"], new["key"])
    gone = np.delete(old["image"], old_rows)
    arrived = np.delete(new["image"], new_rows)
    moved = min(_count_in(arrived, gone), _count_in(gone, arrived))

    def differ(field: str) -> np.ndarray:
        return np.asarray(old[field][old_rows] != new[field][new_rows])

    touched = differ("stamp") | (new["stamp"][new_rows] == 0)  # a dry run has no fingerprints of what it would decode
    edited = new["key"][new_rows[differ("labels") & (old["labels"][old_rows] != 0)]]
    counts = {
        "added": len(arrived) - moved,
        "changed": int((touched & differ("image")).sum()),
        "moved": moved,
        "relabelled": len(edited),
        "removed": len(gone) - moved,
    }
    return counts, edited


def _count_in(digests: np.ndarray, others: np.ndarray) -> int:
    return int(np.isin(digests[digests != 0], others).sum())
