"""One self-contained HTML page about a cache."""

import os
from typing import Any, NamedTuple

import numpy as np

from yoloprep.cache.manifest import Manifest, StoredSettings
from yoloprep.errors import explained
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.sizes import TINY_BOX_PX, aspect_ratios, padding_of, rect_shapes, resized_hw
from yoloprep.insight.objects import Objects
from yoloprep.insight.pages import charts, gallery, pictures, sizes
from yoloprep.insight.pages.concerns import concerns
from yoloprep.insight.pages.exhibits import sections
from yoloprep.insight.pages.writing import page_path, write_page
from yoloprep.insight.reading import OpenCache
from yoloprep.storage import pathnames
from yoloprep.support.keywords import public
from yoloprep.support.ragged import owners_from
from yoloprep.support.text import byte_size

SIZE_EDGES = (3, 8, 16, 32, 64, 128, 256, 512)
SIZE_LABELS = (f"<{SIZE_EDGES[0]}", *map(str, SIZE_EDGES))
ASPECT_EDGES = (0.6, 0.7, 0.9, 1.1, 1.4, 1.65, 2)
ASPECT_LABELS = ("9:16", "2:3", "3:4", "1:1", "4:3", "3:2", "16:9", "wider")
SHAPES = {"segment": "with outlines, ", "pose": "with keypoints, ", "obb": "with oriented boxes, "}


class ClassRow(NamedTuple):
    number: int
    name: str
    counts: list[int]  # by split
    share: float  # of the commonest class's boxes


@public()
def report(cache: str | os.PathLike[str], output: str | os.PathLike[str] = "report.html") -> str:
    """Write a page about a cache's data and findings. It is one file, with no script, and works offline.

    Args:
        cache: A folder, or a gs:// or s3:// URL.
        output: A name that ends in .html. Only an earlier report is replaced.

    Returns:
        The page's absolute path.

    Example:
        >>> yoloprep.report("cache", "report.html")
    """
    with explained():
        opened = OpenCache(cache)
        path = page_path(output, opened)
        write_page(path, "report.html", _contents(opened))
    return path


def _contents(opened: OpenCache) -> dict[str, Any]:
    manifest = opened.manifest
    img_size = manifest.settings.img_size
    index = opened.index(columns=pictures.COLUMNS)
    objects = Objects(index)
    original_hw = objects.images_wh[:, ::-1]
    sizes_wh = objects.sizes_wh(img_size, opened.is_stretched)
    short_sides = np.minimum(*sizes_wh.T)
    counts = _counts_by_split(manifest, objects.classes)
    tiny = int(np.count_nonzero(short_sides < TINY_BOX_PX))
    found = sections(opened, index)
    x, y, width, height = centres_of(objects.boxes_xyxy).T
    first_split = next(iter(manifest.splits.values()))
    return {
        "title": pathnames.basename(opened.cache),
        "settings": manifest.settings,
        "shapes": SHAPES.get(manifest.task or "", ""),
        "size": byte_size(manifest.total_bytes),
        "splits": manifest.splits,
        "concerns": concerns(found, manifest.names, counts, tiny, img_size),
        "classes": _class_rows(manifest.names, counts),
        "names": manifest.names,
        "sections": found,
        "gallery": gallery.gallery(opened, objects),
        "leading_classes": gallery.LEADING_CLASSES,
        "sizes": sizes.sizes_of(objects.classes, sizes_wh, img_size),
        "img_sizes": sizes.IMG_SIZES,
        "cell_px": sizes.GRID_CELL_PX,
        "tiny": tiny,
        "tiny_px": TINY_BOX_PX,
        "centres": charts.heat_map(x, y),
        "extents": charts.heat_map(width, 1 - height),
        "short_sides": charts.histogram(short_sides, SIZE_EDGES, SIZE_LABELS),
        "aspects": charts.histogram(1 / aspect_ratios(original_hw), ASPECT_EDGES, ASPECT_LABELS),
        "padding": _padding(original_hw[: first_split.images], manifest.settings),
    }


def _counts_by_split(manifest: Manifest, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Each split's boxes by class. `classes` are those of all splits, in order."""
    box_splits = owners_from(np.array([split.boxes for split in manifest.splits.values()]))
    return {
        name: np.bincount(classes[box_splits == number], minlength=len(manifest.names))
        for number, name in enumerate(manifest.splits)
    }


def _class_rows(names: list[str], counts: dict[str, np.ndarray]) -> list[ClassRow]:
    """The commonest first."""
    by_class = np.column_stack(list(counts.values()))
    totals = by_class.sum(axis=1)
    shares = totals / totals.max(initial=1)
    order = np.argsort(-totals, kind="stable").tolist()
    return [ClassRow(at, names[at], by_class[at].tolist(), shares[at]) for at in order]


def _padding(original_hw: np.ndarray, settings: StoredSettings) -> dict[str, float]:
    """Of these images, in square batches and in rect ones."""
    size = settings.img_size
    images_hw = resized_hw(original_hw, size)
    aspects = np.sort(aspect_ratios(original_hw))
    batches_hw = rect_shapes(aspects, settings.batch_size, size, settings.stride, pad=0)
    square = padding_of(images_hw, np.full_like(images_hw, size), size)
    rect = padding_of(images_hw, batches_hw[np.arange(len(aspects)) // settings.batch_size], size)
    return {"square": square.padding, "rect": max(rect.padding, 0), "saved": max(rect.saved, 0)}
