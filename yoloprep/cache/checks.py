"""A cache is data, perhaps someone else's. Its tables are checked as they are read, and trusted from then on.

The renderer reads raw addresses, and exports make paths from what is here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.damage import Invalid
from yoloprep.cache.manifest import Manifest
from yoloprep.cache.shards import header_bytes, is_raw
from yoloprep.cache.tables import BY_OBJECT, PLACE
from yoloprep.findings import CAUSES
from yoloprep.model.samples import HASH_BYTES
from yoloprep.support.ragged import lengths_of

MAY_HOLD_NULLS = (
    "frame",
    "crop",
    "group",
    "label_path",
    "image_id",
    "perceptual_hash",
    "masks",
    "object_ids",
    "label_lines",
    "crowds",
)


def check_index(index: pa.Table, manifest: Manifest, split: str) -> None:
    """Of the columns that were read."""
    columns = {name: index[name].combine_chunks() for name in index.column_names}
    for name, column in columns.items():
        _require(name in MAY_HOLD_NULLS or not _has_nulls(column), f"{name} has empty values")
    class_count = len(manifest.names)
    channels = manifest.pixel_format.channels
    # In order: a later check relies on those before it.
    checks: dict[tuple[str, ...], Callable[..., Any]] = {
        ("split",): lambda splits: _all(pc.equal(splits, split)),
        ("path",): _are_paths,
        ("label_path",): _are_paths,
        ("crop",): lambda crops: _within(lengths_of(crops.drop_null()), 4, 4),
        ("fingerprint",): lambda texts: _all(pc.match_substring_regex(texts, "^[0-9a-f]{32}$")),
        ("perceptual_hash",): lambda hashes: _within(pc.binary_length(hashes).drop_null(), HASH_BYTES, HASH_BYTES),
        ("original_height",): lambda sides: _within(sides, 1, 2**31),
        ("original_width",): lambda sides: _within(sides, 1, 2**31),
        ("mean_rgb",): lambda colours: _within(lengths_of(colours), channels, channels),
        **{("classes", name): _have_equal_lengths for name in BY_OBJECT[1:]},
        ("classes",): lambda classes: _within(classes.flatten(), 0, class_count - 1),
        ("boxes_xyxy",): lambda boxes: _are_boxes(boxes.flatten()),
        ("polygons",): lambda polygons: _are_points(polygons.flatten(), 2),
        ("keypoints",): lambda keypoints: _are_points(keypoints.flatten(), 3),
        ("polygons", "polygon_parts"): lambda polygons, parts: _are_parts(polygons.flatten(), parts.flatten()),
        ("crowds",): partial(_are_crowds, class_count=class_count),
    }
    for names, holds in checks.items():
        if set(names) <= columns.keys():
            _require(holds(*map(columns.get, names)), f"it has impossible values of {' and '.join(names)}")
    if set(PLACE) <= columns.keys():
        check_places(index, manifest)


def check_places(images: pa.Table, manifest: Manifest) -> None:
    """Each image lies wholly within one of the manifest's shards."""
    shards = images["shard"].combine_chunks().dictionary_encode()
    names = shards.dictionary.to_pylist()
    _require(all(name.startswith("shards/") and name in manifest.files for name in names), "it names an unknown shard")
    offsets, lengths, heights, widths = (np.asarray(images[name], np.int64) for name in PLACE[1:])
    size = manifest.settings.img_size
    _require(_within(heights, 1, size) and _within(widths, 1, size), "an image's size does not fit img_size")

    room = np.array([manifest.files[name].size - header_bytes(name) for name in names], np.int64)[shards.indices]
    raw = np.array([is_raw(name) for name in names], bool)[shards.indices]
    inside = (offsets >= 0) & (offsets <= room) & (lengths > 0) & (lengths <= room - offsets)  # a sum could overflow
    is_whole = ~raw | (lengths == manifest.pixel_format.bytes_of(heights, widths))
    _require((inside & is_whole).all(), "an image does not fit its shard")


def check_findings(findings: pa.Table) -> None:
    _require(set(findings["code"].unique().to_pylist()) <= CAUSES.keys(), "it has an unknown code")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise Invalid(fault)


def _all(truths: pa.Array) -> bool:
    """Nulls are passed over."""
    return bool(pc.all(truths, min_count=0).as_py())


def _has_nulls(values: pa.Array) -> bool:
    return bool(values.null_count) or (pa.types.is_nested(values.type) and _has_nulls(values.flatten()))


def _within(values: Any, low: float, high: float) -> bool:
    """False of NaN."""
    values = np.asarray(values)
    return not values.size or bool(low <= values.min() and values.max() <= high)


def _have_equal_lengths(first: pa.Array, second: pa.Array) -> bool:
    return bool(first.value_lengths().equals(second.value_lengths()))


def _are_paths(paths: pa.Array) -> bool:
    return _all(pc.invert(pc.match_substring(paths, "\0")))


def _are_boxes(boxes: pa.Array) -> bool:
    xyxy = np.asarray(boxes.flatten()).reshape(-1, 4)
    return _within(xyxy, 0, 1) and bool((xyxy[:, 0] < xyxy[:, 2]).all() and (xyxy[:, 1] < xyxy[:, 3]).all())


def _are_points(by_object: pa.Array, per_point: int) -> bool:
    return not (lengths_of(by_object) % per_point).any()


def _are_parts(polygons: pa.Array, parts: pa.Array) -> bool:
    if len(polygons) != len(parts):
        return False
    firsts, ends = np.asarray(parts.flatten().flatten()).reshape(-1, 2).T
    sizes = np.repeat(lengths_of(polygons) // 2, lengths_of(parts))
    return bool(((firsts >= 0) & (firsts < ends) & (ends <= sizes)).all())


def _are_crowds(by_sample: pa.Array, class_count: int) -> bool:
    crowds = by_sample.flatten()
    classes, boxes, polygons, parts, _, _ = crowds.flatten()
    if by_sample.null_count or any(map(_has_nulls, (classes, boxes, polygons, parts))):
        return False
    return _within(classes, 0, class_count - 1) and _are_boxes(boxes) and _are_parts(polygons, parts)
