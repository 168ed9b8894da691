"""The torch Dataset."""

import operator
import os
import sys
from collections.abc import Sequence

import numpy as np
import torch

from yoloprep.augment.layout import Frame, Images, Partners
from yoloprep.augment.settings import Augment
from yoloprep.cache.pixels import shards_of
from yoloprep.cache.selection import Caches, keep_classes, open_versions, select
from yoloprep.errors import UsageError, require_whole
from yoloprep.geometry.sizes import aspect_ratios, resized_hw
from yoloprep.settings import MIN_IMG_SIZE
from yoloprep.training.batches import Sample, Transform, collate
from yoloprep.training.budgets import Budgets, parse_bytes
from yoloprep.training.image_epochs import ImageEpochs
from yoloprep.training.order import Framing
from yoloprep.training.painter import Painter
from yoloprep.training.yolov5 import YoloAttributes


class ShardDataset(torch.utils.data.Dataset[Sample], YoloAttributes):
    """One split of one or more caches. A sample depends on the seed, the epoch and its index, and on nothing else.

    With `rect`, the images are sorted by aspect ratio, and each run of `batch_size` has its own smallest shape.
    docs/training.md explains the other arguments.
    """

    collate_fn = staticmethod(collate)

    def __init__(
        self,
        cache: Caches,
        split: str = "train",
        *,
        augment: Augment | None = None,
        transform: Transform | None = None,
        seed: int = 0,
        epochs: int | None = None,
        img_size: int | None = None,
        rect: bool = False,
        batch_size: int | None = None,
        stride: int | None = None,
        pad: float = 0.0,
        classes: Sequence[int | str] | None = None,
        single_cls: bool = False,
        fraction: float = 1.0,
        memory_budget: int | str = "1GB",
        disk_budget: int | str = "20GB",
        download_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        require_whole("seed", seed, 0)
        if not (augment is None or isinstance(augment, Augment)):
            raise UsageError(f"augment must be a yoloprep.Augment or None, not {augment!r}.")
        if augment and augment.close_mosaic and epochs is None:
            raise UsageError(
                f"close_mosaic={augment.close_mosaic} counts from the end of training, so pass epochs= too."
            )
        self.split, self.augment, self.seed, self.epochs = split, augment, seed, epochs

        self._versions = versions = open_versions(cache)  # held for as long as the dataset lives
        built = min((version.manifest.settings for version in versions), key=operator.itemgetter("img_size"))
        self.img_size = built["img_size"] if img_size is None else img_size
        require_whole("img_size", self.img_size, MIN_IMG_SIZE)
        if self.img_size > built["img_size"]:
            raise UsageError(
                f"The cache holds {built['img_size']} px. For img_size={img_size}, build it with that size."
            )
        batch_size = built["batch_size"] if batch_size is None else batch_size
        self.framing = Framing(batch_size, self.img_size, built["stride"] if stride is None else stride, pad, rect)

        self.catalog = catalog = select(versions, split, fraction, seed, rect)
        keep_classes(catalog, versions[0].manifest.names, classes, single_cls)
        self.names = ["item"] if single_cls else versions[0].manifest.names
        self.aspects = aspect_ratios(catalog.original_hw)
        self.batch_shapes = self.framing.shapes(self.aspects, batch_size)
        images = Images(resized_hw(catalog.original_hw, self.img_size), catalog.mean_rgb)
        memory, disk = parse_bytes("memory_budget", memory_budget), parse_bytes("disk_budget", disk_budget)
        self.budgets = Budgets(shards_of(versions, catalog), catalog, memory, disk, download_dir)
        self.painter = Painter(catalog, self.budgets.open_pixels(), images, seed, transform)
        self.everyone = Partners(np.arange(len(catalog)), np.empty(0))
        self._image_epochs = ImageEpochs(len(catalog))

    def __len__(self) -> int:
        self._image_epochs.follow_sampler(caller=sys._getframe().f_back)
        return len(self.catalog)

    def set_epoch(self, epoch: int) -> None:
        require_whole("epoch", epoch, 0, 2**30)
        self._image_epochs.set(epoch)

    @property
    def closing_epoch(self) -> int | None:
        """The first epoch without mosaic."""
        if self.augment and self.augment.close_mosaic and self.epochs is not None:
            return self.epochs - self.augment.close_mosaic
        return None

    def augment_for(self, mosaic_closed: bool) -> Augment | None:
        return self.augment.without_mosaic() if self.augment and mosaic_closed else self.augment

    def __getitem__(self, index: int) -> Sample:
        if self.augment and (self.augment.multi_scale or self.augment.multi_scale_px):
            raise UsageError(
                "Multi-scale sizes belong to batches, not samples. Use create_dataloader, or set them to 0."
            )
        count = len(self.catalog)
        index = range(count)[operator.index(index)]
        epoch, variant = self._image_epochs.turn(index)
        image, repeat = (index, 0) if self.redrawn is None else (int(self.redrawn[index]), index)
        if variant:
            repeat = hash((repeat, variant)) % 2**32
        positions = np.array([image + repeat * count])
        closed = self.closing_epoch is not None and self._image_epochs.has_reached(self.closing_epoch, index)
        height, width = self.batch_shapes[index // self.framing.batch_size].tolist()
        frame = Frame(height, width, height, width)
        out = torch.empty((1, 3, height, width), dtype=torch.uint8)
        batch = self.painter.paint(self.augment_for(closed), epoch, positions, self.everyone, frame, out)
        return Sample(out[0], batch.targets, batch.paths[0], batch.shapes[0])

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """What a DataLoader calls. Each image moves on to its next epoch, so that a second pass is not a replay."""
        if self.closing_epoch is not None:
            self._image_epochs.require_countable(indices)
        samples = []
        for index in indices:
            samples.append(self[index])
            self._image_epochs.advance(index)
        return samples
