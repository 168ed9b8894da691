"""Batches for torchvision's detection, Mask R-CNN and Keypoint R-CNN models.

loader = yoloprep.create_dataloader("cache", collate=collate)
for images, targets in loader:
    losses = model(images, targets)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch

from yoloprep.geometry.letterbox import Shapes
from yoloprep.integrations.unpadding import Unpadded, new_tensor, unpadded
from yoloprep.settings import MAX_CHANNELS
from yoloprep.training.batches import AnyBatch, AnySample

__all__ = ["TorchvisionBatch", "collate"]

_GAINS = np.full(MAX_CHANNELS, 1 / 255, np.float32)
_OFFSETS = np.zeros(MAX_CHANNELS, np.float32)


@dataclass(eq=False, repr=False)
class TorchvisionBatch:
    """It unpacks as `(images, targets)`. The rest is for `yoloprep.coco_results`."""

    first_class: ClassVar[int] = 1

    images: list[torch.Tensor]
    targets: list[dict[str, torch.Tensor]]
    paths: tuple[str, ...]
    shapes: tuple[Shapes | None, ...]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.images, self.targets))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def to(self, device: Any, non_blocking: bool = False) -> Self:
        """A copy with every tensor on that device."""
        return replace(
            self,
            images=[image.to(device, non_blocking=non_blocking) for image in self.images],
            targets=[{name: value.to(device) for name, value in target.items()} for target in self.targets],
        )


def collate(samples: AnyBatch | Sequence[AnySample]) -> TorchvisionBatch:
    """For `create_dataloader(collate=...)`, or a DataLoader's `collate_fn`.

    Returns:
        `(images, targets)`, two lists. An image is float32 (C, H, W) from 0 to 1, without its letterbox. A target has
        `boxes` in pixel corners, `labels` from 1 (0 is the background), `area` and `iscrowd`; and by the task,
        `masks` or `keypoints`.
    """
    pictures = unpadded(samples)
    sizes = [len(picture.frame) * picture.size_hw[0] * picture.size_hw[1] for picture in pictures]
    memory = new_tensor((sum(sizes),), torch.float32, like=samples).numpy()
    images = []
    for picture, values in zip(pictures, np.split(memory, np.cumsum(sizes[:-1], dtype=int)), strict=True):
        image = values.reshape(-1, *picture.size_hw)
        picture.write_pixels(image, _GAINS, _OFFSETS)
        images.append(torch.from_numpy(image))
    paths = tuple(picture.path for picture in pictures)
    return TorchvisionBatch(images, list(map(_target, pictures)), paths, tuple(each.shapes for each in pictures))


def _target(picture: Unpadded) -> dict[str, torch.Tensor]:
    boxes = picture.boxes_xyxy
    target = {
        "boxes": boxes,
        "labels": picture.classes + TorchvisionBatch.first_class,
        "area": (boxes[:, 2:] - boxes[:, :2]).prod(axis=1),
        "iscrowd": np.zeros(len(boxes), np.int64),
    }
    if picture.masks is not None:
        target["masks"] = picture.masks
    if picture.keypoints is not None:
        target["keypoints"] = np.minimum(picture.keypoints, np.array([np.inf, np.inf, 1], np.float32))
    return {name: torch.from_numpy(value) for name, value in target.items()}
