"""The torch Dataset."""

import copy
import operator
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from yoloprep.augment.layout import Frame, Images, Partners
from yoloprep.augment.settings import Augment
from yoloprep.cache.selection import Caches, Classes, joined_names, keep_classes, open_versions, select, shards_of
from yoloprep.errors import UsageError, explained, require_whole
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.sizes import aspect_ratios, resized_hw
from yoloprep.model.facts import Task
from yoloprep.settings import MIN_IMG_SIZE
from yoloprep.support.keywords import public
from yoloprep.support.text import parse_byte_size
from yoloprep.training.batches import AnySample, Transform, collate, only_sample
from yoloprep.training.budgets import DISK_BUDGET, MEMORY_BUDGET, Budgets
from yoloprep.training.image_epochs import MAX_EPOCH, ImageEpochs
from yoloprep.training.order.batching import Framing
from yoloprep.training.order.schedule import EQUALLY_LIKELY, Step
from yoloprep.training.renderer import BatchRenderer
from yoloprep.training.shared_memory import new_images
from yoloprep.training.tasks import TargetFormat


class ShardDataset(torch.utils.data.Dataset[AnySample]):
    """One split of one or more caches, for a stock DataLoader. `create_dataloader` is faster.

    A sample is `(image, targets, path, shapes)`, with uint8 (C, H, W) pixels and float32 (N, 6) targets. It depends on
    the seed, the epoch and its index, and on nothing else. For another task than detection it also has `masks`,
    `keypoints` or `rotated_boxes`, as a batch of one would. With `rect`, the images are sorted by aspect ratio, and
    each run of `batch_size` has its own smallest shape.

    Args:
        batch_size: For `rect`. By default, the cache's.
        cache, split, task, mask_ratio, overlap_mask, mask_rule, augment, transform, seed, epochs, img_size,
            keep_aspect, rect, stride, pad, classes, single_cls, fraction, memory_budget, disk_budget,
            download_dir: As for `create_dataloader`.

    Example:
        >>> dataset = yoloprep.ShardDataset("cache", "train", augment=yoloprep.Augment())
        >>> stock = torch.utils.data.DataLoader(dataset, 16, shuffle=True, collate_fn=dataset.collate_fn)
    """

    collate_fn = staticmethod(collate)

    @public()
    def __init__(
        self,
        cache: Caches,
        split: str = "train",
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
        batch_size: int | None = None,
        stride: int | None = None,
        pad: float = 0.0,
        classes: Classes | None = None,
        single_cls: bool = False,
        fraction: float = 1.0,
        memory_budget: int | str = MEMORY_BUDGET,
        disk_budget: int | str = DISK_BUDGET,
        download_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        require_whole("seed", seed, 0)
        if not (augment is None or isinstance(augment, Augment)):
            raise UsageError(f"augment must be a yoloprep.Augment or None, not {augment!r}.")
        self.split = split
        self.task = task
        self.seed = seed
        self.epochs = epochs
        self.classes = classes
        self.single_cls = single_cls
        self.closing_epoch = _closing_epoch(augment, epochs)

        target_format = TargetFormat(task, mask_ratio, overlap_mask, mask_rule)
        with explained():
            self.versions = open_versions(cache)  # held for as long as the dataset lives
            self.framing = self._framing(img_size, batch_size, stride, pad, rect, keep_aspect)
            target_format = target_format.for_caches(self.versions)
            self.catalog = select(self.versions, split, fraction, seed, rect, target_format.keypoint_count)
            shards = shards_of(self.versions, self.catalog)
        manifest = self.versions[0].manifest
        names = joined_names(self.versions)
        keep_classes(self.catalog, names, classes, single_cls)
        target_format.require_served(self.catalog, self.versions)
        self.channels = manifest.pixel_format.channels
        self.augment = target_format.fitting(augment and augment.for_channels(self.channels), self.catalog)
        self.names = ["item"] if single_cls else names
        self.img_size = self.framing.img_size
        self.aspects = aspect_ratios(self.catalog.original_hw)
        self.batch_shapes = self.framing.shapes(self.aspects, self.framing.batch_size)

        memory = parse_byte_size("memory_budget", memory_budget)
        disk = parse_byte_size("disk_budget", disk_budget)
        self.budgets = Budgets(shards, self.catalog, manifest.pixel_format, memory, disk, download_dir)
        sizes_hw = resized_hw(self.catalog.original_hw, self.img_size)
        images = Images(
            sizes_hw if keep_aspect else np.full_like(sizes_hw, self.img_size), _backdrops(self.catalog.mean_rgb)
        )
        self.renderer = BatchRenderer(self.catalog, self.budgets.open_pixels(), images, seed, transform, target_format)
        self.assigned_images: np.ndarray | None = None  # through `indices`
        self._partners = Partners(np.arange(self.n), EQUALLY_LIKELY)
        self._image_epochs = ImageEpochs(self.n)

    def _framing(
        self,
        img_size: int | None,
        batch_size: int | None,
        stride: int | None,
        pad: float,
        rect: bool,
        keep_aspect: bool,
    ) -> Framing:
        """What is not given is as the cache with the smallest images has it."""
        built = min((version.manifest.settings for version in self.versions), key=lambda each: each.img_size)
        img_size = built.img_size if img_size is None else img_size
        require_whole("img_size", img_size, MIN_IMG_SIZE)
        if img_size > built.img_size:
            raise UsageError(f"The cache holds {built.img_size} px. For img_size={img_size}, build it with that size.")
        batch_size = built.batch_size if batch_size is None else batch_size
        return Framing(batch_size, img_size, built.stride if stride is None else stride, pad, rect, bool(keep_aspect))

    def __repr__(self) -> str:
        caches = ", ".join(version.cache for version in self.versions)
        boxes = len(self.catalog.instances.classes)
        counts = f"{self.n:,} images, {boxes:,} boxes, {len(self.names):,} classes"
        return f"<ShardDataset {self.split} of {caches}: {counts}, {self.img_size} px, augment={self.augment}>"

    def __len__(self) -> int:
        self._image_epochs.follow_sampler(caller=sys._getframe().f_back)
        return self.n

    def __getitem__(self, index: int) -> AnySample:
        return self._sample(index, torch.empty((1, *self._shape_of(index)), dtype=torch.uint8))

    def _shape_of(self, index: int) -> tuple[int, ...]:
        batch = range(self.n)[operator.index(index)] // self.framing.batch_size
        return self.channels, *self.batch_shapes[batch].tolist()

    def _sample(self, index: int, out: torch.Tensor) -> AnySample:
        """`out` is a batch of one."""
        if self.augment and self.augment.is_multi_scale:
            raise UsageError(
                "Multi-scale sizes belong to batches, not samples. Use create_dataloader, or set them to 0."
            )
        index = range(self.n)[operator.index(index)]
        epoch, variant = self._image_epochs.turn(index)
        closed = self.closing_epoch is not None and self._image_epochs.has_reached(self.closing_epoch, index)
        height, width = out.shape[2:]
        step = Step(np.array([self._position(index, variant)]), self._partners, Frame(height, width, height, width))
        batch = self.renderer.render(self.augment_for(closed), epoch, step, out)
        return only_sample(batch)

    def __getitems__(self, indices: Sequence[int]) -> list[AnySample]:
        """What a DataLoader calls. Each image moves on to its next epoch, so that a second pass is not a replay."""
        if self.closing_epoch is not None:
            self._image_epochs.require_countable(indices)
        shapes = set(map(self._shape_of, indices))
        is_overridden = type(self).__getitem__ is not ShardDataset.__getitem__
        out = new_images((len(indices), *shapes.pop())) if len(shapes) == 1 and not is_overridden else None
        samples = []
        for row, index in enumerate(indices):
            samples.append(self[index] if out is None else self._sample(index, out[row : row + 1]))
            self._image_epochs.advance(index)
        return samples

    def _position(self, index: int, variant: int) -> int:
        """Position p shows image p % n, and each such position is augmented in its own way."""
        image = index
        repeat = 0
        if self.assigned_images is not None:
            image = int(self.assigned_images[index])
            repeat = index
        if variant:
            repeat = hash((repeat, variant)) % 2**32
        return image + repeat * self.n

    def set_epoch(self, epoch: int) -> None:
        """Say which epoch the next pass is."""
        require_whole("epoch", epoch, 0, MAX_EPOCH)
        self._image_epochs.set(epoch)

    def in_batches_of(self, batch_size: int) -> Self:
        """The same samples, for a trainer that settles the batch size later."""
        other = copy.copy(self)
        other.framing = replace(self.framing, batch_size=batch_size)
        other.batch_shapes = other.framing.shapes(self.aspects, batch_size)
        return other

    def augment_for(self, mosaic_closed: bool) -> Augment | None:
        return self.augment.without_mosaic() if self.augment and mosaic_closed else self.augment

    @property
    def n(self) -> int:
        """The number of images."""
        return len(self.catalog)

    @property
    def im_files(self) -> Sequence[str]:
        """The path of each image."""
        return self.catalog.paths

    @property
    def shapes(self) -> np.ndarray:
        """The original width and height of each image."""
        return self.catalog.original_hw[:, ::-1]

    @cached_property
    def labels(self) -> list[np.ndarray]:
        """For each image, (N, 5) rows of class and normalised centre and size. They are copies, made on first use."""
        instances = self.catalog.instances
        rows = np.column_stack([instances.classes, centres_of(instances.boxes_xyxy)]).astype(np.float32)
        return np.split(rows, instances.starts[1:-1])

    @property
    def indices(self) -> Sequence[int]:
        """The images of an epoch. A trainer may assign its own weighted draw to this."""
        return range(self.n) if self.assigned_images is None else self.assigned_images.tolist()

    @indices.setter
    def indices(self, images: Sequence[int]) -> None:
        drawn = np.array(images, np.int64)
        if drawn.shape != (self.n,) or not ((drawn >= 0) & (drawn < self.n)).all():
            raise UsageError(f"indices must be {self.n} numbers of images, each from 0 to {self.n - 1}.")
        self.assigned_images = drawn


def _backdrops(means: np.ndarray) -> np.ndarray:
    """What extends each image under Darknet's jitter. Bands that are no colours all get one value."""
    return means if means.shape[1] == 3 else means.mean(axis=1, keepdims=True).astype(np.uint8).repeat(3, axis=1)


def _closing_epoch(augment: Augment | None, epochs: int | None) -> int | None:
    """The first epoch without mosaic."""
    if not (augment and augment.close_mosaic):
        return None
    if epochs is None:
        raise UsageError(f"close_mosaic={augment.close_mosaic} counts from the end of training, so pass epochs= too.")
    return epochs - augment.close_mosaic
