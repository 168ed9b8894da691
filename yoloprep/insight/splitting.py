"""Dealing a dataset into train, val and test lists."""

import contextlib
import os
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.building.monitor import Monitor
from yoloprep.cache.manifest import is_cache
from yoloprep.errors import DataError, UsageError, explained, require_whole
from yoloprep.insight.outputs import require_new_folder, require_outside_source, write_data_yaml
from yoloprep.insight.reading import OpenCache
from yoloprep.insight.stratify import stratify
from yoloprep.jobs import checked_into_scratch
from yoloprep.settings import SPLITS, Settings, count_or_share
from yoloprep.storage import files
from yoloprep.support.keywords import public
from yoloprep.verify.duplicates import Hashes, find_twins

COLUMNS = ["path", "label_path", "classes", "boxes_xyxy", "fingerprint", "perceptual_hash"]


@public(forwards_to=Settings)
def split(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    val: str | float = 0.1,
    test: str | float = 0,
    seed: int = 0,
    workers: int | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Pool a dataset's images, and deal them into lists. The deal is stratified by class, and twins stay together.

    Args:
        source: A cache, or a source, which is verified first.
        output: A new or an empty folder, for train.txt, val.txt, test.txt and data.yaml.
        val, test: Shares, such as 0.1 or "10%", or counts, such as 500.
        seed: For the deal.
        workers, monitor, **settings: For a source, as for `build`.

    Returns:
        `splits`, the count of each; `twins`, the images that stayed beside one; and `rejected`, those left out.

    Example:
        >>> yoloprep.split("cache", "resplit", val="15%")["splits"]
    """
    require_whole("seed", seed, 0)
    for name, amount in (("val", val), ("test", test)):
        count_or_share(name, amount, 1)  # refuses a mistake before the source is verified
    with explained(), contextlib.ExitStack() as stack:
        folder = require_new_folder(output)
        cache = files.absolute(source)
        if not is_cache(cache):
            cache, _ = stack.enter_context(checked_into_scratch(source, Settings(**settings), workers, monitor))
        return _write_lists(OpenCache(cache), folder, val, test, seed)


def _write_lists(opened: OpenCache, folder: str, val: str | float, test: str | float, seed: int) -> dict[str, Any]:
    require_outside_source(folder, opened)
    index = _each_path_once(opened.index(columns=COLUMNS))
    _require_labels_beside_lists(index)
    held_out = [_count("val", val, len(index)), _count("test", test, len(index))]
    if sum(held_out) >= len(index):
        raise UsageError(
            f"val and test take {sum(held_out):,} of the {len(index):,} usable images, which leaves none for train."
        )

    groups = find_twins(Hashes.of(index)).families()
    sides = stratify(groups, index["classes"].combine_chunks(), [len(index) - sum(held_out), *held_out], seed)
    lists = {name: sorted(index["path"].filter(sides == side).to_pylist()) for side, name in enumerate(SPLITS)}
    lists = {name: paths for name, paths in lists.items() if paths}
    for name, paths in lists.items():
        files.write_atomic(f"{folder}/{name}.txt", "".join(f"{path}\n" for path in paths).encode())
    write_data_yaml(folder, {name: f"{name}.txt" for name in lists}, opened.manifest.facts)
    return {
        "splits": {name: len(paths) for name, paths in lists.items()},
        "twins": int((np.bincount(groups)[groups] > 1).sum()),
        "rejected": sum(each.rejected for each in opened.manifest.splits.values()),
    }


def _each_path_once(index: pa.Table) -> pa.Table:
    rows_by_path = {path: row for row, path in enumerate(index["path"].to_pylist())}
    return index.take(pa.array(rows_by_path.values(), pa.int64()))


def _require_labels_beside_lists(index: pa.Table) -> None:
    """A list names images alone, so each label must be found from its image's name."""
    for image, label in zip(index["path"].to_pylist(), index["label_path"].to_pylist(), strict=True):
        if label and not PurePath(image).name.casefold().startswith(PurePath(label).stem.casefold()):
            raise DataError(
                f"A list cannot point at the labels in {label}. Run yoloprep export first, and split its result."
            )


def _count(name: str, amount: str | float, total: int) -> int:
    """Any share above nothing is at least one image."""
    count = count_or_share(name, amount, total)
    return max(round(count), 1) if count else 0
