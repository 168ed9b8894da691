"""The findings that a report shows, with their pictures."""

from typing import Any, NamedTuple, get_args

import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.findings import CAUSES, TWIN_CODES, Cause, Finding, Severity, describe
from yoloprep.insight.pages.pictures import Mark, Picture, picture_of
from yoloprep.insight.reading import OpenCache, Row

PICTURED = 8  # of each cause
LISTED = 40
SEVERITIES = get_args(Severity)  # the gravest first
PICTURE_PX = 320


class Exhibit(NamedTuple):
    finding: dict[str, Any]
    pictures: list[Picture]  # the image, and its twin if it has one
    marks: list[str]  # their styles: "before", and "after" if it was repaired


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
            marks = [Mark(column, box) for column in ("after", "before") if (box := _box(finding, column))]
            pictures = [picture_of(opened, places[path], PICTURE_PX, marks) for path in paths]
            exhibits.append(Exhibit(finding, pictures, [mark.style for mark in marks]))
        else:
            lines.append(describe(Finding.of(finding)))
    cause = CAUSES[code]._replace(remedy=opened.manifest.remedy(code))
    return Section(code, cause, opened.manifest.findings[code], exhibits, lines)


def _paths(finding: dict[str, Any]) -> list[str]:
    twin = finding["before"] if finding["code"] in TWIN_CODES else None
    return [path for path in (finding["image"], twin) if path]


def _places(opened: OpenCache, index: pa.Table, paths: set[str]) -> dict[str, Row]:
    wanted = pa.array(paths, pa.string())
    tables = (table.filter(pc.is_in(table["path"], wanted)) for table in (opened.set_aside(), index))
    return {row["path"]: row for table in tables for row in table.to_pylist()}


def _box(finding: dict[str, Any], column: str) -> list[float] | None:
    if not finding["code"].startswith(("box-", "polygon-", "outline-", "keypoint-")) or not finding[column]:
        return None
    try:
        x, y, width, height = map(float, finding[column].split())
    except ValueError:  # it names a class, not a box
        return None
    return [x - abs(width) / 2, y - abs(height) / 2, x + abs(width) / 2, y + abs(height) / 2]
