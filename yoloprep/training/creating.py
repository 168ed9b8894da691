"""The one call that most training scripts need."""

import os
from collections.abc import Callable
from typing import Any

from yoloprep.augment.settings import Augment
from yoloprep.cache.selection import Caches, Classes
from yoloprep.model.facts import Task
from yoloprep.support.keywords import public
from yoloprep.training.batches import Transform
from yoloprep.training.budgets import DISK_BUDGET, MEMORY_BUDGET
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.loader import Loader


@public()
def create_dataloader(
    cache: Caches,
    split: str = "train",
    batch_size: int = 16,
    *,
    task: Task = "detect",
    mask_ratio: int = 4,
    overlap_mask: bool = True,
    mask_rule: str = "centres",
    augment: Augment | None = None,
    transform: Transform | None = None,
    seed: int = 0,
    epochs: int | None = None,
    img_size: int | None = None,
    keep_aspect: bool = True,
    rect: bool = False,
    stride: int | None = None,
    pad: float = 0.0,
    classes: Classes | None = None,
    single_cls: bool = False,
    fraction: float = 1.0,
    memory_budget: int | str = MEMORY_BUDGET,
    disk_budget: int | str = DISK_BUDGET,
    download_dir: str | os.PathLike[str] | None = None,
    shuffle: bool | None = None,
    drop_last: bool = False,
    image_weights: bool = False,
    repeat_threshold: float | None = None,
    order: str | None = None,
    workers: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    pin_memory: bool | None = None,
    collate: Callable[[Any], Any] | None = None,
) -> Loader:
    """Make a loader of batches from a cache.

    Args:
        cache: A folder, a gs:// or s3:// URL, or a list of caches, whose classes are joined by name.
        split: "train", "val" or "test".
        batch_size: For each rank.
        task: "detect", or "segment", "pose" or "obb", which add `masks`, `keypoints` or `rotated_boxes` to a batch.
        mask_ratio: How many times smaller the masks are than the images.
        overlap_mask: One map of all a sample's objects, and not a mask for each.
        mask_rule: With "centres", a mask has the pixels whose centres lie inside the shape. With "ultralytics", it
            is slightly larger, as Ultralytics draws it.
        augment: A recipe. With None, the images are only letterboxed.
        transform: `transform(image, labels, rng)`, your own last step for each sample.
        seed: With the epoch and its image, it decides each sample.
        epochs: The length of training, which `Augment(close_mosaic=...)` needs.
        img_size: A smaller size than the cache's.
        keep_aspect: False stretches each image to a square first, as RT-DETR wants.
        rect: Batches of like aspect ratio, each at the smallest shape that holds them.
        stride, pad: A rect shape is a multiple of `stride`, with `pad` strides to spare.
        classes: Keep only the boxes of this class or these classes, by name or by number.
        single_cls: Make every box class 0.
        fraction: Use a seeded share of the images.
        memory_budget: For decoded images, if the cache cannot be mapped.
        disk_budget, download_dir: For shards from a bucket.
        shuffle: By default, when augmenting or weighting.
        drop_last: Give only full batches, and leave the few images that are over out of that epoch.
        image_weights: Draw images with replacement, by the rarity of their classes.
        repeat_threshold: Repeat the images whose rarest class is in a smaller share of the images than this.
        order: "global" or "window". By default, what suits the cache.
        workers: Threads. By default, this rank's share of the cores.
        rank, world_size: By default, from torch.distributed when an epoch begins.
        pin_memory: By default, when there is a GPU.
        collate: A function of each batch, run on the loader's threads.

    Returns:
        A `Loader`. Each batch is `(images, targets, paths, shapes)`: uint8 RGB (B, 3, H, W); float32 (N, 6), of the
        index in the batch, the class, and the normalised centre and size; each sample's own image; and how that image
        lies in its letterbox, or None for a mosaic.

    Example:
        >>> loader = yoloprep.create_dataloader("cache", "train", 16, augment=yoloprep.Augment())
        >>> images, targets, paths, shapes = next(iter(loader))
    """
    dataset = ShardDataset(
        cache,
        split,
        task=task,
        mask_ratio=mask_ratio,
        overlap_mask=overlap_mask,
        mask_rule=mask_rule,
        augment=augment,
        transform=transform,
        seed=seed,
        epochs=epochs,
        img_size=img_size,
        keep_aspect=keep_aspect,
        rect=rect,
        batch_size=batch_size,
        stride=stride,
        pad=pad,
        classes=classes,
        single_cls=single_cls,
        fraction=fraction,
        memory_budget=memory_budget,
        disk_budget=disk_budget,
        download_dir=download_dir,
    )
    return Loader(
        dataset,
        shuffle=shuffle,
        drop_last=drop_last,
        image_weights=image_weights,
        repeat_threshold=repeat_threshold,
        order=order,
        workers=workers,
        rank=rank,
        world_size=world_size,
        pin_memory=pin_memory,
        collate=collate,
    )
