"""Writing a cache out again: as a YOLO dataset, or as crops for a classifier."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import simplejpeg

from yoloprep.cache.selection import class_numbers
from yoloprep.cache.tables import read_findings
from yoloprep.cores import usable_cores
from yoloprep.errors import DataError, explained, require_whole
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.orientation import upright_pixels
from yoloprep.insight.duplicates import Hashes, find_twins
from yoloprep.insight.outputs import require_new_folder, require_outside_source, write_data_yaml
from yoloprep.insight.reading import OpenCache
from yoloprep.storage import files
from yoloprep.verify.decoders import decoding

CROP_GAIN, CROP_MARGIN_PX = 1.3, 30
QUALITY = 95
REPAIRS = ["image-truncated", "image-damaged", "image-bit-depth"]  # the source differs from what the cache holds
Row = dict[str, Any]


def export(
    cache: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    split: str | None = None,
    classes: Sequence[int | str] | None = None,
    count: int | None = None,
    seed: int = 0,
    drop_duplicates: bool = False,
    shapes: bool = False,
    crops: bool = False,
) -> dict[str, Any]:
    """An image comes from its source file if that is healthy and unchanged, and else from the cache, at its size.

    `classes` keeps the images that hold any, numbered in the order given. `count` keeps that many of each split.
    `shapes` writes polygons and keypoints in place of plain boxes.
    """
    opened, folder = OpenCache(cache), require_new_folder(output)
    require_outside_source(folder, opened)
    names = opened.manifest.names
    numbers = {
        old: new
        for new, old in enumerate(dict.fromkeys(class_numbers(names, classes) if classes else range(len(names))))
    }
    index = _chosen(opened.index(split), list(numbers) if classes else None, count, seed, drop_duplicates)
    findings = read_findings(opened.cache, opened.manifest)
    repaired = set(findings.filter(pc.is_in(findings["code"], pa.array(REPAIRS)))["image"].to_pylist())
    kpt_shape = opened.manifest.settings["kpt_shape"] if shapes else None
    folders = dict(zip(numbers, unique_names(names[old] for old in numbers), strict=True))

    def write(row: Row, stem: str) -> Counter[str]:
        source = None if row["path"] in repaired else _unchanged_source(row)
        objects = [at for at, old in enumerate(row["classes"]) if old in numbers]
        if crops:
            with _upright(source, row["path"]) if source else contextlib.nullcontext(opened.pixels(row)) as pixels:
                for at in objects:
                    crop = _encoded(square_crop(pixels, row["boxes_xyxy"][at], row["original_width"]))
                    files.create(f"{folder}/{row['split']}/{folders[row['classes'][at]]}/{stem}_{at}.jpg", crop)
        else:
            suffix, data = _as_common_file(source, row["path"]) if source else (".jpg", _encoded(opened.pixels(row)))
            files.create(f"{folder}/images/{row['split']}/{stem}{suffix}", data)
            values = _coordinates(row, shapes, kpt_shape)
            text = "".join(_label_row(numbers[row["classes"][at]], values[at]) for at in objects)
            files.create(f"{folder}/labels/{row['split']}/{stem}.txt", text.encode())
        return Counter(images=1, boxes=len(objects), from_cache=int(source is None))

    stems = unique_names(PurePath(path.replace("\\", "_")).stem for path in index["path"].to_pylist())
    totals = Counter[str]()
    index = index if shapes else index.drop_columns(["polygons", "keypoints"])
    with explained(), ThreadPoolExecutor(2 * usable_cores()) as threads:
        for batch in index.to_batches(256):
            for counts in threads.map(write, batch.to_pylist(), stems):
                totals.update(counts)
        splits = index["split"].unique().to_pylist()
        if not crops:  # Ultralytics wants both keys, even when one is empty
            places = dict.fromkeys(("train", "val")) | {name: f"images/{name}" for name in splits}
            write_data_yaml(folder, places, [names[old] for old in numbers], kpt_shape)
    return {"splits": splits, **totals}


def _chosen(
    index: pa.Table, classes: list[int] | None, count: int | None, seed: int, drop_duplicates: bool
) -> pa.Table:
    require_whole("seed", seed, 0)
    if classes is not None:
        lists = index["classes"].combine_chunks()
        index = index.take(np.unique(np.asarray(lists.value_parent_indices())[np.isin(lists.flatten(), classes)]))
    if drop_duplicates:  # the earlier twin stays, so a leak leaves val or test
        index = index.filter(find_twins(Hashes.of(index)).earlier(np.ones(len(index), bool)) < 0)
    if count is not None:
        require_whole("count", count, 1)
        splits, rng = np.asarray(index["split"]), np.random.default_rng(seed)
        rows = [rng.permutation(np.flatnonzero(splits == name))[:count] for name in dict.fromkeys(splits)]
        index = index.take(np.sort(np.concatenate([np.empty(0, int), *rows])))
    if not len(index):
        raise DataError("No image holds these classes, so there is nothing to export.")
    return index


def unique_names(texts: Iterator[str]) -> Iterator[str]:
    """Each text as a plain file name that is safe on any system, and that differs from those before it in any case."""
    taken, repeats = {"classes"}, Counter[str]()  # classes.txt would not be read as a label
    for text in texts:
        name = base = re.sub(r"[^\w.,()+= -]|^[.\s-]|[.\s]$", "_", text).encode()[:150].decode(errors="ignore") or "_"
        name = base = f"_{base}" if re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", base, re.IGNORECASE) else base
        while name.casefold() in taken:
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        taken.add(name.casefold())
        yield name


def square_crop(pixels: np.ndarray, box_xyxy: Sequence[float], original_width: int) -> np.ndarray:
    """Centred on the box, and grey beyond the image. The margin is in pixels of the original."""
    height, width = pixels.shape[:2]
    ((x, y, across, down),) = centres_of(np.array([box_xyxy]) * [width, height, width, height])
    side = max(round(CROP_GAIN * max(across, down) + CROP_MARGIN_PX * width / original_width), 1)
    shift = np.array([[1, 0, -round(x - side / 2)], [0, 1, -round(y - side / 2)]], np.float64)
    return cv2.warpAffine(pixels, shift, (side, side), flags=cv2.INTER_NEAREST, borderValue=(114, 114, 114))


def _unchanged_source(row: Row) -> bytes | None:
    data = files.try_read(row["path"], float("inf"))
    return data if isinstance(data, bytes) and files.checksum(data) == row["fingerprint"] else None


@contextlib.contextmanager
def _upright(source: bytes, path: str) -> Iterator[np.ndarray]:
    with contextlib.ExitStack() as stack:
        try:
            decoded = stack.enter_context(decoding(source, float("inf")))
        except Exception as error:  # as when the cache was built with the [formats] extra, and this is without
            raise DataError(f"{path} cannot be decoded here ({error}). Build the cache again.") from None
        yield upright_pixels(decoded.pixels, decoded.orientation)


def _as_common_file(source: bytes, path: str) -> tuple[str, bytes]:
    """JPEG, and 8-bit PNG with no EXIF, keep their bytes. The rest become a PNG that every trainer reads alike."""
    if source.startswith(b"\xff\xd8"):
        return ".jpg", source
    if source.startswith(b"\x89PNG") and source[24:25] <= b"\x08" and b"eXIf" not in source:
        return ".png", source
    with _upright(source, path) as pixels:
        return ".png", cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()


def _encoded(pixels: np.ndarray) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), QUALITY, colorsubsampling="444"))


def _coordinates(row: Row, shapes: bool, kpt_shape: list[int] | None) -> list[list[float]]:
    """For each object, the numbers after its class."""
    boxes_xyxy = np.reshape(row["boxes_xyxy"], (-1, 4))
    values: list[list[float]] = centres_of(boxes_xyxy).tolist()
    for at, box in enumerate(boxes_xyxy if shapes else ()):
        if kpt_shape:
            points = np.array(row["keypoints"][at] or [0.0] * 3 * kpt_shape[0]).reshape(-1, 3)
            points[((points[:, :2] < 0) | (points[:, :2] > 1)).any(axis=1)] = 0
            values[at] += points[:, : kpt_shape[1]].ravel().tolist()
        elif row["polygons"][at]:
            values[at] = np.clip(np.reshape(row["polygons"][at], (-1, 2)), box[:2], box[2:]).ravel().tolist()
    return values


def _label_row(kind: int, values: list[float]) -> str:
    return ("%d" + " %.8g" * len(values) + "\n") % (kind, *values)
