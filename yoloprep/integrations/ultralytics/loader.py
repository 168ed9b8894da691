"""Our Loader, with the attributes and the batches that Ultralytics expects."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from ultralytics.data.utils import get_split_fraction

from yoloprep.augment.settings import Augment
from yoloprep.cache.summary import info
from yoloprep.errors import UsageError
from yoloprep.geometry.letterbox import Shapes, TileShapes
from yoloprep.model.image_names import tile_stem
from yoloprep.storage import pathnames
from yoloprep.training.batches import AnyBatch, task_fields
from yoloprep.training.creating import create_dataloader
from yoloprep.training.loader import Loader

HYPERPARAMETERS = """
    mosaic mixup cutmix copy_paste copy_paste_mode degrees translate scale shear perspective hsv_h hsv_s hsv_v flipud
    fliplr bgr multi_scale
"""


def augment_of(args: Any) -> Augment:
    """Their trainer closes the mosaic itself."""
    if getattr(args, "augmentations", None):
        raise UsageError("augmentations= is not supported. Use the stock trainer, or create_dataloader's transform.")
    return Augment(**{name: getattr(args, name) for name in HYPERPARAMETERS.split()})


def classes_of(args: Any) -> list[int] | None:
    return [args.classes] if isinstance(args.classes, int) else args.classes


def as_dict(batch: AnyBatch, has_mask_maps: bool = False) -> dict[str, Any]:
    targets = batch.targets.numpy()  # NumPy copies these without leaving the GIL, or this thread
    columns = {"batch_idx": targets[:, 0], "cls": targets[:, 1:2], "bboxes": targets[:, 2:]}
    fields = task_fields(batch)
    if "rotated_boxes" in fields:
        height, width = batch.images.shape[2:]
        columns["bboxes"] = fields.pop("rotated_boxes").numpy() / (width, height, width, height, 1)
    if "masks" in fields:
        classes = _class_maps(targets, fields["masks"].numpy(), len(batch.images), has_mask_maps)
        fields["sem_masks"] = torch.from_numpy(classes)
    return {name: batch.targets.new_tensor(column) for name, column in columns.items()} | {
        **fields,
        "img": batch.images,
        "im_file": tuple(map(_own_name, batch.paths, batch.shapes)),
        "resized_shape": (tuple(batch.images.shape[2:]),) * len(batch.paths),
        "ori_shape": tuple(shapes and shapes.local.original_hw for shapes in batch.shapes),
        "ratio_pad": tuple(shapes and shapes.local.ratio_pad for shapes in batch.shapes),
    }


def _own_name(path: str, shapes: Shapes | None) -> str:
    """They save predictions by name, and a tile's are in its own pixels. So it is named as in an export."""
    if not isinstance(shapes, TileShapes):
        return path
    stem, suffix = pathnames.splitext(path)
    return tile_stem(stem, shapes.crop) + suffix


def _class_maps(targets: np.ndarray, masks: np.ndarray, count: int, has_mask_maps: bool) -> np.ndarray:
    """The class at each pixel of the masks. The smaller object lies on top."""
    samples = targets[:, 0].astype(int)
    classes = np.zeros((count, *masks.shape[1:]), np.float32)
    if has_mask_maps:
        for sample in range(count):
            by_row = np.append(np.float32(0), targets[samples == sample, 1])  # a map counts its rows from 1
            by_row.take(masks[sample], out=classes[sample], mode="clip")
    else:
        is_set = masks.view(bool)
        for row in sorted(range(len(masks)), key=lambda row: -np.count_nonzero(is_set[row])):
            np.copyto(classes[samples[row]], targets[row, 1], where=is_set[row])
    return classes


class DatasetView:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.shards = loader.dataset
        self.im_files = loader.dataset.im_files
        self.rect = loader.dataset.framing.rect
        self.batch_shapes = loader.dataset.batch_shapes

    def __len__(self) -> int:
        return len(self._loader.dataset)

    @cached_property
    def labels(self) -> list[dict[str, Any]]:
        dataset = self._loader.dataset
        rows = zip(self.im_files, dataset.catalog.original_hw.tolist(), dataset.labels, strict=True)
        return [
            {"im_file": path, "shape": tuple(size), "cls": each[:, :1], "bboxes": each[:, 1:]}
            for path, size, each in rows
        ]

    def close_mosaic(self, hyp: Any = None) -> None:
        self._loader.close_mosaic()


class LoaderView:
    drop_last = False

    def __init__(self, loader: Loader, current_epoch: Callable[[], int] = lambda: 0) -> None:
        self._loader = loader
        self._current_epoch = current_epoch
        self.dataset = DatasetView(loader)
        self.batch_size = loader.batch_size
        self.num_workers = loader.num_workers
        self.sampler = loader.sampler

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The trainer's epoch decides, since it starts iterations that it does not use, and resumes without a word."""
        self._loader.set_epoch(self._current_epoch())
        yield from self._loader

    def reset(self) -> None:
        """Nothing is prefetched between epochs."""

    def close(self) -> None:
        self._loader.close()


def open_loader(cache: str, split: str, args: Any, batch_size: int, most_workers: int, **options: Any) -> Loader:
    """With what their `args` say of every split."""
    fraction = get_split_fraction(args.fraction, split)
    if isinstance(fraction, int):  # a count
        images = info(cache)["splits"].get(split, {}).get("images", 1)
        fraction = min(fraction / images, 1.0)
    common = {"seed": args.seed, "classes": classes_of(args), "single_cls": bool(args.single_cls), "fraction": fraction}
    common |= {"task": args.task, "collate": partial(as_dict, has_mask_maps=args.overlap_mask)}
    if args.task == "segment":
        common |= {"mask_ratio": args.mask_ratio, "overlap_mask": args.overlap_mask, "mask_rule": "ultralytics"}
    loader = create_dataloader(cache, split, batch_size, **common | options)
    if most_workers < loader.num_workers:
        loader.num_workers = most_workers
    return loader
