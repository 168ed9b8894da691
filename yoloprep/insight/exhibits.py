"""The findings that a report shows, with their pictures."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.reading import read_index_part
from yoloprep.cache.tables import PLACE
from yoloprep.findings import CAUSES, TWIN_CODES, Cause, Finding, describe
from yoloprep.insight.charts import thumbnail
from yoloprep.insight.reading import OpenCache, Row, polygon_parts_of

PICTURED = 8  # of each cause
LISTED = 40
SEVERITIES = ("error", "warning", "note")
FARTHEST_DRAWN = 3  # images from the corner
MOST_SHAPES = 100  # on one picture
MOST_POINTS = 200  # of one outline
SHAPE_COLUMNS = ["path", "polygons", "polygon_parts", "keypoints"]


class Picture(NamedTuple):
    url: str
    path: str
    height: int
    width: int
    outlines: list[str]  # as the paths of an SVG
    keypoints: list[list[float]]  # x and y in its pixels


class Exhibit(NamedTuple):
    finding: dict[str, Any]
    pictures: list[Picture]  # the image, and its twin if it has one
    before: list[float] | None  # left, top, width, height, normalised
    after: list[float] | None


class Section(NamedTuple):
    code: str
    cause: Cause
    total: int
    exhibits: list[Exhibit]
    lines: list[str]


def sections(opened: OpenCache, index: pa.Table) -> list[Section]:
    """The gravest cause first, and then the commonest."""
    totals = opened.manifest.findings
    findings = opened.findings()
    codes = sorted(totals, key=lambda code: (SEVERITIES.index(CAUSES[code].severity), -totals[code]))
    shown = {code: findings.filter(pc.equal(findings["code"], code))[: PICTURED + LISTED].to_pylist() for code in codes}
    pictured = {path for rows in shown.values() for row in rows[:PICTURED] for path in _paths(row)}
    # A finding is about a whole file, and a tile would show its box in the wrong place.
    places = {} if opened.manifest.settings.tile else _places(opened, index, pictured)
    return [_section(opened, code, rows, places) for code, rows in shown.items()]


def _section(opened: OpenCache, code: str, findings: list[dict[str, Any]], places: dict[str, Row]) -> Section:
    exhibits = []
    lines = []
    for at, finding in enumerate(findings):
        paths = _paths(finding)
        if at < PICTURED and paths and all(path in places for path in paths):
            pictures = [_picture(opened, places[path]) for path in paths]
            exhibits.append(Exhibit(finding, pictures, _box(finding, "before"), _box(finding, "after")))
        else:
            lines.append(describe(Finding.of(finding)))
    cause = CAUSES[code]._replace(remedy=opened.manifest.remedy(code))
    return Section(code, cause, opened.manifest.findings[code], exhibits, lines)


def _paths(finding: dict[str, Any]) -> list[str]:
    twin = finding["before"] if finding["code"] in TWIN_CODES else None
    return [path for path in (finding["image"], twin) if path]


def _places(opened: OpenCache, index: pa.Table, paths: set[str]) -> dict[str, Row]:
    stored = pa.concat_tables(table.select(["path", *PLACE]) for table in (index, opened.set_aside()))
    wanted = stored.filter(pc.is_in(stored["path"], pa.array(paths, pa.string())))
    places = {row["path"]: row for row in wanted.to_pylist()}
    for split, stated in opened.manifest.splits.items():
        for name in stated.index if opened.manifest.task != "detect" else []:
            part = read_index_part(opened.cache, opened.manifest, split, name, SHAPE_COLUMNS)
            for row in part.filter(pc.is_in(part["path"], pa.array(paths, pa.string()))).to_pylist():
                places[row["path"]] |= row
    return places


def _picture(opened: OpenCache, row: Row) -> Picture:
    height, width = opened.size_hw(row)
    size_wh = width, height
    objects = zip(row.get("polygons", []), row.get("polygon_parts", []), strict=True)
    parts = [part for polygon, spans in objects for part in polygon_parts_of(polygon, spans)][:MOST_SHAPES]
    thinned = (part[:: len(part) // MOST_POINTS + 1].clip(-FARTHEST_DRAWN, FARTHEST_DRAWN) * size_wh for part in parts)
    outlines = ["M" + " ".join(f"{value:.1f}" for value in part.ravel()) + "Z" for part in thinned]
    points = np.reshape([value for own in row.get("keypoints", [])[:MOST_SHAPES] for value in own], (-1, 3))
    keypoints = (points[points[:, 2] > 0, :2].clip(-FARTHEST_DRAWN, FARTHEST_DRAWN) * size_wh).round(1).tolist()
    return Picture(thumbnail(opened.pixels(row)), row["path"], height, width, outlines, keypoints)


def _box(finding: dict[str, Any], column: str) -> list[float] | None:
    if not finding["code"].startswith(("box-", "polygon-", "outline-", "keypoint-")) or not finding[column]:
        return None
    try:
        x, y, width, height = np.array(finding[column].split(), float).clip(-FARTHEST_DRAWN, FARTHEST_DRAWN).tolist()
    except ValueError:  # it names a class, not a box
        return None
    return [x - abs(width) / 2, y - abs(height) / 2, abs(width), abs(height)]
