"""Ranking a cache's labels by how likely they are to be wrong."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.reading import require_split
from yoloprep.errors import UsageError, explained, require_whole
from yoloprep.insight.objects import Boxes, Objects
from yoloprep.insight.pages import pictures
from yoloprep.insight.pages.cards import pictures_of
from yoloprep.insight.pages.writing import page_path, write_page
from yoloprep.insight.reading import OpenCache
from yoloprep.insight.suspects.from_labels import label_suspects
from yoloprep.insight.suspects.from_predictions import Comparison
from yoloprep.insight.suspects.from_twins import with_twins_settled
from yoloprep.insight.suspects.kinds import KINDS, Suspects
from yoloprep.insight.suspects.placing import Predictions, placed
from yoloprep.insight.suspects.prediction_files import read_predictions
from yoloprep.insight.suspects.records import places_of, records_of
from yoloprep.settings import Names, Settings
from yoloprep.sources.opening import given_names
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.storage.tree import FileTree
from yoloprep.support.keywords import public
from yoloprep.support.ragged import lengths_of, owners_from
from yoloprep.support.text import counted

COLUMNS = [*pictures.COLUMNS, "split", "crop", "group", "image_id", "fingerprint", "object_ids", "crowds"]
LEAST_SCORE = 0.02
LIKELY_SCORE = 0.5
PICTURED = 100
MOST_PICTURED = 2000
LEFT_OUT_ON_PURPOSE = ["box-difficult", "box-ignored"]


@public()
def audit(
    cache: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    predictions: str | os.PathLike[str] | None = None,
    names: Names = None,
    count: int | None = None,
) -> dict[str, Any]:
    """Rank the labels that are likeliest to be wrong. Nothing is changed, and no model is run.

    Args:
        cache: A folder, or a gs:// or s3:// URL.
        output: A page to draw the suspects on, whose name ends in .html.
        split: Only this one. By default, all.
        predictions: A COCO results file, or a folder of YOLO text with confidences. They are best from a model that
            was not trained on these images.
        names: The model's class names, if they are not the cache's: a list, "cat,dog", or a file.
        count: At most this many suspects. By default all are returned, and the page has the first 100.

    Returns:
        `suspects`, the likeliest fault first, each with its `path`, `kind`, `score` and `reason`. Also their `total`,
        their counts by `kinds`, and what was read: `splits`, `images`, `boxes` and `predictions`.

    Example:
        >>> for suspect in yoloprep.audit("cache", count=5)["suspects"]:
        ...     print(suspect["path"], suspect["reason"])
    """
    if count is not None:
        require_whole("count", count, 1)
    if names and not predictions:
        raise UsageError("names are those of the model that made the predictions. Give its predictions too.")
    with explained():
        opened = OpenCache(cache)
        manifest = opened.manifest
        splits = [require_split(opened.cache, manifest, split)] if split else list(manifest.splits)
        page = page_path(output, opened) if output else None
        objects = Objects(opened.index(columns=COLUMNS))  # of all splits, since twins and a class's habits span them
        is_wanted = np.asarray(pc.is_in(objects.index["split"], pa.array(splits)))
        found = _predictions(opened, objects, predictions, names, is_wanted) if predictions else None

        suspects = _suspects(opened, objects, found)
        is_shown = is_wanted[suspects.images] | ((suspects.twins >= 0) & is_wanted[suspects.twins])
        suspects = suspects.where(is_shown & (suspects.scores >= LEAST_SCORE)).ranked()
        result = {
            "splits": splits,
            "images": int(is_wanted.sum()),
            "boxes": int(objects.counts[is_wanted].sum()),
            "predictions": found and found.summary,
            "total": len(suspects.kinds),
            "kinds": _counts_by_kind(suspects),
            "suspects": records_of(suspects.where(slice(count)), objects, found, manifest.names),
        }
        if page:
            _write(page, opened, objects, suspects, result, min(count or PICTURED, MOST_PICTURED))
    return result


def notes_on(result: dict[str, Any]) -> list[str]:
    """What was made of the predictions, in sentences."""
    read = result["predictions"]
    if not read:
        return ["With a model's predictions, it also finds missing labels, wrong classes and loose boxes."]
    notes = [
        f"{counted(read['count'], 'prediction')} in {counted(read['images'], 'image')}, from {read['path']}. "
        f"Their classes are numbered {read['classes_numbered']}."
    ]
    if read["images_not_compared"]:
        notes.append(
            f"{counted(read['images_not_compared'], 'image')} had none, and only the labels were checked there."
        )
    return notes + [f"Left out: {counted(count, 'prediction')} {reason}." for reason, count in read["left_out"].items()]


def _predictions(
    opened: OpenCache, objects: Objects, path: str | os.PathLike[str], names: Names, is_wanted: np.ndarray
) -> Predictions:
    model_names = given_names(Search(FileTree(), "/", Settings(names=names).normalised())) if names else None
    stated = read_predictions(pathnames.absolute(path), opened.manifest.settings.kpt_shape)
    return placed(stated, objects, opened.manifest, model_names, is_wanted)


def _suspects(opened: OpenCache, objects: Objects, predictions: Predictions | None) -> Suspects:
    findings = opened.findings()
    if not predictions:
        return label_suspects(objects, findings, are_confirmed=np.zeros(len(objects), bool))
    comparison = Comparison(objects, predictions)
    with_unmarked = findings.filter(pc.is_in(findings["code"], pa.array(LEFT_OUT_ON_PURPOSE)))["image"].combine_chunks()
    of_the_model = comparison.suspects(_crowds(objects), np.asarray(pc.is_in(objects.index["path"], with_unmarked)))
    of_labels = label_suspects(objects, findings, comparison.confirmed_labels())
    return with_twins_settled(of_labels, of_the_model, objects, predictions.boxes)


def _crowds(objects: Objects) -> Boxes:
    by_image = objects.index["crowds"].combine_chunks()
    crowds = by_image.flatten()
    boxes_xyxy = np.asarray(crowds.field("box_xyxy").flatten()).reshape(-1, 4)
    return Boxes(owners_from(lengths_of(by_image)), np.asarray(crowds.field("class")), boxes_xyxy)


def _counts_by_kind(suspects: Suspects) -> dict[str, dict[str, int]]:
    counts = np.bincount(suspects.kinds, minlength=len(KINDS)).tolist()
    likely = np.bincount(suspects.kinds[suspects.scores >= LIKELY_SCORE], minlength=len(KINDS)).tolist()
    return {kind: {"suspects": counts[at], "likely": likely[at]} for at, kind in enumerate(KINDS) if counts[at]}


def _write(
    page: str, opened: OpenCache, objects: Objects, suspects: Suspects, result: dict[str, Any], count: int
) -> None:
    records = result["suspects"][:count]
    contents = {
        "title": pathnames.basename(opened.cache),
        "result": result,
        "notes": notes_on(result),
        "kinds": KINDS,
        "places": places_of,
        "cards": list(zip(records, pictures_of(opened, objects, suspects, records), strict=True)),
    }
    write_page(page, "audit.html", contents)
