"""What the Dataset and the loader give."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from yoloprep.errors import UsageError
from yoloprep.geometry.letterbox import Shapes

# It gets uint8 RGB (H, W, 3), float32 (N, 5) of class and normalised centre-xywh, and a seeded generator.
# It returns the new image and the new labels.
Transform = Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


class Sample(NamedTuple):
    image: torch.Tensor  # uint8 RGB (3, H, W)
    targets: torch.Tensor  # float32 (N, 6): 0, class, normalised centre-xywh
    path: str
    shapes: Shapes | None  # None unless the sample is one letterboxed image


class Batch(NamedTuple):
    images: torch.Tensor  # uint8 RGB (B, 3, H, W)
    targets: torch.Tensor  # float32 (N, 6): index in the batch, class, normalised centre-xywh
    paths: tuple[str, ...]
    shapes: tuple[Shapes | None, ...]

    def __repr__(self) -> str:
        return f"<Batch of images {tuple(self.images.shape)} and targets {tuple(self.targets.shape)}>"


def collate(samples: Sequence[Sample]) -> Batch:
    images, targets, paths, shapes = zip(*samples, strict=True)
    if len({image.shape for image in images}) > 1:
        raise UsageError(
            "The samples of a batch differ in shape. With rect=True a DataLoader must keep the dataset's order and "
            "its batch_size. create_dataloader can shuffle rect batches."
        )
    joined = torch.cat(targets)
    joined[:, 0] = torch.repeat_interleave(torch.tensor([len(each) for each in targets]))
    return Batch(default_collate(list(images)), joined, paths, shapes)
