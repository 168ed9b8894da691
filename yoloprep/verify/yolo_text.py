"""YOLO label files: a row per box, polygon, oriented box or pose. Many files are parsed at once, as arrays."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from yoloprep.findings import Finding, rejects
from yoloprep.ragged import first_of_each, lists_of, ranks_within, starts_from
from yoloprep.storage.encoding import decode_text
from yoloprep.text import excerpt
from yoloprep.verify.labels import OBJECT, is_class_number
from yoloprep.verify.number_rows import NumberRows

KptShape = tuple[int, int] | None
Parsed = tuple[pa.Array, list[list[Finding]]]  # by file: its objects, and its findings
BOX_COLUMNS, START_CHARACTERS = 5, 2**16


def parse_yolo(files: Sequence[bytes], kpt_shape: KptShape = None) -> Parsed:
    """One bad row refuses its whole file: without it, an object would be taught as background."""
    return _parse([_decisive_part(decode_text(data), kpt_shape) for data in files], kpt_shape)


def _decisive_part(text: str, kpt_shape: KptShape) -> str:
    """A large file that is no label shows it in its first rows, and the rest would take gigabytes as arrays."""
    if len(text) > 16 * START_CHARACTERS:
        start = text[:START_CHARACTERS].rpartition("\n")[0]
        if any(rejects(finding.code) for finding in _parse([start], kpt_shape)[1][0]):
            return start
    return text


@np.errstate(over="ignore", invalid="ignore")
def _parse(files: Sequence[str], kpt_shape: KptShape) -> Parsed:
    rows, pose_columns = NumberRows(files), BOX_COLUMNS + (kpt_shape[0] * kpt_shape[1] if kpt_shape else 0)
    last = rows.values[rows.starts + rows.counts - 1]
    has_confidence = np.isin(rows.counts, (BOX_COLUMNS + 1, pose_columns + 1)) & (last >= 0) & (last <= 1)
    counts = rows.counts - has_confidence
    is_box = np.isin(counts, (BOX_COLUMNS, pose_columns))
    is_polygon = (counts >= 7) & (counts % 2 == 1) & (not kpt_shape)
    is_bad = ~is_class_number(rows.values[rows.starts]) | ~(is_box | is_polygon)

    findings: list[list[Finding]] = [[] for _ in files]
    for row in first_of_each(rows.files, has_confidence):
        findings[rows.files[row]] = [Finding("label-confidence", f"{last[row]:g}", line=int(rows.lines[row]))]
    for row in first_of_each(rows.files, is_bad):
        refusal = _refusal(rows.values[rows.starts[row] :][: counts[row]], rows.text(row), kpt_shape and pose_columns)
        findings[rows.files[row]] = [refusal._replace(line=int(rows.lines[row]))]
    kept = ~np.isin(rows.files, rows.files[is_bad])
    objects = _objects(rows.values, rows.starts[kept], counts[kept], rows.lines[kept], kpt_shape)
    return lists_of(objects, np.bincount(rows.files[kept], minlength=len(files))), findings


def _refusal(values: np.ndarray, text: str, pose_columns: int | None) -> Finding:
    count = len(values)
    if np.isnan(values[0]):
        return Finding("label-malformed", excerpt(text))
    if not is_class_number(values[0]):
        return Finding("class-invalid", excerpt(text))
    if pose_columns:
        return Finding("label-malformed", f"{count} columns, where kpt_shape needs {pose_columns}")
    if count > BOX_COLUMNS and _have_visibilities(values[1:], np.array([count - 1]))[0]:
        return Finding("label-needs-kpt-shape", f"{count} columns", f"{(count - BOX_COLUMNS) // 3},3")
    return Finding("label-malformed", f"{count} columns: {excerpt(text)}")


def _objects(
    values: np.ndarray, starts: np.ndarray, counts: np.ndarray, lines: np.ndarray, kpt_shape: KptShape
) -> pa.Array:
    """Of good rows. Those longer than a box are poses if there is a `kpt_shape`, and else polygons."""

    def columns_from(first: int, chosen: np.ndarray) -> np.ndarray:
        lengths = counts[chosen] - first
        return np.asarray(values[np.repeat(starts[chosen] + first, lengths) + ranks_within(lengths)])

    is_polygon, is_pose = (counts > BOX_COLUMNS) & (not kpt_shape), (counts > BOX_COLUMNS) & bool(kpt_shape)
    centres, sizes = values[starts[:, None] + [1, 2]], values[starts[:, None] + [3, 4]]
    lows, highs, could_be_pose = centres - sizes / 2, centres + sizes / 2, np.zeros(len(starts), bool)

    outlines, lengths = columns_from(1, is_polygon), counts[is_polygon] - 1
    points_xy, first_points = outlines.reshape(-1, 2), starts_from(lengths // 2)[:-1]
    lows[is_polygon] = np.minimum.reduceat(points_xy, first_points)
    highs[is_polygon] = np.maximum.reduceat(points_xy, first_points)
    could_be_pose[is_polygon] = _have_visibilities(outlines, lengths) | _are_boxes_around(points_xy, lengths // 2)

    count, dimensions = kpt_shape or (0, 3)
    keypoints = columns_from(BOX_COLUMNS, is_pose).reshape(-1, dimensions)
    if dimensions == 2:
        keypoints = np.column_stack([keypoints, 2.0 * ((keypoints >= 0).all(axis=1) & keypoints.any(axis=1))])
    columns = (
        lines,
        values[starts].astype(np.int64),
        pa.nulls(len(starts), pa.string()),
        *lows.T,
        *highs.T,
        lists_of(outlines.astype(np.float32), is_polygon * (counts - 1)),
        lists_of(keypoints.astype(np.float32).ravel(), is_pose * 3 * count),
        could_be_pose,
    )
    return pa.StructArray.from_arrays(columns, fields=list(OBJECT))


def _have_visibilities(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By row, without its class: whether it reads as a box, then threes that each end in 0, 1 or 2."""
    columns, starts = ranks_within(lengths), starts_from(lengths)[:-1]
    flags_fit = np.logical_and.reduceat((columns < 6) | (columns % 3 != 0) | np.isin(values, (0, 1, 2)), starts)
    return np.asarray(flags_fit & (lengths % 3 == 1) & (values[starts + 2] > 0) & (values[starts + 3] > 0))


def _are_boxes_around(points_xy: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By polygon: whether its first two points, as a centre and a size, are a box in the image that holds the rest."""
    starts = starts_from(lengths)[:-1]
    centres, sizes = points_xy[starts], points_xy[starts + 1]
    in_image = (sizes / 2 - 0.02 <= centres) & (centres <= 1.02 - sizes / 2)
    near = np.abs(points_xy - centres.repeat(lengths, axis=0)) <= 0.55 * sizes.repeat(lengths, axis=0)
    held = np.logical_and.reduceat(near | (points_xy <= 0) | (ranks_within(lengths) < 2)[:, None], starts)
    skew = centres + points_xy[starts + 2] - sizes - points_xy[starts + lengths - 1]
    is_oriented_box = (lengths == 4) & (np.abs(skew).sum(axis=1) < 0.01)
    return np.asarray((in_image & held).all(axis=1) & ~is_oriented_box)
