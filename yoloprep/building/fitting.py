"""Fitting labels to their decoded images: units, orientation, and the repair of boxes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.instances import JudgedLabels, StatedInstances, box_texts
from yoloprep.building.parts import Part
from yoloprep.building.shapes import shape_faults
from yoloprep.geometry.masks import Mask
from yoloprep.geometry.orientation import UPRIGHT, swaps_axes, upright_boxes, upright_pixels, upright_points
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.instances import MASK, joined_parts
from yoloprep.support.ragged import lengths_of, lists_of, owners_from, ranks_within
from yoloprep.verify.doubles import CERTAIN_DOUBT, doubles, whole_image_doubts
from yoloprep.verify.instances import repair_boxes

UNDECODED_SIDE = 2**20  # a dry run takes an image that it has not seen to be large enough for any box


class Frames(NamedTuple):
    """How each sample's coordinates relate to its upright image."""

    units_wh: np.ndarray  # they are parts of these
    turns: np.ndarray  # the EXIF orientation that they still need
    real_xyxy: np.ndarray  # the part of the image that is left, if its file was cut off
    sizes_wh: np.ndarray  # in pixels


class Fitted(NamedTuple):
    """The instances that are kept, normalised to the upright image."""

    counts: np.ndarray  # by sample
    columns: dict[str, pa.Array]  # by instance, under the names that the index has for them


class FittedLabels(NamedTuple):
    instances: Fitted
    crowds: Fitted


def fit_labels(labels: JudgedLabels) -> FittedLabels:
    """Adds its findings, and those of the images, to the labels' ledger."""
    ledger = labels.ledger
    ledger.adopt("image.findings")
    frames = _frames(labels)
    facts = labels.part.facts
    instances = _fit(labels.instances, frames, ledger.rejected, facts, report_to=labels)
    crowds = _fit(StatedInstances(labels.part, "labels.crowds", labels.class_map), frames, ledger.rejected, facts)

    states_nothing = lengths_of(labels.part.column("labels.instances")) == 0
    ledger.add("label-empty", np.flatnonzero(states_nothing & ~ledger.rejected & ~ledger.has("label-missing")))
    return FittedLabels(instances, crowds)


def _fit(
    stated: StatedInstances,
    frames: Frames,
    rejected: np.ndarray,
    facts: DatasetFacts,
    report_to: JudgedLabels | None = None,
) -> Fitted:
    units_wh = frames.units_wh[stated.rows]
    turns = frames.turns[stated.rows]
    boxes_xyxy = upright_boxes(stated.boxes_xyxy / np.tile(units_wh, 2), turns)
    repaired = repair_boxes(
        boxes_xyxy, frames.real_xyxy[stated.rows], stated.rows, stated.classes, _shape_digests(stated)
    )
    considered = ~rejected[stated.rows] & (stated.classes >= 0)
    for code, has_fault in repaired.faults.items():
        faulty = np.flatnonzero(has_fault & considered)
        if report_to and len(faulty):
            after = box_texts(repaired.boxes_xyxy[faulty]) if code == "box-clipped" else None
            report_to.report(code, faulty, box_texts(boxes_xyxy[faulty]), after)

    kept = repaired.kept & considered
    polygons, polygon_parts = joined_parts(stated.field("parts").filter(kept))
    keypoints = _in_order(stated.field("keypoints").filter(kept), stated.field("keypoint_names").filter(kept), facts)
    object_ids = stated.field("source_id")
    if facts.has_track_ids:
        object_ids = pc.coalesce(object_ids, stated.field("extra_column").cast(pa.int64()).cast(pa.string()))
    columns = {
        "classes": pa.array(stated.classes[kept]),
        "boxes_xyxy": pa.FixedSizeListArray.from_arrays(repaired.boxes_xyxy[kept].ravel(), 4),
        "polygons": _fit_points(polygons, 2, units_wh[kept], turns[kept]),
        "polygon_parts": polygon_parts,
        # YOLO rows do not say so themselves.
        "oriented": pa.array(lengths_of(polygons) == 8)
        if facts.task == "obb"
        else stated.field("oriented").filter(kept),
        "masks": _upright_masks(stated.field("mask").filter(kept), turns[kept]),
        "keypoints": _fit_points(keypoints, 3, units_wh[kept], turns[kept]),
        "object_ids": object_ids.filter(kept),
        "label_lines": stated.field("line").filter(kept),
    }
    if report_to:
        chosen = np.flatnonzero(kept)
        for code, has_fault in shape_faults(columns, frames.sizes_wh[stated.rows[kept]], facts):
            report_to.report(code, chosen[has_fault], box_texts(repaired.boxes_xyxy[chosen[has_fault]]))
        _report_doubts(report_to, chosen, columns, repaired.boxes_xyxy[chosen])
    return Fitted(np.bincount(stated.rows[kept], minlength=len(rejected)), columns)


def _report_doubts(
    labels: JudgedLabels, kept: np.ndarray, columns: dict[str, pa.Array], boxes_xyxy: np.ndarray
) -> None:
    """`columns` and `boxes_xyxy` are of the `kept` instances."""
    stated = labels.instances
    pairs = doubles(columns, stated.rows[kept], only_certain=True)
    is_repeat = stated.classes[kept[pairs.first]] == stated.classes[kept[pairs.second]]
    repeats = pairs.second[is_repeat]
    labels.report("box-near-repeat", kept[repeats], box_texts(boxes_xyxy[repeats]))
    first, second, _ = pairs.where(~is_repeat)
    classes = pc.binary_join_element_wise(stated.class_texts(kept[first]), stated.class_texts(kept[second]), " and ")
    labels.report("box-two-classes", kept[second], box_texts(boxes_xyxy[second]), classes)
    whole = whole_image_doubts(boxes_xyxy, stated.classes[kept], lengths_of(columns["polygons"]) > 0) >= CERTAIN_DOUBT
    labels.report("box-whole-image", kept[whole], box_texts(boxes_xyxy[whole]))


@np.errstate(all="ignore")
def _shape_digests(stated: StatedInstances) -> np.ndarray:
    """Two objects with one box are no repeats if their polygons or keypoints differ, as the bars of an X do."""
    parts = stated.field("parts")
    point_owners = np.repeat(owners_from(lengths_of(parts)), lengths_of(parts.flatten()) // 2)
    x, y = np.asarray(parts.flatten().flatten()).reshape(-1, 2).T.astype(np.float64)
    digests = np.bincount(point_owners, x * y + x + 2 * y, len(parts))  # the same wherever an outline starts
    counts = lengths_of(stated.field("keypoints"))
    weighted = np.asarray(stated.field("keypoints").flatten()) * np.sqrt(2 + ranks_within(counts))
    return (digests + np.bincount(owners_from(counts), weighted, len(parts))).astype(np.float32)


def _in_order(keypoints: pa.Array, names: pa.Array, facts: DatasetFacts) -> pa.Array:
    """Named points go to their places among all of the dataset's."""
    counts = lengths_of(names)
    is_named = counts > 0
    if not (facts.keypoint_names and is_named.any()):
        return keypoints
    places = pc.index_in(names.flatten(), pa.array(facts.keypoint_names))
    ordered = np.zeros((is_named.sum(), len(facts.keypoint_names), 3), np.float32)
    ordered[owners_from(counts[is_named]), places] = np.asarray(keypoints.filter(is_named).flatten()).reshape(-1, 3)
    in_order = lists_of(ordered.ravel(), is_named * 3 * len(facts.keypoint_names))
    return pc.if_else(is_named, in_order, keypoints)


def _frames(labels: JudgedLabels) -> Frames:
    part = labels.part
    sides = ("image.original_width", "image.original_height")
    actual_wh = np.column_stack([part.numbers(side, UNDECODED_SIDE) for side in sides])
    stated_wh = np.column_stack([part.numbers("labels.stated_width"), part.numbers("labels.stated_height")])
    orientations = part.numbers("image.orientation", UPRIGHT)
    units_wh = np.where(labels.in_pixels[:, None], actual_wh, 1.0)
    turns = np.full(len(actual_wh), UPRIGHT, np.int8)

    has_instances = lengths_of(part.column("labels.instances")) + lengths_of(part.column("labels.crowds")) > 0
    is_stored = part.numbers("image.height") > 0
    differs = (stated_wh > 0).all(axis=1) & (stated_wh != actual_wh).any(axis=1)
    differs &= has_instances & is_stored & ~labels.ledger.rejected
    is_rescaled = differs & _same_shape(stated_wh, actual_wh)
    is_unturned = differs & ~is_rescaled & swaps_axes(orientations) & _same_shape(stated_wh, actual_wh[:, ::-1])
    units_wh[differs] = stated_wh[differs]
    turns[is_unturned] = orientations[is_unturned]

    # Unless a stated size tells, only the user knows which way up a photo was when it was labelled.
    size_tells = (stated_wh > 0).all(axis=1) & swaps_axes(orientations) & ~_same_shape(actual_wh, actual_wh[:, ::-1])
    in_doubt = (orientations != UPRIGHT) & has_instances & ~size_tells & ~labels.ledger.rejected
    if labels.settings.labels_drawn_on == "stored":
        turns[in_doubt] = orientations[in_doubt]
        is_swapped = in_doubt & swaps_axes(orientations)
        units_wh[is_swapped] = units_wh[is_swapped, ::-1]
    elif labels.settings.labels_drawn_on is None:
        labels.ledger.add("label-on-turned-photo", np.flatnonzero(in_doubt))

    verdicts = {
        "label-rescaled": is_rescaled,
        "label-rotated": is_unturned,
        "label-size-mismatch": differs & ~is_rescaled & ~is_unturned,
    }
    for code, applies in verdicts.items():
        rows = np.flatnonzero(applies)
        labels.ledger.add(code, rows, _size_texts(stated_wh[rows]), _size_texts(actual_wh[rows]))
    return Frames(units_wh, turns, _real_parts(part, orientations), actual_wh)


def _real_parts(part: Part, orientations: np.ndarray) -> np.ndarray:
    """A file that is cut off loses its last rows, which may be any side of the upright image."""
    in_file_xyxy = np.tile([0.0, 0.0, 1.0, 1.0], (len(orientations), 1))
    in_file_xyxy[:, 3] = part.numbers("image.real_share", 1)
    return upright_boxes(in_file_xyxy, orientations)


@np.errstate(all="ignore")
def _same_shape(first_wh: np.ndarray, second_wh: np.ndarray) -> np.ndarray:
    """Up to the rounding of a resize."""
    ratios = first_wh[:, 0] * second_wh[:, 1] / (first_wh[:, 1] * second_wh[:, 0])
    shortest = np.minimum(first_wh, second_wh).min(axis=1)
    return np.asarray(np.abs(ratios - 1) <= 1.5 / shortest)


def _size_texts(sizes_wh: np.ndarray) -> list[str]:
    return [f"{width:g}x{height:g}" for width, height in sizes_wh.tolist()]


def _fit_points(lists: pa.Array, per_point: int, units_wh: np.ndarray, turns: np.ndarray) -> pa.Array:
    lengths = lengths_of(lists)
    points = np.array(lists.flatten()).reshape(-1, per_point)
    owners = owners_from(lengths // per_point)
    points[:, :2] = upright_points(points[:, :2] / units_wh[owners], turns[owners])
    return lists_of(points.ravel(), lengths)


def _upright_masks(masks: pa.Array, turns: np.ndarray) -> pa.Array:
    if not (np.asarray(masks.is_valid()) & (turns != UPRIGHT)).any():
        return masks
    stated = [mask and Mask(**mask) for mask in masks.to_pylist()]
    turned = [
        Mask.of(upright_pixels(mask.pixels(), turn)) if mask and turn != UPRIGHT else mask
        for mask, turn in zip(stated, turns.tolist(), strict=True)
    ]
    return pa.array(turned, MASK)
