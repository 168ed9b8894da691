"""YOLOv5's `create_dataloader`, for its train.py, val.py, segment/train.py and segment/val.py.

from yoloprep.integrations.yolov5 import create_dataloader
"""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from yoloprep.augment.settings import Augment
from yoloprep.building.upkeep import home
from yoloprep.cache.manifest import is_cache
from yoloprep.cache.summary import info
from yoloprep.errors import UsageError
from yoloprep.integrations import caching
from yoloprep.settings import SPLITS
from yoloprep.storage import pathnames
from yoloprep.training import creating
from yoloprep.training.batches import TaskBatch
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.loader import Loader

__all__ = ["create_dataloader"]

NO_RANK = -1  # their word for a loader that is not shared among ranks


def create_dataloader(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    imgsz: int,
    batch_size: int,
    stride: int,
    single_cls: bool = False,
    hyp: Mapping[str, Any] | None = None,
    augment: bool = False,
    cache: Any = False,
    pad: float = 0.0,
    rect: bool = False,
    rank: int = NO_RANK,
    workers: int = 8,
    image_weights: bool = False,
    quad: bool = False,
    prefix: str = "",
    shuffle: bool = False,
    seed: int = 0,
    *,
    mask_downsample_ratio: int | None = None,
    overlap_mask: bool = False,
) -> tuple[Loader, ShardDataset]:
    """Takes YOLOv5's arguments, builds or refreshes a cache of `path`, and returns the loader and its dataset.

    Args:
        path: Folders or lists of images, with YOLO labels. Or a built cache: then `prefix` names the split.
        imgsz, batch_size, stride, single_cls, hyp, augment, pad, rect, rank, prefix, shuffle, seed: As YOLOv5's.
        cache, image_weights: They change nothing here. The trainer assigns its weighted draw to the dataset.
        workers: The most threads.
        quad: It is refused.
        mask_downsample_ratio, overlap_mask: With a ratio, as the segment scripts pass, a batch has its masks fifth.
    """
    if quad:
        raise UsageError("yoloprep does not make --quad batches. Leave out --quad, or use YOLOv5's own loader.")
    options: dict[str, Any] = {}
    if mask_downsample_ratio is not None:
        options = {"task": "segment", "mask_ratio": mask_downsample_ratio, "overlap_mask": overlap_mask}
        options |= {"mask_rule": "ultralytics", "collate": _with_masks_fifth}
    split = next((name for name in SPLITS if f"{name}: " in prefix), "train" if augment else "val")
    loader = creating.create_dataloader(
        _current_cache(path, split, int(imgsz), augment, options.get("task")),
        split,
        batch_size,
        augment=_augment_of(hyp or {}) if augment else None,
        img_size=int(imgsz),
        stride=int(stride),
        rect=rect,
        pad=pad,
        single_cls=single_cls,
        seed=seed,
        shuffle=shuffle,
        world_size=1 if rank == NO_RANK else None,
        **options,
    )
    loader.num_workers = min(loader.num_workers, workers)
    if augment:
        # On one device, a resumed train.py tells its loader no epoch. Its own variable is the only word of it.
        loader.set_epoch(sys._getframe(1).f_locals.get("start_epoch", 0))
    return loader, loader.dataset


def _current_cache(path: Any, split: str, img_size: int, augment: bool, task: str | None) -> str:
    paths = list(map(pathnames.absolute, [path] if isinstance(path, str | os.PathLike) else path))
    if len(paths) == 1 and is_cache(paths[0]):
        return paths[0]
    # Only YOLO text numbers its classes as their data.yaml does. They validate on images shrunk by area.
    options = {split: paths, "label_format": "yolo", "resize": "linear" if augment else "area"}
    options = caching.with_chosen_pixels(options | ({"task": task} if task else {}))
    cache = f"{home.folder_for(paths[0], options)}/{img_size}"
    caching.refresh_at_home([], cache, ", ".join(paths), options | {"img_size": img_size})
    if info(cache)["pixel_format"]["value_range"] not in (None, [0, 2**16 - 1]):
        raise UsageError(
            f"{paths[0]} has deep images, and all splits must scale them alike. Run yoloprep build on the data.yaml, "
            "and name that cache as train and val."
        )
    return cache


def _augment_of(hyp: Mapping[str, Any]) -> Augment:
    """They mix up only mosaics."""
    settings = {each.name: hyp[each.name] for each in fields(Augment) if each.name in hyp}
    return Augment(**settings | {"mixup": settings.get("mixup", 0) * settings.get("mosaic", 1)})


def _with_masks_fifth(batch: TaskBatch) -> tuple[Any, ...]:
    return *batch, batch.masks
