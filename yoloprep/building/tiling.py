"""Cutting a part's fitted labels to the tiles of its images. Every tile's pixels are stored, whatever its labels."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from yoloprep.building.fitting import Fitted
from yoloprep.building.parts import TILE, Part
from yoloprep.geometry.masks import Mask
from yoloprep.geometry.outlines import area_of, box_corners, clipped, visible_points
from yoloprep.model.instances import MASK, POINTS, joined_parts
from yoloprep.settings import Settings
from yoloprep.support.ragged import lengths_of, lists_of, owners_from, starts_from

THINNEST_PX = 1.0  # of the part of an object that a tile shows. Less cannot be seen.
ROUNDING_PX = 0.01


class Tiles(NamedTuple):
    """Of a part, in order. An image that was not decoded counts as one, with no place."""

    parents: np.ndarray  # each one's sample
    records: pa.StructArray  # as TILE
    windows_xyxy: np.ndarray  # in the pixels of its file
    files_wh: np.ndarray

    @classmethod
    def of(cls, part: Part) -> Tiles:
        by_sample = part.column("image.tiles").fill_null([(0, 0, 1, 1, *[None] * (len(TILE) - 4))])
        parents = owners_from(lengths_of(by_sample))
        records = by_sample.flatten()
        names = "left", "top", "original_width", "original_height"
        left, top, width, height = (np.asarray(records.field(name), np.float64) for name in names)
        files_wh = np.column_stack([part.numbers(f"image.original_{side}", 1) for side in ("width", "height")])
        return cls(parents, records, np.column_stack([left, top, left + width, top + height]), files_wh[parents])

    def crops(self) -> pa.Array:
        values = np.column_stack([self.windows_xyxy[:, :2], self.files_wh]).astype(np.int32)
        return lists_of(values.ravel(), np.full(len(values), 4))


def cut_to_tiles(whole: Fitted, tiles: Tiles) -> Fitted:
    """Each tile gets every object of which it shows a part, normalised to itself."""
    all_boxes = np.asarray(whole.columns["boxes_xyxy"].flatten(), np.float64).reshape(-1, 4)
    owners, objects = _meetings(all_boxes, whole.counts, tiles)
    windows = tiles.windows_xyxy[owners]
    files_wh = tiles.files_wh[owners]
    boxes = all_boxes[objects] * np.tile(files_wh, 2)
    shown = boxes.clip(windows[:, [0, 1, 0, 1]], windows[:, [2, 3, 2, 3]])
    is_cut = (np.abs(shown - boxes) > ROUNDING_PX).any(axis=1)
    columns = {name: values.take(objects) for name, values in whole.columns.items()}

    # A mask lies on its file's grid, so a tile keeps only its outline.
    is_masked = np.asarray(columns["masks"].is_valid())
    is_outlined = lengths_of(columns["polygon_parts"]) > 0
    redrawn = np.flatnonzero((is_cut & is_outlined) | (is_masked & ~is_outlined))
    outlines = []
    for at in redrawn.tolist():
        parts = _parts_in_pixels({name: values[at].as_py() for name, values in columns.items()}, files_wh[at])
        parts, shown[at] = _cut_outline(parts, shown[at], windows[at], columns["oriented"][at].as_py())
        outlines.append([(part / files_wh[at]).ravel() for part in parts])
    picks = np.arange(len(objects))
    picks[redrawn] = len(objects) + np.arange(len(redrawn))
    for name, new in zip(
        ("polygons", "polygon_parts"), joined_parts(pa.array(outlines, pa.list_(POINTS))), strict=True
    ):
        columns[name] = pa.concat_arrays([columns[name], new]).take(picks)
    columns["masks"] = pa.nulls(len(objects), MASK)

    corners = windows[:, :2]
    sides = windows[:, 2:] - corners
    in_tile = ((shown - np.tile(corners, 2)) / np.tile(sides, 2)).clip(0, 1).astype(np.float32)
    columns["boxes_xyxy"] = pa.FixedSizeListArray.from_arrays(in_tile.ravel(), 4)
    columns["polygons"] = _moved(columns["polygons"], 2, files_wh / sides, -corners / sides)
    columns["keypoints"] = _moved(columns["keypoints"], 3, files_wh / sides, -corners / sides)

    least_sides = np.minimum(boxes[:, 2:] - boxes[:, :2], THINNEST_PX) - ROUNDING_PX
    is_seen = ((shown[:, 2:] - shown[:, :2] >= least_sides) & (in_tile[:, 2:] > in_tile[:, :2])).all(axis=1)
    counts = np.bincount(owners[is_seen], minlength=len(tiles.parents))
    return Fitted(counts, {name: values.filter(is_seen) for name, values in columns.items()})


def _meetings(boxes_xyxy: np.ndarray, counts: np.ndarray, tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """Each tile and object whose boxes overlap, by tile."""
    starts = starts_from(counts).tolist()
    x1, y1, x2, y2 = np.ascontiguousarray(boxes_xyxy.T)
    windows = (tiles.windows_xyxy / np.tile(tiles.files_wh, 2)).tolist()
    found = [np.empty(0, int)]
    for parent, (left, top, right, bottom) in zip(tiles.parents.tolist(), windows, strict=True):
        own = slice(starts[parent], starts[parent + 1])
        found.append(
            own.start + np.flatnonzero((x1[own] < right) & (x2[own] > left) & (y1[own] < bottom) & (y2[own] > top))
        )
    return owners_from(np.array(list(map(len, found[1:])), int)), np.concatenate(found)


def _parts_in_pixels(stated: dict[str, Any], file_wh: np.ndarray) -> list[np.ndarray]:
    if stated["polygon_parts"]:
        points = np.reshape(stated["polygons"], (-1, 2)) * file_wh
        return [points[first:end] for first, end in stated["polygon_parts"]]
    mask = Mask(**stated["masks"])
    return [outline * file_wh / (mask.width, mask.height) for outline in mask.outlines()]


def _cut_outline(
    parts: list[np.ndarray], box_xyxy: np.ndarray, window_xyxy: np.ndarray, is_oriented: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """What the window shows of them, and the box around that, which is empty if it shows nothing."""
    window = window_xyxy.tolist()
    pieces = [(part, clipped(part, window)) for part in parts]
    pieces = [(part, piece) for part, piece in pieces if area_of(piece) > ROUNDING_PX]
    points = np.vstack([np.empty((0, 2)), *(visible_points(part, window) for part, _ in pieces)])
    if not len(points):
        return [], np.zeros(4)
    hull = np.concatenate([points.min(axis=0), points.max(axis=0)]).clip(box_xyxy[[0, 1, 0, 1]], box_xyxy[[2, 3, 2, 3]])
    return [_fitted_rectangle(parts[0], points)] if is_oriented else [piece for _, piece in pieces], hull


def _fitted_rectangle(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Around the points, in the direction of the oriented box's longest side."""
    edges = corners - np.roll(corners, 1, axis=0)
    lengths = np.hypot(*edges.T)
    x, y = edges[lengths.argmax()] / lengths.max()
    axes = np.array([(x, y), (-y, x)])
    along = points @ axes.T
    return np.asarray(box_corners([*along.min(axis=0), *along.max(axis=0)]) @ axes)


def _moved(lists: pa.Array, per_point: int, gains: np.ndarray, shifts: np.ndarray) -> pa.Array:
    """A keypoint that lies outside its tile becomes invisible."""
    lengths = lengths_of(lists)
    owners = owners_from(lengths // per_point)
    points = np.array(lists.flatten()).reshape(-1, per_point)
    points[:, :2] = points[:, :2] * gains[owners] + shifts[owners]
    if per_point == 3:
        points[(np.abs(points[:, :2] - 0.5) > 0.5).any(axis=1) | (points[:, 2] == 0)] = 0
    return lists_of(points.ravel(), lengths)


def are_left_out(part: Part, tiles: Tiles, object_counts: np.ndarray, settings: Settings) -> np.ndarray:
    """The empty tiles that train does not keep. Each is drawn by itself, so other files have no say."""
    left_out = np.zeros(len(tiles.parents), bool)
    if part.split != "train" or settings.empty_tiles == 1:
        return left_out
    fingerprints = part.column("image.fingerprint").to_pylist()
    for at in np.flatnonzero((object_counts == 0) & np.asarray(pc.is_valid(tiles.records.field("height")))).tolist():
        key = repr([fingerprints[tiles.parents[at]], tiles.windows_xyxy[at].tolist()]).encode()
        left_out[at] = xxhash.xxh3_64_intdigest(key, settings.tile_seed) >= settings.empty_tiles * 2**64
    return left_out
