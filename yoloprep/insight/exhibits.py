"""The findings that a report shows, with their pictures."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.memo import Previous
from yoloprep.building.parts import IMAGE
from yoloprep.cache.checks import PLACE, check_places
from yoloprep.cache.tables import checking, read_findings
from yoloprep.findings import CAUSES, TWIN_CODES, Cause, Finding, describe
from yoloprep.insight.charts import thumbnail
from yoloprep.insight.reading import OpenCache

PICTURED, LISTED = 8, 40  # of each cause
SEVERITIES = ("error", "warning", "note")


class Picture(NamedTuple):
    url: str
    path: str
    height: int
    width: int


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
    manifest = opened.manifest
    findings = read_findings(opened.cache, manifest)
    codes = sorted(
        manifest.findings, key=lambda code: (SEVERITIES.index(CAUSES[code].severity), -manifest.findings[code])
    )
    shown = {code: findings.filter(pc.equal(findings["code"], code))[: PICTURED + LISTED].to_pylist() for code in codes}
    wanted = {path for rows in shown.values() for row in rows[:PICTURED] for path in _paths(row)}
    places = _places(opened, index, wanted)
    result = []
    for code, rows in shown.items():
        exhibits, lines = [], []
        for at, row in enumerate(rows):
            if at < PICTURED and _paths(row) and all(path in places for path in _paths(row)):
                pictures = [
                    Picture(thumbnail(opened.pixels(places[p])), p, places[p]["height"], places[p]["width"])
                    for p in _paths(row)
                ]
                exhibits.append(Exhibit(row, pictures, _box(row, "before"), _box(row, "after")))
            else:
                lines.append(describe(Finding.of(row)))
        result.append(Section(code, CAUSES[code], manifest.findings[code], exhibits, lines))
    return result


def _paths(finding: dict[str, Any]) -> list[str]:
    return [path for path in (finding["image"], finding["code"] in TWIN_CODES and finding["before"]) if path]


def _places(opened: OpenCache, index: pa.Table, paths: set[str]) -> dict[str, dict[str, Any]]:
    """Images that were rejected for their labels are not in the index, but the memo knows where their pixels are."""
    rows = index.select(["path", *PLACE]).filter(pc.is_in(index["path"], pa.array(paths, pa.string())))
    places = {row["path"]: row for row in rows.to_pylist()}
    if missing := {path.encode() for path in paths - places.keys()}:
        previous = Previous(opened.cache)
        for entry in previous.entries:
            if any(entry["first"] <= path.hex() <= entry["last"] for path in missing):
                table = previous.part(entry, ["path", "image"])
                rows = [] if table is None else table.filter(pc.is_in(table["path"], pa.array(missing))).to_pylist()
                stored = {row["path"].decode(): row["image"] for row in rows if row["image"] and row["image"]["shard"]}
                with checking(opened.cache, entry["file"]):
                    check_places(pa.Table.from_pylist(list(stored.values()), pa.schema(IMAGE)), opened.manifest)
                places |= stored
    return places


def _box(finding: dict[str, Any], column: str) -> list[float] | None:
    if finding["code"].startswith("box-") and finding[column]:
        with contextlib.suppress(ValueError):
            x, y, width, height = np.clip(np.array(finding[column].split(), float), -3, 3).tolist()
            return [x - abs(width) / 2, y - abs(height) / 2, abs(width), abs(height)]
    return None
