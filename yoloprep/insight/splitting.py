"""Dealing a dataset into train, val and test."""

import contextlib
import os
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.building.monitor import Monitor
from yoloprep.cache.manifest import is_cache
from yoloprep.cache.tables import INDEX, PLACE
from yoloprep.errors import DataError, UsageError, explained, require_whole
from yoloprep.insight.dealing import deal
from yoloprep.insight.grouping import Links, group_pattern, stated_groups
from yoloprep.insight.output.places import require_new_folder, require_outside_source
from yoloprep.insight.output.writing import write_dataset
from yoloprep.insight.output.yolo import YoloLayout
from yoloprep.insight.reading import OpenCache
from yoloprep.jobs import checked_into_scratch
from yoloprep.settings import SPLITS, Settings, Sources, count_or_share, paths_of
from yoloprep.storage import files, pathnames
from yoloprep.support.keywords import public


@public(forwards_to=Settings)
def split(
    source: Sources,
    output: str | os.PathLike[str],
    *,
    val: str | float = 0.1,
    test: str | float = 0,
    group_by: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Pool a dataset's images, and deal them into a new dataset that links to them.

    The deal is stratified by class. Twins, Roboflow's copies and stretches of video stay together.

    Args:
        source: A cache, or one or more sources, which are verified first.
        output: A new or an empty folder, for data.yaml, images/, labels/, and a list of each split's images.
        val, test: Shares, such as 0.1 or "10%", or counts, such as 500.
        group_by: Also keep together the images of a "folder", or those in which a regular expression finds the same.
        seed: It decides which images go to which split.
        workers, monitor, **settings: For a source, as for `build`.

    Returns:
        `splits`, the count of each; `twins`, the images that stayed with a twin or a group; `leaks`, those held out
        that have a twin in train; `ungrouped`, those that `group_by` did not match; `rejected`, those left out; and
        `from_cache` and `left_out`, as `export` has them.

    Example:
        >>> yoloprep.split("cache", "resplit", val="15%")["splits"]
    """
    require_whole("seed", seed, 0)
    # Mistakes are refused before the source is verified.
    group_pattern(group_by)
    for name, amount in (("val", val), ("test", test)):
        count_or_share(name, amount, 1)
    with explained(), contextlib.ExitStack() as stack:
        folder = require_new_folder(output)
        paths = [pathnames.absolute(path) for path in paths_of(source)]
        has_pixels = any(map(is_cache, paths))
        if has_pixels:
            cache = _the_cache(paths, settings)
        else:
            cache, verdict = stack.enter_context(checked_into_scratch(paths, Settings(**settings), workers, monitor))
            if not verdict["ok"]:
                raise DataError(verdict["failure"])
        opened = stack.enter_context(contextlib.closing(OpenCache(cache)))
        return _write_split(opened, has_pixels, folder, [val, test], group_by, seed)


def _the_cache(paths: list[str], settings: dict[str, Any]) -> str:
    if len(paths) > 1:
        raise UsageError("split takes one cache, or several sources. Build one cache from all the sources first.")
    for name in settings:
        if Settings.group_of(name) in ("source", "labels", "images", "tiles and video"):
            raise UsageError(f"{name} has no effect on a cache. Give it to yoloprep rebuild first.")
    return paths[0]


def _write_split(
    opened: OpenCache, has_pixels: bool, folder: str, amounts: list[str | float], group_by: str | None, seed: int
) -> dict[str, Any]:
    require_outside_source(folder, opened)
    index = _each_sample_once(opened.index(columns=[name for name in INDEX.names if has_pixels or name not in PLACE]))
    held_out = [_count(name, amount, len(index)) for name, amount in zip(SPLITS[1:], amounts, strict=True)]
    if sum(held_out) >= len(index):
        raise UsageError(
            f"val and test take {sum(held_out):,} of the {len(index):,} usable images, which leaves none for train."
        )
    stated = stated_groups(index["path"].to_pylist(), group_by)
    twins = opened.twins(index)
    dealt = deal(index, twins, Links.of(index, twins, stated), [len(index) - sum(held_out), *held_out], seed)

    index = index.set_column(0, "split", pa.array(SPLITS).take(dealt.sides))
    totals = write_dataset(opened, index, YoloLayout(folder, opened.manifest.facts, all_outlines=False, may_link=True))
    lists = {name: np.array(totals.image_files, object)[dealt.sides == side] for side, name in enumerate(SPLITS)}
    lists = {name: image_files for name, image_files in lists.items() if len(image_files)}
    for name, image_files in lists.items():
        lines = "".join(f"{folder}/{file}\n" for file in sorted(image_files))
        files.write_atomic(f"{folder}/{name}.txt", os.fsencode(lines))
    return {
        "splits": {name: len(image_files) for name, image_files in lists.items()},
        "twins": int((np.bincount(dealt.groups)[dealt.groups] > 1).sum()),
        "leaks": dealt.leaks,
        "ungrouped": stated.count(None) if group_by else 0,
        "rejected": sum(each.rejected for each in opened.manifest.splits.values()),
        "from_cache": totals.from_cache,
        "left_out": totals.left_out,
    }


def _each_sample_once(index: pa.Table) -> pa.Table:
    keys = zip(index["path"].to_pylist(), map(str, index["crop"].to_pylist()), strict=True)
    rows_by_key = {key: row for row, key in enumerate(keys)}
    return index.take(pa.array(rows_by_key.values(), pa.int64()))


def _count(name: str, amount: str | float, total: int) -> int:
    """Any share above nothing is at least one image."""
    count = count_or_share(name, amount, total)
    return max(round(count), 1) if count else 0
