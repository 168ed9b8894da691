"""Dealing a dataset into train, val and test lists."""

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.cache.manifest import is_cache
from yoloprep.errors import DataError, UsageError, explained, require_whole
from yoloprep.insight.duplicates import Hashes, find_twins
from yoloprep.insight.outputs import require_new_folder, require_outside_source, write_data_yaml
from yoloprep.insight.reading import OpenCache
from yoloprep.jobs import checked_into_scratch
from yoloprep.ragged import starts_of
from yoloprep.settings import count_or_share
from yoloprep.sources.dataset import SPLITS
from yoloprep.storage import files

COLUMNS = ["path", "label_path", "classes", "fingerprint", "perceptual_hash"]


def split(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    val: str | float = 0.1,
    test: str | float = 0,
    seed: int = 0,
    **settings: Any,
) -> dict[str, Any]:
    """Write lists and a data.yaml into a new folder. `val` and `test` are shares (0.1, "10%") or counts (500).

    `source` is a cache, or a source that is verified first with `settings`. Its own splits are pooled.
    """
    folder, path = require_new_folder(output), files.absolute(source)
    require_whole("seed", seed, 0)
    _wanted("val", val, 1), _wanted("test", test, 1)
    with explained():
        if is_cache(path):
            return _write_lists(OpenCache(path), folder, val, test, seed)
        with checked_into_scratch(source, **settings) as (scratch, _):
            return _write_lists(OpenCache(scratch), folder, val, test, seed)


def _write_lists(opened: OpenCache, folder: str, val: str | float, test: str | float, seed: int) -> dict[str, Any]:
    require_outside_source(folder, opened)
    index = opened.index(columns=COLUMNS)
    index = index.take(list({path: row for row, path in enumerate(index["path"].to_pylist())}.values()))
    paths, manifest = np.array(index["path"].to_pylist(), object), opened.manifest
    for image, label in zip(paths, index["label_path"].to_pylist(), strict=True):
        if label and not PurePath(image).name.casefold().startswith(PurePath(label).stem.casefold()):
            raise DataError(
                f"A list cannot point at the labels in {label}. Run yoloprep export first, and split its result."
            )
    held_out = [_wanted("val", val, len(paths)), _wanted("test", test, len(paths))]
    if sum(held_out) >= len(paths):
        raise UsageError(
            f"val and test take {sum(held_out):,} of the {len(paths):,} usable images, which leaves none for train."
        )

    groups = find_twins(Hashes.of(index)).families()
    sides = stratify(groups, index["classes"].combine_chunks(), [len(paths) - sum(held_out), *held_out], seed)
    lists = {name: sorted(paths[sides == number]) for number, name in enumerate(SPLITS) if (sides == number).any()}
    for name, members in lists.items():
        files.put(f"{folder}/{name}.txt", "".join(f"{path}\n" for path in members).encode())
    write_data_yaml(folder, {name: f"{name}.txt" for name in lists}, manifest.names, manifest.settings["kpt_shape"])
    return {
        "splits": {name: len(members) for name, members in lists.items()},
        "twins": int((np.bincount(groups)[groups] > 1).sum()),
        "rejected": sum(each.rejected for each in manifest.splits.values()),
    }


def _wanted(name: str, amount: str | float, total: int) -> int:
    count = count_or_share(name, amount, total)
    return max(round(count), count > 0)


def stratify(groups: np.ndarray, classes: pa.Array, sizes: Sequence[int], seed: int) -> np.ndarray:
    """Each image's side. Groups stay whole; each goes where its rarest class is furthest behind its share."""
    _, groups, members = np.unique(groups, return_inverse=True, return_counts=True)
    flat = np.asarray(classes.flatten(), np.int64)
    background = int(flat.max(initial=0)) + 1
    kinds = background + 1
    counts = np.diff(starts_of(classes))
    pairs = np.concatenate([np.repeat(groups, counts) * kinds + flat, groups[counts == 0] * kinds + background])
    owners, held = np.divmod(np.unique(pairs), kinds)
    frequency, starts = np.bincount(held, minlength=kinds), np.searchsorted(owners, np.arange(len(members) + 1))
    rarest = np.minimum.reduceat(frequency[held] * kinds + held, starts[:-1])

    # Large groups go first, while there is room for them; then rare classes, while there is a choice.
    order = np.lexsort((np.random.default_rng(seed).random(len(members)), rarest, -members))
    shares, room = [size / sum(sizes) for size in sizes], list(sizes)
    placed, sides = [[0] * kinds for _ in sizes], np.empty(len(members), int)
    open_sides, held_list = [side for side, size in enumerate(sizes) if size], held.tolist()
    for group in order.tolist():
        kind, size = int(rarest[group] % kinds), int(members[group])
        fitting = [side for side in open_sides if room[side] >= size] or [max(open_sides, key=room.__getitem__)]
        # Counting from zero gives every side a first sample of a class before any gets a second.
        side = sides[group] = min(fitting, key=lambda side: placed[side][kind] / shares[side])
        room[side] -= size
        for each in held_list[starts[group] : starts[group + 1]]:
            placed[side][each] += 1
    return np.asarray(sides[groups])
