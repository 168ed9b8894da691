"""A cache is data, perhaps someone else's. Its tables are checked as they are read, and trusted from then on.

The renderer reads raw addresses, and exports make paths from what is here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.manifest import Manifest
from yoloprep.cache.shards import header_bytes, is_raw
from yoloprep.findings import CAUSES

PLACE = ("shard", "offset", "length", "height", "width")
MAY_BE_NULL = ("label_path", "perceptual_hash")


class Invalid(Exception):
    """Its text ends the sentence "FILE is damaged: "."""


def check_index(index: pa.Table, manifest: Manifest, split: str) -> None:
    """Of the columns that were read."""
    for name in index.column_names:
        if name not in MAY_BE_NULL:
            _require(not _has_nulls(index[name].combine_chunks()), f"{name} has empty values")
    checks: dict[tuple[str, ...], Callable[..., Any]] = {
        ("split",): lambda splits: pc.all(pc.equal(splits, split), min_count=0).as_py(),
        ("path",): _are_paths,
        ("label_path",): _are_paths,
        ("fingerprint",): lambda texts: pc.all(pc.match_substring_regex(texts, "^[0-9a-f]{32}$"), min_count=0).as_py(),
        ("perceptual_hash",): lambda hashes: _within(pc.binary_length(hashes).drop_null(), 32, 32),
        ("original_height",): lambda sides: _within(sides, 1, 2**31),
        ("original_width",): lambda sides: _within(sides, 1, 2**31),
        ("mean_rgb",): lambda colours: _within(colours.value_lengths(), 3, 3),
        ("classes",): lambda classes: _within(classes.flatten(), 0, len(manifest.names) - 1),
        ("boxes_xyxy",): _are_boxes,
        ("polygons",): lambda polygons: _are_points(polygons, 2),
        ("keypoints",): lambda keypoints: _are_points(keypoints, 3),
        ("classes", "boxes_xyxy"): _have_equal_lengths,
        ("classes", "polygons"): _have_equal_lengths,
        ("classes", "keypoints"): _have_equal_lengths,
    }
    for names, holds in checks.items():
        if set(names) <= set(index.column_names):
            columns = (index[name].combine_chunks() for name in names)
            _require(holds(*columns), f"it has impossible values of {' and '.join(names)}")
    if set(PLACE) <= set(index.column_names):
        check_places(index, manifest)


def check_places(images: pa.Table, manifest: Manifest) -> None:
    """Each image lies wholly within one of the manifest's shards. `images` has the columns of PLACE."""
    _require(not any(images[name].null_count for name in PLACE), "an image has no place")
    shards = images["shard"].combine_chunks().dictionary_encode()
    names = shards.dictionary.to_pylist()
    _require(all(name.startswith("shards/") and name in manifest.files for name in names), "it names an unknown shard")
    offsets, lengths, heights, widths = (np.asarray(images[name], np.int64) for name in PLACE[1:])
    size = manifest.settings["img_size"]
    _require(_within(heights, 1, size) and _within(widths, 1, size), "an image's size does not fit img_size")

    room = np.array([manifest.files[name].size - header_bytes(name) for name in names], np.int64)[shards.indices]
    raw = np.array([is_raw(name) for name in names], bool)[shards.indices]
    inside = (offsets >= 0) & (offsets <= room) & (lengths > 0) & (lengths <= room - offsets)  # a sum could overflow
    _require((inside & (~raw | (lengths == 3 * heights * widths))).all(), "an image does not fit its shard")


def check_findings(findings: pa.Table) -> None:
    _require(set(findings["code"].unique().to_pylist()) <= CAUSES.keys(), "it has an unknown code")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise Invalid(fault)


def _has_nulls(values: pa.Array) -> bool:
    return bool(values.null_count) or (pa.types.is_nested(values.type) and _has_nulls(values.flatten()))


def _within(values: Any, low: float, high: float) -> bool:
    """False of NaN."""
    values = np.asarray(values)
    return not values.size or bool(low <= values.min() and values.max() <= high)


def _are_paths(paths: pa.Array) -> bool:
    return not pc.any(pc.match_substring(paths, "\0")).as_py()


def _are_boxes(boxes: pa.Array) -> bool:
    xyxy = np.asarray(boxes.flatten().flatten()).reshape(-1, 4)
    return _within(xyxy, 0, 1) and bool((xyxy[:, 0] < xyxy[:, 2]).all() and (xyxy[:, 1] < xyxy[:, 3]).all())


def _are_points(by_image: pa.Array, per_point: int) -> bool:
    by_object = by_image.flatten()
    return not (np.asarray(by_object.value_lengths()) % per_point).any()


def _have_equal_lengths(first: pa.Array, second: pa.Array) -> bool:
    return bool(first.value_lengths().equals(second.value_lengths()))
