"""Writing a cache out again: as a YOLO or a COCO dataset, or as crops for a classifier."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.selection import Classes, class_numbers
from yoloprep.cache.tables import are_later_tiles
from yoloprep.errors import DataError, UsageError, explained, require_whole
from yoloprep.insight.coco_ids import category_ids, image_ids
from yoloprep.insight.output.coco import CocoLayout
from yoloprep.insight.output.crops import CropsLayout
from yoloprep.insight.output.places import require_new_folder, require_outside_source
from yoloprep.insight.output.subsets import boxes_alone, of_classes, sample_of_each_split
from yoloprep.insight.output.writing import Layout, write_dataset
from yoloprep.insight.output.yolo import YoloLayout
from yoloprep.insight.reading import OpenCache
from yoloprep.model.facts import DatasetFacts
from yoloprep.support.keywords import public
from yoloprep.support.ragged import lengths_of

FORMATS = ("yolo", "coco")


@public()
def export(
    cache: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    format: Literal["yolo", "coco"] = "yolo",
    split: str | None = None,
    classes: Classes | None = None,
    count: int | None = None,
    seed: int = 0,
    drop_duplicates: bool = False,
    shapes: bool | None = None,
    crops: bool = False,
) -> dict[str, Any]:
    """Write the repaired dataset, or a part of it. It builds back to the cache's labels, with no options.

    An image comes from its source file if that is unchanged, and else from the cache, at its size.

    Args:
        cache: A folder, or a gs:// or s3:// URL.
        output: A new or an empty folder.
        format: "yolo", or "coco", which also has a place for masks, crowds and the source's ids.
        split: Only this one.
        classes: Only the images and boxes of this class or these classes, numbered anew in this order.
        count, seed: At most this many images of each split, drawn with this seed.
        drop_duplicates: Leave out each image that has a twin among those that are kept.
        shapes: False for boxes alone. True for every polygon of a detection set, even where it changes a box.
        crops: Write a square crop of each box instead, in a folder for its class.

    Returns:
        The `splits` that were written; the counts of `images`, `boxes`, and images `from_cache`; by kind, the labels
        that the format `left_out`; by split, the duplicates `dropped`; and how many of those were `labelled_otherwise`.

    Example:
        >>> yoloprep.export("cache", "repaired")["images"]
    """
    if format not in FORMATS:
        raise UsageError(f"format must be yolo or coco, not {format!r}.")
    if crops and format != "yolo":
        raise UsageError("Crops have no label files, so they have no format. Leave out one of the two options.")
    require_whole("seed", seed, 0)
    if count is not None:
        require_whole("count", count, 1)
    with explained():
        opened = OpenCache(cache)
        folder = require_new_folder(output)
        require_outside_source(folder, opened)
        facts = opened.manifest.facts
        index = opened.index(split)
        if format == "coco":
            index, facts = _with_settled_ids(index, facts)
        subset = [] if classes is None else list(dict.fromkeys(class_numbers(opened.manifest.names, classes)))
        if subset:
            index = of_classes(index, subset)
            facts = replace(facts, names=[opened.manifest.names[number] for number in subset])
        if not len(index):
            raise DataError("No image holds these classes, so there is nothing to export.")
        if shapes is False:
            index = boxes_alone(index)
            facts = replace(facts, task="detect", kpt_shape=None)
        dropped: dict[str, Any] = {"dropped": {}, "labelled_otherwise": 0}
        if drop_duplicates:
            index, dropped = _without_duplicates(opened, index)
        if count is not None:
            index = sample_of_each_split(index, count, seed)

        layout: Layout
        if crops:
            layout = CropsLayout(folder, facts.names or [])
        elif format == "coco":
            layout = CocoLayout(folder, facts)
        else:
            layout = YoloLayout(folder, facts, all_outlines=bool(shapes), may_link=False)
        totals = write_dataset(opened, index, layout)
    counts = {"images": len(index), "boxes": totals.boxes, "from_cache": totals.from_cache}
    return {"splits": totals.splits, **counts, "left_out": totals.left_out, **dropped}


def _with_settled_ids(index: pa.Table, facts: DatasetFacts) -> tuple[pa.Table, DatasetFacts]:
    """Before anything is left out, so that a part of a split has the ids that predictions get."""
    ids: list[str] = []
    for split in pc.unique(index["split"]).to_pylist():
        rows = index.select(["path", "image_id"]).filter(pc.equal(index["split"], split))
        ids += map(str, image_ids(rows["path"].to_pylist(), rows["image_id"].to_pylist()))
    names = facts.names or []
    by_name = dict(zip(names, category_ids(names, facts.category_ids), strict=True))
    column = index.column_names.index("image_id")
    return index.set_column(column, "image_id", pa.array(ids, pa.string())), replace(facts, category_ids=by_name)


def _files_of(index: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(index["split"], index["path"], ":")


def _without_duplicates(opened: OpenCache, index: pa.Table) -> tuple[pa.Table, dict[str, Any]]:
    """The earlier twin stays, so a leak leaves val or test. Within a split, one with labels goes before one without."""
    is_first = ~are_later_tiles(index)
    if not is_first.all():  # a file's tiles stay or go together
        kept, account = _without_duplicates(opened, index.filter(is_first))
        return index.filter(pc.is_in(_files_of(index), _files_of(kept).combine_chunks())), account
    split_numbers = np.asarray(index["split"].combine_chunks().dictionary_encode().indices)
    order = np.lexsort((lengths_of(index["classes"].combine_chunks()) == 0, split_numbers))
    ordered = index.take(order)
    stand_ins = opened.twins(ordered).stand_ins()
    is_kept = stand_ins == np.arange(len(index))
    dropped = ordered.filter(~is_kept)
    classes = zip(dropped["classes"].to_pylist(), ordered["classes"].take(stand_ins[~is_kept]).to_pylist(), strict=True)
    account = {
        "dropped": dict(Counter(dropped["split"].to_pylist())),
        "labelled_otherwise": sum(sorted(own) != sorted(kept) for own, kept in classes),
    }
    return index.take(np.sort(order[is_kept])), account
