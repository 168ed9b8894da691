"""Writing a cache out again: as a YOLO dataset, or as crops for a classifier."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.selection import Classes, class_numbers
from yoloprep.cache.tables import PLACE
from yoloprep.errors import DataError, explained, require_whole
from yoloprep.formats.yolo import label_text
from yoloprep.geometry.boxes import centres_of
from yoloprep.insight.export_images import ExportedImage, as_jpeg, square_crop
from yoloprep.insight.file_names import unique_names
from yoloprep.insight.outputs import require_new_folder, require_outside_source, write_data_yaml
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.settings import KptShape
from yoloprep.storage import files
from yoloprep.support.keywords import public
from yoloprep.support.machine import usable_cores
from yoloprep.verify.duplicates import NO_TWIN, Hashes, find_twins

REPAIRS = ["image-truncated", "image-damaged", "image-bit-depth"]  # the source differs from what the cache holds
COLUMNS = ["split", "path", "fingerprint", "perceptual_hash", "original_width", *PLACE, "classes", "boxes_xyxy"]
SHAPE_COLUMNS = ["polygons", "keypoints"]
ROWS_AT_ONCE = 256


@public()
def export(
    cache: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    split: str | None = None,
    classes: Classes | None = None,
    count: int | None = None,
    seed: int = 0,
    drop_duplicates: bool = False,
    shapes: bool = False,
    crops: bool = False,
) -> dict[str, Any]:
    """Write the repaired dataset, or a part of it, in YOLO's layout.

    An image comes from its source file if that is healthy and unchanged, and else from the cache, at its size.

    Args:
        cache: A folder, or a gs:// or s3:// URL.
        output: A new or an empty folder.
        split: Only this one.
        classes: Only the images and boxes of this class or these classes, numbered anew in this order.
        count, seed: At most this many images of each split, drawn with this seed.
        drop_duplicates: Keep the first of each set of twins.
        shapes: Write polygons and keypoints, and not only boxes.
        crops: Write a square crop of each box instead, in a folder for its class.

    Returns:
        The `splits` that were written, and the counts of `images`, `boxes`, and images `from_cache`.

    Example:
        >>> yoloprep.export("cache", "repaired")["images"]
    """
    with explained():
        opened = OpenCache(cache)
        folder = require_new_folder(output)
        require_outside_source(folder, opened)
        names = opened.manifest.names
        subset = [] if classes is None else list(dict.fromkeys(class_numbers(names, classes)))
        kept = subset or list(range(len(names)))
        index = opened.index(split, COLUMNS + SHAPE_COLUMNS if shapes else COLUMNS)
        index = _chosen(index, subset, count, seed, drop_duplicates)

        writer = _Writer(
            opened=opened,
            folder=folder,
            new_numbers={old: new for new, old in enumerate(kept)},
            class_folders=dict(zip(kept, unique_names(names[old] for old in kept), strict=True)) if crops else None,
            repaired=_repaired_images(opened),
            shapes=shapes,
        )
        totals = _write_all(writer, index)
        splits = index["split"].unique().to_pylist()
        if not crops:  # Ultralytics wants both keys, even when one is empty
            places = {"train": None, "val": None} | {name: f"images/{name}" for name in splits}
            facts = replace(opened.manifest.facts, names=[names[old] for old in kept])
            write_data_yaml(folder, places, facts if shapes else replace(facts, kpt_shape=None))
    return {"splits": splits, **totals}


def _chosen(index: pa.Table, classes: list[int], count: int | None, seed: int, drop_duplicates: bool) -> pa.Table:
    require_whole("seed", seed, 0)
    if classes:
        by_image = index["classes"].combine_chunks()
        images = np.asarray(by_image.value_parent_indices())
        index = index.take(np.unique(images[np.isin(by_image.flatten(), classes)]))
    if drop_duplicates:  # the earlier twin stays, so a leak leaves val or test
        index = index.filter(find_twins(Hashes.of(index)).earlier(np.ones(len(index), bool)) == NO_TWIN)
    if not len(index):
        raise DataError("No image holds these classes, so there is nothing to export.")
    if count is not None:
        require_whole("count", count, 1)
        rng = np.random.default_rng(seed)
        splits = np.asarray(index["split"])
        rows = [rng.permutation(np.flatnonzero(splits == name))[:count] for name in dict.fromkeys(splits)]
        index = index.take(np.sort(np.concatenate(rows)))
    return index


def _repaired_images(opened: OpenCache) -> set[str]:
    findings = opened.findings()
    return set(findings.filter(pc.is_in(findings["code"], pa.array(REPAIRS)))["image"].to_pylist())


@dataclass(frozen=True)
class _Writer:
    opened: OpenCache
    folder: str
    new_numbers: dict[int, int]  # of the classes that are kept
    class_folders: dict[int, str] | None  # for crops
    repaired: set[str]
    shapes: bool

    def write(self, row: Row, stem: str) -> Counter[str]:
        image = ExportedImage(self.opened, row, row["path"] in self.repaired)
        objects = [at for at, number in enumerate(row["classes"]) if number in self.new_numbers]
        if self.class_folders is None:
            self._write_labelled(image, row, stem, objects)
        else:
            with image.pixels() as pixels:
                for at in objects:
                    crop = square_crop(pixels, row["boxes_xyxy"][at], row["original_width"])
                    class_folder = self.class_folders[row["classes"][at]]
                    files.write_new(f"{self.folder}/{row['split']}/{class_folder}/{stem}_{at}.jpg", as_jpeg(crop))
        return Counter(images=1, boxes=len(objects), from_cache=int(image.is_from_cache))

    def _write_labelled(self, image: ExportedImage, row: Row, stem: str, objects: list[int]) -> None:
        suffix, data = image.as_file()
        files.write_new(f"{self.folder}/images/{row['split']}/{stem}{suffix}", data)
        boxes_xyxy = np.reshape(row["boxes_xyxy"], (-1, 4))
        coordinates = centres_of(boxes_xyxy).tolist()
        if self.shapes:
            kpt_shape = self.opened.manifest.settings.kpt_shape
            coordinates = [_with_shape(row, at, box, kpt_shape) for at, box in enumerate(coordinates)]
        numbers = [self.new_numbers[row["classes"][at]] for at in objects]
        text = label_text(numbers, [coordinates[at] for at in objects])
        files.write_new(f"{self.folder}/labels/{row['split']}/{stem}.txt", text.encode())


def _write_all(writer: _Writer, index: pa.Table) -> Counter[str]:
    stems = unique_names(PurePath(path.replace("\\", "_")).stem for path in index["path"].to_pylist())
    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(2 * usable_cores()) as threads:
        for batch in index.to_batches(ROWS_AT_ONCE):
            for counts in threads.map(writer.write, batch.to_pylist(), stems):
                totals.update(counts)
    return totals


def _with_shape(row: Row, at: int, box_xywh: list[float], kpt_shape: KptShape | None) -> list[float]:
    """An object's numbers after its class: its box and keypoints, its polygon, or just its box."""
    if kpt_shape:
        count, dimensions = kpt_shape
        points = np.array(row["keypoints"][at] or [0.0] * 3 * count).reshape(-1, 3)
        is_outside = ((points[:, :2] < 0) | (points[:, :2] > 1)).any(axis=1)
        points[is_outside] = 0
        return box_xywh + points[:, :dimensions].ravel().tolist()
    if row["polygons"][at]:
        x1, y1, x2, y2 = row["boxes_xyxy"][at]
        return list(np.clip(np.reshape(row["polygons"][at], (-1, 2)), (x1, y1), (x2, y2)).ravel().tolist())
    return box_xywh
