"""What the Dataset and the loader give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import torch
from torch.utils.data import default_collate

from yoloprep.errors import UsageError
from yoloprep.geometry.letterbox import Shapes

# It gets uint8 RGB (H, W, 3), float32 (N, 5) of class and normalised centre-xywh, and a seeded generator.
# It returns the new image and the new labels. If it has a parameter `masks`, `keypoints` or `rotated_boxes`, it also
# gets those of the task, one for each label, and returns them third.
Transform = Callable[..., tuple[np.ndarray, ...]]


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


@dataclass(kw_only=True, eq=False, repr=False)
class _WithTaskFields:
    """It unpacks as the four of a Sample or a Batch. It is no tuple, since torch would rebuild one from those alone."""

    UNPACKED: ClassVar[tuple[str, ...]]

    masks: torch.Tensor | None = None  # int16 (B, h, w) maps of the rows, from 1; or uint8 (N, h, w)
    keypoints: torch.Tensor | None = None  # float32 (N, K, 3): normalised x and y, and visibility
    rotated_boxes: torch.Tensor | None = None  # float32 (N, 5): centre, width and height in pixels, and radians

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self.UNPACKED)

    def __len__(self) -> int:
        return len(self.UNPACKED)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {tuple(tensor.shape)}" for name, tensor in self._tensors().items())
        return f"<{type(self).__name__} of {shapes}>"

    def to(self, device: Any, non_blocking: bool = False) -> Self:
        """Lightning and Accelerate call this."""
        return self._with_each(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        """A DataLoader calls this."""
        return self._with_each(torch.Tensor.pin_memory)

    def _tensors(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, torch.Tensor)}

    def _with_each(self, change: Callable[[torch.Tensor], Any]) -> Self:
        return replace(self, **{name: change(tensor) for name, tensor in self._tensors().items()})


@dataclass(eq=False, repr=False)
class TaskSample(_WithTaskFields):
    """Its task's field is as for a batch of one."""

    UNPACKED = Sample._fields

    image: torch.Tensor
    targets: torch.Tensor
    path: str
    shapes: Shapes | None


@dataclass(eq=False, repr=False)
class TaskBatch(_WithTaskFields):
    UNPACKED = Batch._fields

    images: torch.Tensor
    targets: torch.Tensor
    paths: tuple[str, ...]
    shapes: tuple[Shapes | None, ...]


AnySample = Sample | TaskSample
AnyBatch = Batch | TaskBatch


def task_fields(item: AnySample | AnyBatch) -> dict[str, Any]:
    """Empty for detection."""
    fields = {name: getattr(item, name, None) for name in ("masks", "keypoints", "rotated_boxes")}
    return {name: value for name, value in fields.items() if value is not None}


def masks_from_map(rows: np.ndarray, count: int) -> np.ndarray:
    """uint8 (count, h, w), from one sample's map."""
    return np.asarray(rows == np.arange(1, count + 1, dtype=rows.dtype)[:, None, None]).view(np.uint8)


def only_sample(batch: AnyBatch) -> AnySample:
    four = batch.images[0], batch.targets, batch.paths[0], batch.shapes[0]
    return TaskSample(*four, **task_fields(batch)) if isinstance(batch, TaskBatch) else Sample(*four)


def batch_of_one(sample: AnySample) -> AnyBatch:
    four = sample.image[None], sample.targets, (sample.path,), (sample.shapes,)
    return TaskBatch(*four, **task_fields(sample)) if isinstance(sample, TaskSample) else Batch(*four)


def collate(samples: Sequence[AnySample]) -> AnyBatch:
    images, targets, paths, shapes = zip(*samples, strict=True)
    if len({image.shape for image in images}) > 1:
        raise UsageError(
            "The samples of a batch differ in shape. With rect=True a DataLoader must keep the dataset's order and "
            "its batch_size. create_dataloader can shuffle rect batches."
        )
    joined = torch.cat(targets)
    joined[:, 0] = torch.repeat_interleave(torch.tensor([len(each) for each in targets]))
    four = _stacked(images), joined, paths, shapes
    fields: dict[str, Any] = {
        name: torch.cat([getattr(sample, name) for sample in samples]) for name in task_fields(samples[0])
    }
    return TaskBatch(*four, **fields) if fields else Batch(*four)


def _stacked(images: Sequence[torch.Tensor]) -> torch.Tensor:
    """The Dataset renders a DataLoader's batch into one tensor, which then needs no copying."""
    whole = getattr(images[0], "_base", None)
    if whole is not None and whole.shape[:1] == (len(images),) and all(map(torch.Tensor.is_set_to, whole, images)):
        return cast(torch.Tensor, whole)
    return cast(torch.Tensor, default_collate(list(images)))
