"""Which options differ from the last build's, and what that did to the labels."""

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
from yoloprep.support.ragged import starts_of

_LABELS = columns_of(INDEX, ["path", "fingerprint", "classes", "boxes_xyxy"])
_REJECTED = 0  # in place of a digest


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


def samples_relabelled(previous: Previous, output: str, new: Manifest) -> set[str]:
    """As SPLIT:PATH, the images that are the same in both versions, and whose classes, names or boxes are not."""
    old = previous.manifest
    if old is None or (old.recipe == new.recipe and old.facts == new.facts):  # then the label files alone decide
        return set()
    relabelled = set()
    for split in old.splits.keys() & new.splits.keys():
        if old.splits[split] == new.splits[split] and old.names == new.names:
            continue
        try:
            before = _digests(previous.cache, old, split)
        except CacheError:  # this build is mending it
            continue
        after = _digests(output, new, split)
        relabelled |= {f"{split}:{image[0]}" for image, digest in after.items() if before.get(image, digest) != digest}
    return relabelled


def _digests(cache: str, manifest: Manifest, split: str) -> dict[tuple[str, str], int]:
    """Of each image's final labels, by its path and its fingerprint."""
    name_digests = np.array([xxhash.xxh3_64_intdigest(ascii(name).encode()) for name in manifest.names], np.uint64)
    digests: dict[tuple[str, str], int] = {}
    for name in manifest.splits[split].set_aside:
        digests |= dict.fromkeys(_images(read_table(cache, manifest, name, SET_ASIDE)), _REJECTED)
    for name in manifest.splits[split].index:
        table = read_table(cache, manifest, name, _LABELS)
        by_image = table["classes"].combine_chunks()
        classes = np.asarray(by_image.flatten())
        boxes = np.asarray(table["boxes_xyxy"].combine_chunks().flatten().flatten()).view(np.uint64).reshape(-1, 2)
        rows = np.column_stack([classes.astype(np.uint64), name_digests.take(classes, mode="clip"), boxes])
        starts = starts_of(by_image).tolist()
        for at, image in enumerate(_images(table)):
            digests[image] = xxhash.xxh3_64_intdigest(rows[starts[at] : starts[at + 1]].tobytes())
    return digests


def _images(table: pa.Table) -> list[tuple[str, str]]:
    return list(zip(table["path"].to_pylist(), table["fingerprint"].to_pylist(), strict=True))
