"""Which options differ from the last build's, and what that did to the labels."""

import itertools
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from yoloprep.building.reuse.memo import Previous
from yoloprep.cache.manifest import Manifest
from yoloprep.cache.reading import columns_of, read_table
from yoloprep.cache.tables import INDEX, SET_ASIDE
from yoloprep.errors import CacheError
from yoloprep.support.components import matching_rows
from yoloprep.support.ragged import starts_of

_LABELS = columns_of(INDEX, ["path", "fingerprint", "classes", "boxes_xyxy"])
# An image is its path and its fingerprint, and its labels are the final ones.
_DIGESTS = np.dtype([("key", np.uint64), ("image", np.int64), ("labels", np.uint64)])


def changed_options(old: Manifest | None, new: Manifest) -> dict[str, dict[str, Any]]:
    """By name, each with its value `before` and `after`."""
    if old is None or new.recipe is None:
        return {}
    after = {"source": new.recipe.sources or None, **new.recipe.options}
    if old.recipe:
        before = {"source": old.recipe.sources or None, **old.recipe.options}
    else:  # format 1 recorded only these
        before = msgspec.to_builtins(old.settings)
        del before["kpt_shape"]
    changed = [name for name in after if name in before and before[name] != after[name]]
    return {name: {"before": before[name], "after": after[name]} for name in changed}


def keys_of(split: str, paths: Iterable[str]) -> np.ndarray:
    """A digest of each image's split and path. It holds within this process."""
    return np.array([hash((split, path)) for path in paths], np.int64).view(np.uint64)


def samples_relabelled(previous: Previous, output: str, new: Manifest) -> np.ndarray:
    """The keys of the images that are the same in both versions, and whose classes, names or boxes are not."""
    old = previous.manifest
    relabelled = [np.zeros(0, np.uint64)]
    if old is None or (old.recipe == new.recipe and old.facts == new.facts):  # then the label files alone decide
        return relabelled[0]
    for split in old.splits.keys() & new.splits.keys():
        if old.splits[split] == new.splits[split] and old.names == new.names:
            continue
        try:
            before = _digests(previous.cache, old, split)
        except CacheError:  # this build is mending it
            continue
        after = _digests(output, new, split)
        old_rows, new_rows = matching_rows(before["image"], after["image"])
        relabelled.append(after["key"][new_rows][before["labels"][old_rows] != after["labels"][new_rows]])
    return np.concatenate(relabelled)


def _digests(cache: str, manifest: Manifest, split: str) -> np.ndarray:
    """As _DIGESTS. Of a file's tiles, the last that is used stands for it."""
    name_digests = np.array([xxhash.xxh3_64_intdigest(ascii(name).encode()) for name in manifest.names], np.uint64)
    parts = [np.zeros(0, _DIGESTS)]
    for name in manifest.splits[split].set_aside:
        parts.append(_without_labels(split, read_table(cache, manifest, name, SET_ASIDE)))
    for name in manifest.splits[split].index:
        table = read_table(cache, manifest, name, _LABELS)
        by_image = table["classes"].combine_chunks()
        classes = np.asarray(by_image.flatten())
        boxes = np.asarray(table["boxes_xyxy"].combine_chunks().flatten().flatten()).view(np.uint64).reshape(-1, 2)
        rows = np.column_stack([classes.astype(np.uint64), name_digests.take(classes, mode="clip"), boxes])
        spans = itertools.pairwise(starts_of(by_image).tolist())
        parts.append(_without_labels(split, table))
        parts[-1]["labels"] = np.array([xxhash.xxh3_64_intdigest(rows[slice(*span)].tobytes()) for span in spans], "u8")
    last_first = np.concatenate(parts)[::-1]
    return last_first[np.unique(last_first["image"], return_index=True)[1]]


def _without_labels(split: str, table: pa.Table) -> np.ndarray:
    """The labels' digests are 0, as those of a rejected image are."""
    paths = table["path"].to_pylist()
    digests = np.zeros(len(table), _DIGESTS)
    digests["key"] = keys_of(split, paths)
    digests["image"] = list(map(hash, zip(paths, table["fingerprint"].to_pylist(), strict=True)))
    return digests
