"""What the image processors of the DETR family make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from yoloprep.errors import UsageError
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.letterbox import Shapes
from yoloprep.integrations.unpadding import Unpadded, new_tensor, unpadded
from yoloprep.training.batches import AnyBatch, AnySample


class DetrBatch(dict[str, Any]):
    """The model's keywords. The attributes are for `yoloprep.coco_results`."""

    paths: tuple[str, ...] = ()
    shapes: tuple[Shapes | None, ...] = ()

    @property
    def target_sizes(self) -> list[tuple[int, int]]:
        """The originals' heights and widths, for the processor's `post_process_object_detection`."""
        return [tuple(label["orig_size"].tolist()) for label in self["labels"]]

    def to(self, device: Any, non_blocking: bool = False) -> Self:
        """A copy with every tensor on that device."""
        moved = type(self)(self)
        vars(moved).update(vars(self))
        for name in self.keys() - {"labels"}:
            moved[name] = self[name].to(device, non_blocking=non_blocking)
        moved["labels"] = [{name: value.to(device) for name, value in label.items()} for label in self["labels"]]
        return moved


@dataclass(frozen=True)
class Collate:
    """For `create_dataloader(collate=...)`, or a DataLoader's `collate_fn`. `collate` is one with DETR's own settings.

    It gives `pixel_values`, normalised and padded with zeros at the right and the bottom; `pixel_mask`; and `labels`.
    Boxes are normalised by their image, not by its padding, as the model predicts them.

    Args:
        mean, std: Of each channel, for values from 0 to 1.
        pads: False for a model that heeds no mask, such as RT-DETR or YOLOS. It needs `keep_aspect=False`.
    """

    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    pads: bool = True

    @classmethod
    def of(cls, processor: Any) -> Self:
        """With an image processor's settings, such as RT-DETR's, which does not normalise."""
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        pads = bool(processor.do_pad) and not type(processor).__name__.startswith("Yolos")
        return cls(np.broadcast_to(mean, 3).tolist(), np.broadcast_to(std, 3).tolist(), pads)

    def __call__(self, samples: AnyBatch | Sequence[AnySample]) -> DetrBatch:
        pictures = unpadded(samples, crops_augmented=self.pads)
        if not self.pads and any(picture.size_hw != picture.frame.shape[1:] for picture in pictures):
            raise UsageError("This model takes stretched images with no padding. Load them with keep_aspect=False.")
        height, width = np.max([picture.size_hw for picture in pictures], axis=0).tolist()
        channels = len(pictures[0].frame)
        if not channels == len(self.mean) == len(self.std):
            raise UsageError(f"These images have {channels} channels. Give Collate a mean and a std for each.")
        gains = np.divide(1 / 255, self.std, dtype=np.float32)
        offsets = -np.divide(self.mean, self.std, dtype=np.float32)
        pixel_values = new_tensor((len(pictures), channels, height, width), torch.float32, like=samples)
        for picture, out in zip(pictures, pixel_values.numpy(), strict=True):
            picture.write_pixels(out, gains, offsets)

        batch = DetrBatch(pixel_values=pixel_values)
        if self.pads:
            batch["pixel_mask"] = new_tensor((len(pictures), height, width), torch.int64, like=samples)
            for picture, out in zip(pictures, batch["pixel_mask"].numpy(), strict=True):
                _write_mask(*picture.size_hw, out)
        batch["labels"] = [_label(picture, height, width) for picture in pictures]
        batch.paths = tuple(picture.path for picture in pictures)
        # The processor takes predictions back to the originals itself.
        batch.shapes = tuple(each.shapes and _unscaled(each.shapes) for each in pictures)
        return batch


collate = Collate()


def _unscaled(shapes: Shapes) -> Shapes:
    return shapes.with_local(Shapes(shapes.local.original_hw, ((1, 1), (0, 0))))


def _write_mask(height: int, width: int, out: np.ndarray) -> None:
    out[:height, :width] = 1
    out[:height, width:] = 0
    out[height:] = 0


def _label(picture: Unpadded, padded_height: int, padded_width: int) -> dict[str, torch.Tensor]:
    height, width = picture.size_hw
    boxes = centres_of(picture.boxes_xyxy).astype(np.float32)
    label = {
        "class_labels": picture.classes,
        "boxes": boxes / np.array([width, height] * 2, np.float32),
        "area": boxes[:, 2] * boxes[:, 3],
        "iscrowd": np.zeros(len(boxes), np.int64),
        "size": np.array(picture.size_hw),
        "orig_size": np.array(picture.shapes.local.original_hw if picture.shapes else picture.size_hw),
    }
    if picture.masks is not None:
        label["masks"] = np.pad(picture.masks, ((0, 0), (0, padded_height - height), (0, padded_width - width)))
    return {name: torch.from_numpy(value) for name, value in label.items()}
