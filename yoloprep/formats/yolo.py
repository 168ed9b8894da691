"""YOLO text: a row for each box, polygon, oriented box or pose. Many files are parsed at once, as arrays."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.formats.interface import Format, ParseOptions
from yoloprep.formats.number_rows import NumberRows, is_class_number
from yoloprep.geometry.boxes import are_parallelograms
from yoloprep.model.instances import INSTANCE, instances_from_columns
from yoloprep.model.labels import LABELS, Labels, labels_array
from yoloprep.settings import KptShape
from yoloprep.storage.encoding import decode_text
from yoloprep.support.ragged import first_of_each, lists_of, ranks_within, starts_from
from yoloprep.support.text import excerpt

BOX_COLUMNS = 5
MIN_POLYGON_COLUMNS = 7
BLOCK_CHARACTERS = 2**21  # a larger file is parsed in blocks: as arrays, text takes up to 80 times its size
_LINE_END = re.compile(r"\r\n|\r|\n")


class _Parsed(NamedTuple):
    """By file."""

    instances: pa.ListArray
    findings: list[list[Finding]]


def recognises(text: str) -> bool:
    return bool(re.match(r"\W*\d[\d.]*([^\w\n]+[-+.\d][-+.\deE]*){4}", text))


def parse_yolo(files: Sequence[bytes], options: ParseOptions) -> pa.StructArray:
    """One bad row refuses its whole file: without that row, an object would be taught as background."""
    texts = [decode_text(data) for data in files]
    if max(map(len, texts), default=0) <= BLOCK_CHARACTERS:
        return _as_labels(_parse(texts, options.kpt_shape))
    return pa.concat_arrays([_as_labels(_parse_in_blocks(text, options.kpt_shape)) for text in texts])


def label_text(classes: Sequence[int], coordinates: Sequence[Sequence[float]]) -> str:
    """The file for one image. `coordinates` are each object's numbers after its class."""
    rows = zip(classes, coordinates, strict=True)
    return "".join(("%d" + " %.8g" * len(values) + "\n") % (number, *values) for number, values in rows)


def _as_labels(parsed: _Parsed) -> pa.StructArray:
    _, *other_fields = labels_array(Labels(findings=each) for each in parsed.findings).flatten()
    return pa.StructArray.from_arrays([parsed.instances, *other_fields], fields=list(LABELS))


def _parse_in_blocks(text: str, kpt_shape: KptShape | None) -> _Parsed:
    instances = [pa.array([], INSTANCE)]
    for first_line, block in _blocks(text):
        parsed = _parse([block], kpt_shape, first_line)
        if parsed.findings[0]:
            return parsed
        instances.append(parsed.instances.flatten())
    joined = pa.concat_arrays(instances)
    return _Parsed(lists_of(joined, np.array([len(joined)])), [[]])


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first."""
    start = 0
    line = 1
    while start < len(text):
        line_end = _LINE_END.search(text, start + BLOCK_CHARACTERS)
        block = text[start : line_end.end() if line_end else len(text)]
        yield line, block
        start += len(block)
        line += block.count("\n") + block.count("\r") - block.count("\r\n")


@np.errstate(over="ignore", invalid="ignore")
def _parse(texts: Sequence[str], kpt_shape: KptShape | None, first_line: int = 1) -> _Parsed:
    rows = NumberRows(texts, first_line)
    pose_columns = BOX_COLUMNS + (kpt_shape[0] * kpt_shape[1] if kpt_shape else 0)
    last_values = rows.values[rows.starts + rows.counts - 1]
    has_extra_column = np.isin(rows.counts, (BOX_COLUMNS + 1, pose_columns + 1))
    has_extra_column &= (last_values >= 0) & ((last_values <= 1) | is_class_number(last_values))
    counts = rows.counts - has_extra_column
    is_box = np.isin(counts, (BOX_COLUMNS, pose_columns))
    is_polygon = (counts >= MIN_POLYGON_COLUMNS) & (counts % 2 == 1) & (not kpt_shape)
    is_bad = ~is_class_number(rows.values[rows.starts]) | ~(is_box | is_polygon)

    findings: list[list[Finding]] = [[] for _ in texts]
    for row in first_of_each(rows.files, is_bad):
        values = rows.values[rows.starts[row] :][: counts[row]]
        refusal = _refusal(values, rows.text(row), kpt_shape)
        findings[rows.files[row]] = [refusal._replace(line=int(rows.lines[row]))]
    kept = ~np.isin(rows.files, rows.files[is_bad])
    extras = pa.array(last_values[kept], mask=~has_extra_column[kept])
    instances = _instances(rows.values, rows.starts[kept], counts[kept], rows.lines[kept], extras, kpt_shape)
    return _Parsed(lists_of(instances, np.bincount(rows.files[kept], minlength=len(texts))), findings)


def _refusal(values: np.ndarray, text: str, kpt_shape: KptShape | None) -> Finding:
    count = len(values)
    if np.isnan(values[0]):
        return Finding("label-malformed", excerpt(text))
    if not is_class_number(values[0]):
        return Finding("class-invalid", excerpt(text))
    lengths = np.array([count - 1])
    if count > BOX_COLUMNS and are_corners_with_keypoints(values[1:], lengths)[0]:
        return Finding("label-malformed", f"{count} columns: four corners with keypoints, which YOLO has no row for")
    has_visibilities = count > BOX_COLUMNS and _have_visibilities(values[1:], lengths, BOX_COLUMNS - 1)[0]
    keypoint_values = count - BOX_COLUMNS
    dimensions = 3 if has_visibilities else 2
    if keypoint_values > 0 and keypoint_values % dimensions == 0 and (kpt_shape or has_visibilities):
        stated = ", and kpt_shape is {},{}".format(*kpt_shape) if kpt_shape else ""
        fitting = f"{keypoint_values // dimensions},{dimensions}"
        return Finding("label-needs-kpt-shape", f"{count} columns{stated}", fitting)
    if kpt_shape:
        needed = BOX_COLUMNS + kpt_shape[0] * kpt_shape[1]
        return Finding("label-malformed", f"{count} columns, where kpt_shape needs {needed}")
    return Finding("label-malformed", f"{count} columns: {excerpt(text)}")


def _instances(
    values: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    lines: np.ndarray,
    extras: pa.Array,
    kpt_shape: KptShape | None,
) -> pa.StructArray:
    """Of good rows. Those longer than a box are poses if there is a `kpt_shape`, and else polygons."""

    def columns_from(first: int, chosen: np.ndarray) -> np.ndarray:
        lengths = counts[chosen] - first
        return np.asarray(values[np.repeat(starts[chosen] + first, lengths) + ranks_within(lengths)])

    is_polygon = (counts > BOX_COLUMNS) & (not kpt_shape)
    is_pose = (counts > BOX_COLUMNS) & bool(kpt_shape)
    centres = values[starts[:, None] + [1, 2]]
    sizes = values[starts[:, None] + [3, 4]]
    lows = centres - sizes / 2
    highs = centres + sizes / 2

    outlines = columns_from(1, is_polygon)
    lengths = counts[is_polygon] - 1
    points_xy = outlines.reshape(-1, 2)
    first_points = starts_from(lengths // 2)[:-1]
    lows[is_polygon] = np.minimum.reduceat(points_xy, first_points)
    highs[is_polygon] = np.maximum.reduceat(points_xy, first_points)
    could_be_pose = np.zeros(len(starts), bool)
    could_be_pose[is_polygon] = _have_visibilities(outlines, lengths, BOX_COLUMNS - 1) & _have_sizes(outlines, lengths)
    could_be_pose[is_polygon] |= _are_boxes_around(points_xy, lengths // 2)

    keypoint_count, dimensions = kpt_shape or (0, 3)
    keypoints = columns_from(BOX_COLUMNS, is_pose).reshape(-1, dimensions)
    if dimensions == 2:
        is_labelled = (keypoints >= 0).all(axis=1) & keypoints.any(axis=1)
        keypoints = np.column_stack([keypoints, 2.0 * is_labelled])
    return instances_from_columns(
        len(starts),
        x1=lows[:, 0],
        y1=lows[:, 1],
        x2=highs[:, 0],
        y2=highs[:, 1],
        class_id=values[starts].astype(np.int64),
        line=lines,
        parts=lists_of(lists_of(outlines.astype(np.float32), lengths), is_polygon),
        keypoints=lists_of(keypoints.astype(np.float32).ravel(), is_pose * 3 * keypoint_count),
        could_be_pose=could_be_pose,
        extra_column=extras,
    )


def are_corners_with_keypoints(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By row, without its class. No coordinate is 2, so one visible point tells it from a polygon."""
    has_a_two = np.logical_or.reduceat(values == 2, starts_from(lengths)[:-1])
    return np.asarray(_have_visibilities(values, lengths, 8) & has_a_two & (lengths > 8))


def _have_visibilities(values: np.ndarray, lengths: np.ndarray, first: int) -> np.ndarray:
    """By row, without its class: whether from the column `first` on it holds threes that each end in 0, 1 or 2."""
    columns = ranks_within(lengths) - first
    is_flag_column = (columns >= 0) & (columns % 3 == 2)
    flags_fit = np.logical_and.reduceat(~is_flag_column | np.isin(values, (0, 1, 2)), starts_from(lengths)[:-1])
    return np.asarray(flags_fit & ((lengths - first) % 3 == 0))


def _have_sizes(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    starts = starts_from(lengths)[:-1]
    return np.asarray((values[starts + 2] > 0) & (values[starts + 3] > 0))


def _are_boxes_around(points_xy: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """By polygon: whether its first two points, as a centre and a size, are a box in the image that holds the rest."""
    starts = starts_from(lengths)[:-1]
    centres = points_xy[starts]
    sizes = points_xy[starts + 1]
    in_image = (sizes / 2 - 0.02 <= centres) & (centres <= 1.02 - sizes / 2)
    is_near = np.abs(points_xy - centres.repeat(lengths, axis=0)) <= 0.55 * sizes.repeat(lengths, axis=0)
    is_the_box_itself = (ranks_within(lengths) < 2)[:, None]
    all_held = np.logical_and.reduceat(is_near | (points_xy <= 0) | is_the_box_itself, starts)
    return np.asarray((in_image & all_held).all(axis=1) & ~are_parallelograms(points_xy, lengths))


FORMAT = Format(
    "yolo",
    "YOLO",
    (".txt",),
    recognises,
    parse_yolo,
    expects="A YOLO row is a class number, then x_centre y_centre width height and any keypoints, or a polygon.",
    by_number=True,
    folders=("labels",),
)
