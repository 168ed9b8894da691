"""Predictions and labels as COCO's tools take them: in the original images' pixels, with the source's ids."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from yoloprep.cache.reading import read_index
from yoloprep.cache.selection import class_numbers, joined_names
from yoloprep.errors import UsageError
from yoloprep.geometry.letterbox import MovedShapes, Shapes, TileShapes
from yoloprep.geometry.masks import Mask
from yoloprep.insight.coco_ids import category_ids, image_ids
from yoloprep.insight.output.coco import DECIMALS, annotations_of
from yoloprep.model.facts import SourceId
from yoloprep.support.keywords import public
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.loader import Loader

_FORMS = "a dict of boxes, scores and labels, or (N, 6) rows of x1, y1, x2, y2, score and class"


class SourceIds(NamedTuple):
    images: dict[str, SourceId]  # by path
    categories: list[SourceId]  # by the dataset's class
    are_stated: bool  # by the source, as a COCO file does


_KNOWN_IDS: WeakKeyDictionary[ShardDataset, SourceIds] = WeakKeyDictionary()


def source_ids(dataset: ShardDataset) -> SourceIds:
    if dataset not in _KNOWN_IDS:
        versions = dataset.versions
        columns = ["path", "image_id"]
        index = pa.concat_tables(read_index(each.cache, each.manifest, dataset.split, columns) for each in versions)
        by_path = dict(zip(index["path"].to_pylist(), index["image_id"].to_pylist(), strict=True))  # tiles share one
        images = dict(zip(by_path, image_ids(list(by_path), list(by_path.values())), strict=True))
        stated = {name: id for each in reversed(versions) for name, id in each.manifest.category_ids.items()}
        _KNOWN_IDS[dataset] = SourceIds(images, category_ids(dataset.names, stated), bool(stated))
    return _KNOWN_IDS[dataset]


@public()
def coco_results(
    loader: Loader | ShardDataset,
    batch: Any,
    predictions: Sequence[Any],
    *,
    names: Sequence[str] | Mapping[int, str] | None = None,
) -> list[dict[str, Any]]:
    """Take a batch's predictions back to the original images, as COCO results.

    Args:
        loader: The loader or the dataset that gave the batch. It must not augment.
        batch: As the loader gave it, with no `collate` or with that of `integrations.torchvision` or `.detr`.
        predictions: For each image, a dict of `boxes` (corners in the pixels of the batch's image), `scores` and
            `labels`, and perhaps `masks` at that image's size, or `keypoints`. Or (N, 6) rows of corners, score and
            class. For a DETR batch, what the processor's post-processing gives for `batch.target_sizes`.
        names: The model's classes by its labels, if they are not the dataset's. They are matched by name, and
            predictions of other classes are left out.

    Returns:
        Dicts of `image_id`, `category_id`, `bbox` and `score`, and perhaps `segmentation` or `keypoints`. The ids are
        those of the source, of `coco_labels`, and of `export(format="coco")`. A tile's results are in its whole
        image, and are for `merge_tiles`.

    Example:
        >>> loader = yoloprep.create_dataloader("cache", "val")
        >>> batch = next(iter(loader))
        >>> predictions = [torch.tensor([[10, 10, 40, 30, 0.9, 0]]) for image in batch.images]
        >>> results = yoloprep.coco_results(loader, batch, predictions)
    """
    dataset = _dataset_of(loader)
    ids = source_ids(dataset)
    if len(predictions) != len(batch.paths):
        raise UsageError(f"The batch has {len(batch.paths)} images, and there are predictions for {len(predictions)}.")
    categories = _categories_by_label(dataset.names, ids.categories, names, getattr(batch, "first_class", 0))
    results = []
    for path, shapes, prediction in zip(batch.paths, batch.shapes, predictions, strict=True):
        if shapes is None or isinstance(shapes, MovedShapes):
            raise UsageError("An augmented sample does not lead back to its image. Evaluate with augment=None.")
        if path not in ids.images:
            raise UsageError(f"{path} is not in this loader's split, {dataset.split}. Give the batch's own loader.")
        arrays = _arrays_of(prediction)
        for label, result in zip(arrays["labels"].astype(int).tolist(), _in_original(arrays, shapes), strict=True):
            if label not in categories:
                raise UsageError(
                    f"A prediction has the label {label}, and the classes run from {min(categories)} to "
                    f"{max(categories)}. If the model has classes of its own, pass them as names."
                )
            if categories[label] is not None:
                results.append({"image_id": ids.images[path], "category_id": categories[label]} | result)
    return results


@public()
def coco_labels(loader: Loader | ShardDataset) -> dict[str, Any]:
    """The labels of a loader's images, crowds included, as a COCO file holds them.

    Args:
        loader: Or its dataset.

    Returns:
        `images`, `annotations` and `categories`, to score `coco_results` against.

    Example:
        >>> labels = yoloprep.coco_labels(yoloprep.create_dataloader("cache", "val"))
    """
    dataset = _dataset_of(loader)
    if dataset.catalog.crops is not None:
        raise UsageError(
            "Tiles are scored against their whole images. Take the labels from a cache of the same source without "
            "--tile, at any --img-size."
        )
    ids = source_ids(dataset)
    names = joined_names(dataset.versions)
    wanted = range(len(names)) if dataset.classes is None else class_numbers(names, dataset.classes)
    by_name = {names[number]: ids.categories[0 if dataset.single_cls else number] for number in wanted}
    images: dict[SourceId, dict[str, Any]] = {}
    annotations: list[dict[str, Any]] = []
    for version in dataset.versions:
        manifest = version.manifest
        own_ids: list[Any] = [by_name.get(name) for name in manifest.names]
        keypoint_count = manifest.settings.kpt_shape[0] if manifest.settings.kpt_shape else 0
        index = read_index(version.cache, manifest, dataset.split)
        index = index.filter(pc.is_in(index["path"], pa.array(list(dataset.im_files), index["path"].type)))
        for row in (row for part in index.to_batches(1024) for row in part.to_pylist()):
            image_id = ids.images[row["path"]]
            height, width = row["original_height"], row["original_width"]
            images[image_id] = {"id": image_id, "file_name": row["path"], "height": height, "width": width}
            for each in annotations_of(row, own_ids, keypoint_count, (height, width)):
                if each["category_id"] is not None:
                    # From 1, since pycocotools takes the id 0 for no match.
                    annotations.append({"id": len(annotations) + 1, "image_id": image_id} | each)
    categories = [{"id": id, "name": name} for id, name in zip(ids.categories, dataset.names, strict=True)]
    return {"info": {}, "images": list(images.values()), "annotations": annotations, "categories": categories}


def _dataset_of(loader: Any) -> ShardDataset:
    dataset = getattr(loader, "dataset", loader)
    if not isinstance(dataset, ShardDataset):
        raise UsageError(f"Give the loader or its ShardDataset first, not a {type(loader).__name__}.")
    return dataset


def _categories_by_label(
    own_names: list[str], ids: list[SourceId], names: Sequence[str] | Mapping[int, str] | None, first_class: int
) -> dict[int, SourceId | None]:
    """None for a class that the dataset does not have."""
    if names is None:
        return dict(enumerate(ids, first_class))
    by_name = dict(zip(own_names, ids, strict=True))
    labelled = names.items() if isinstance(names, Mapping) else enumerate(names)
    categories = {int(label): by_name.get(name) for label, name in labelled}
    if all(id is None for id in categories.values()):
        raise UsageError(f"None of the model's names is among the dataset's, such as {own_names[0]!r}.")
    return categories


def _arrays_of(prediction: Any) -> dict[str, np.ndarray]:
    if isinstance(prediction, Mapping):
        if not {"boxes", "scores", "labels"} <= prediction.keys():
            raise UsageError(f"An image's prediction must be {_FORMS}. This one has {', '.join(prediction)}.")
        wanted = prediction.keys() & {"boxes", "scores", "labels", "masks", "keypoints"}
        return {name: _as_array(prediction[name]) for name in wanted}
    rows = _as_array(prediction)
    if rows.size and rows.shape[1:] != (6,):
        raise UsageError(f"An image's prediction must be {_FORMS}. This one has the shape {rows.shape}.")
    rows = rows.reshape(-1, 6)
    return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)


def _in_original(arrays: dict[str, np.ndarray], shapes: Shapes) -> list[dict[str, Any]]:
    left, top = _corner_of(shapes)
    boxes = shapes.local.to_original(arrays["boxes"]) + np.array([left, top, left, top])
    boxes[:, 2:] -= boxes[:, :2]
    columns: dict[str, list[Any]] = {"bbox": boxes.round(DECIMALS).tolist(), "score": arrays["scores"].tolist()}
    if isinstance(shapes, TileShapes):
        _, _, width, height = shapes.crop
        window = [left, top, left + shapes.local.original_hw[1], top + shapes.local.original_hw[0]]
        columns["tile"] = [{"window": window, "file": [width, height]}] * len(boxes)
    if "masks" in arrays:
        columns["segmentation"] = [_mask_in_original(mask, shapes) for mask in arrays["masks"]]
    if "keypoints" in arrays and len(boxes):
        (gain_y, gain_x), pads = shapes.ratio_pad
        points = np.ones((*arrays["keypoints"].shape[:2], 3))
        points[..., : arrays["keypoints"].shape[2]] = arrays["keypoints"]
        points = (points - (*pads, 0)) / (gain_x, gain_y, 1)
        columns["keypoints"] = points.round(DECIMALS).reshape(len(boxes), -1).tolist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _mask_in_original(mask: np.ndarray, shapes: Shapes) -> dict[str, Any]:
    """From (H, W) or (1, H, W) probabilities or booleans."""
    left, top, right, bottom = shapes.image_xyxy
    if mask.shape[-2] < bottom or mask.shape[-1] < right:
        raise UsageError(f"A predicted mask has the shape {mask.shape}. Enlarge it to the size of the batch's image.")
    content = mask.reshape(mask.shape[-2:])[top:bottom, left:right].astype(np.float32)
    patch = cv2.resize(content, shapes.local.original_hw[::-1]) > 0.5
    is_whole = patch.shape == shapes.original_hw
    return (Mask.of(patch) if is_whole else Mask.of_patch(patch, *_corner_of(shapes), *shapes.original_hw)).as_coco()


def _corner_of(shapes: Shapes) -> tuple[int, int]:
    """Of a tile, in its file."""
    return (shapes.crop[0], shapes.crop[1]) if isinstance(shapes, TileShapes) else (0, 0)
