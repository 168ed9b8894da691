"""One self-contained HTML page about a cache."""

import os
from typing import Any, NamedTuple

import jinja2
import numpy as np

from yoloprep.cache.catalog import COLUMNS, Catalog
from yoloprep.errors import UsageError, explained
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.sizes import TINY_BOX_PX, aspect_ratios, rect_shapes
from yoloprep.insight import charts
from yoloprep.insight.exhibits import Section, sections
from yoloprep.insight.outputs import MAKER, require_outside_source, require_own_file
from yoloprep.insight.reading import OpenCache
from yoloprep.storage import files
from yoloprep.text import byte_size, counted, excerpt, printable

FEW_BOXES = 10
SIZE_EDGES = (3, 8, 16, 32, 64, 128, 256, 512)
ASPECT_EDGES = (0.6, 0.7, 0.9, 1.1, 1.4, 1.65, 2)
ASPECT_LABELS = ("9:16", "2:3", "3:4", "1:1", "4:3", "3:2", "16:9", "wider")


class Concern(NamedTuple):
    severity: str
    anchor: str
    text: str
    remedy: str


def report(cache: str | os.PathLike[str], output: str | os.PathLike[str] = "report.html") -> str:
    """Writes the page, and returns its path."""
    if not os.fspath(output).lower().endswith((".html", ".htm")):
        raise UsageError(f"A report is a web page, so its name must end in .html, unlike {output}.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("yoloprep", "insight"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "n": "{:,}".format,
        "percent": "{:.0%}".format,
        "base": os.path.basename,
        "excerpt": excerpt,
        "sentence": _sentence,
    }
    with explained():
        opened, path = OpenCache(cache), require_own_file(output)
        require_outside_source(path, opened)
        files.put(path, environment.get_template("report.html").render(_facts(opened), maker=MAKER).encode())
    return path


def _facts(opened: OpenCache) -> dict[str, Any]:
    manifest, settings = opened.manifest, opened.manifest.settings
    index = opened.index(columns=COLUMNS)
    catalog, size = Catalog(index), settings["img_size"]
    boxes, sizes_wh, splits = catalog.boxes, catalog.box_sizes_wh(size), manifest.splits
    sides = np.repeat(np.arange(len(splits)), [split.boxes for split in splits.values()])
    counts = {
        name: np.bincount(boxes.classes[sides == at], minlength=len(manifest.names)) for at, name in enumerate(splits)
    }
    tiny = np.bincount(boxes.classes[sizes_wh.min(axis=1) < TINY_BOX_PX], minlength=len(manifest.names))
    totals, found = sum(counts.values(), np.zeros_like(tiny)), sections(opened, index)
    classes = [
        {
            "number": at,
            "name": manifest.names[at],
            "counts": [int(each[at]) for each in counts.values()],
            "tiny": int(tiny[at]),
        }
        | {"share": totals[at] / max(totals.max(), 1)}
        for at in np.argsort(-totals, kind="stable").tolist()
    ]
    x, y, width, height = centres_of(boxes.xyxy).T
    size_labels = [f"<{SIZE_EDGES[0]}", *(str(edge) for edge in SIZE_EDGES)]
    return {
        "title": os.path.basename(opened.cache),
        "settings": settings,
        "size": byte_size(manifest.info()["bytes"]),
        "splits": splits,
        "concerns": _concerns(found, manifest.names, counts, int(tiny.sum()), size),
        "classes": classes,
        "sections": found,
        "tiny": int(tiny.sum()),
        "tiny_px": TINY_BOX_PX,
        "centres": charts.heat_map(x, y),
        "extents": charts.heat_map(width, 1 - height),
        "short_sides": charts.histogram(sizes_wh.min(axis=1), SIZE_EDGES, size_labels),
        "aspects": charts.histogram(1 / aspect_ratios(catalog.original_hw), ASPECT_EDGES, ASPECT_LABELS),
        "padding": _padding(catalog, next(iter(splits.values())).images, settings),
    }


def _padding(catalog: Catalog, count: int, settings: dict[str, Any]) -> dict[str, float]:
    """Of the first split."""
    size, batch_size = settings["img_size"], settings["batch_size"]
    shapes = rect_shapes(np.sort(aspect_ratios(catalog.original_hw[:count])), batch_size, size, settings["stride"], 0)
    shown, square = catalog.stored_hw[:count].prod(axis=1).sum(), max(count, 1) * size**2
    rect = max(shapes.prod(axis=1)[np.arange(count) // batch_size].sum(), 1)
    return {"square": 1 - shown / square, "rect": max(1 - shown / rect, 0), "saved": max(1 - rect / square, 0)}


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _concerns(
    found: list[Section], names: list[str], counts: dict[str, np.ndarray], tiny: int, size: int
) -> list[Concern]:
    concerns = [
        Concern(each.cause.severity, each.code, f"{_sentence(each.cause.meaning)} ({each.total:,})", each.cause.remedy)
        for each in found
        if each.cause.severity != "note"
    ]
    train, val = (counts.get(split, np.zeros(len(names), int)) for split in ("train", "val"))
    checks = [
        ((train == 0) & ("train" in counts), "with no box in train", "The model cannot learn them."),
        ((train > 0) & (val == 0) & ("val" in counts), "missing from val", "Their accuracy is not measured."),
        (
            (train > 0) & (train < FEW_BOXES),
            f"with under {FEW_BOXES} boxes in train",
            "Add examples, or use repeat_threshold.",
        ),
    ]
    for mask, fault, remedy in checks:
        if mask.any():
            which = excerpt(", ".join(names[at] for at in np.flatnonzero(mask)[:40]), 140)
            concerns.append(
                Concern(
                    "warning", "classes", f"{counted(int(mask.sum()), 'class', 'classes')} {fault}: {which}", remedy
                )
            )
    if "val" not in counts:
        concerns.append(Concern("warning", "splits", "There is no val split.", "yoloprep split makes one."))
    if tiny:
        text = f"{counted(tiny, 'box', 'boxes')} with a side under {TINY_BOX_PX} px at {size} px."
        concerns.append(Concern("warning", "boxes", text, "Train at a larger size, or tile the images."))
    return concerns
