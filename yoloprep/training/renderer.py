"""From positions to a finished batch: plan, render, and finish."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from yoloprep.augment.execute import Work
from yoloprep.augment.kernel.render import group_for
from yoloprep.augment.layout import Images
from yoloprep.augment.plan.samples import plan
from yoloprep.augment.settings import Augment, recipe_of
from yoloprep.cache.catalog import Catalog
from yoloprep.cache.pixels import MappedPixels, PooledPixels
from yoloprep.geometry.letterbox import MovedShapes, Shapes, TileShapes
from yoloprep.training.batches import AnyBatch, Batch, TaskBatch, Transform
from yoloprep.training.order.schedule import Step
from yoloprep.training.tasks import TargetFormat

_UNIT_CORNERS = np.array([(0, 1, 0, 1), (0, 0, 1, 1), (1, 1, 1, 1)], np.float64)


@dataclass(frozen=True)
class BatchRenderer:
    catalog: Catalog
    pixels: MappedPixels | PooledPixels
    images: Images
    seed: int
    transform: Transform | None
    target_format: TargetFormat

    def render(
        self, augment: Augment | None, epoch: int, step: Step, out: torch.Tensor, is_pinned: bool = False
    ) -> AnyBatch:
        """`out` is uint8 (B, C, H, W), of the frame's output size."""
        catalog = self.catalog
        recipe = recipe_of(augment)
        images = out.numpy()
        samples, layers = plan(recipe, self.images, step.partners, step.frame, self.seed, epoch, step.positions)
        refs = self.pixels.refs(layers["image"])
        work = Work(
            recipe,
            samples,
            layers,
            catalog.instances,
            refs.addresses,
            catalog.stored_hw,
            images,
            group_for(images.shape[1]),
        )
        targets, task_shapes = self.target_format.execute(work)
        if self.transform or (augment and (augment.blur or augment.noise)):
            targets, task_shapes = self._finish(augment, epoch, step.positions, work, targets, task_shapes)

        own_images = layers["image"][:, 0]
        paths = catalog.paths.of(own_images)
        four = out, torch.from_numpy(targets), paths, self._shapes(work, is_moved=augment is not None)
        if task_shapes is None:
            return Batch(*four)
        field = torch.from_numpy(task_shapes)
        fields: dict[str, Any] = {str(self.target_format.field): field.pin_memory() if is_pinned else field}
        return TaskBatch(*four, **fields)

    def _shapes(self, work: Work, is_moved: bool) -> tuple[Shapes | None, ...]:
        own_layers = work.layers[:, 0]
        originals_hw = self.catalog.original_hw[own_layers["image"]].tolist()
        kind = MovedShapes if is_moved else Shapes
        shapes = tuple(
            kind.of((original_hw[0], original_hw[1]), left, top, width, height) if width else None
            for original_hw, (left, top, width, height) in zip(
                originals_hw, work.samples["letterbox_xywh"].tolist(), strict=True
            )
        )
        if not is_moved and self.catalog.crops is not None:
            crops = self.catalog.crops[own_layers["image"]].tolist()
            return tuple(
                TileShapes.around(each, crop) if each and any(crop) else each
                for each, crop in zip(shapes, crops, strict=True)
            )
        if is_moved and any(shapes) and not self.transform:
            for each, content_xyxy in zip(shapes, _hulls(own_layers["to_output"]).tolist(), strict=True):
                if isinstance(each, MovedShapes):
                    each.content_xyxy = tuple(content_xyxy)
        return shapes

    def _finish(
        self,
        augment: Augment | None,
        epoch: int,
        positions: np.ndarray,
        work: Work,
        targets: np.ndarray,
        task_shapes: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Changes the images in place, and returns the new targets and shapes."""
        # Most recipes can do without importing OpenCV.
        from yoloprep.augment import effects
        from yoloprep.training.transforming import Objects, apply_transform

        new_targets = []
        new_shapes = []
        for index, (sample, image) in enumerate(zip(work.samples, work.images, strict=True)):
            rows = targets[:, 0] == index
            own = slice(index, index + 1) if self.target_format.has_mask_maps else rows
            objects = Objects(targets[rows, 1:], None if task_shapes is None else task_shapes[own])
            if augment and sample["blurred"]:
                effects.blur(image, objects.labels, augment)
            if augment and sample["noise_seed"]:
                effects.add_noise(image, sample["noise_seed"], augment.noise_sigma)
            if self.transform:
                rng = np.random.default_rng([self.seed, epoch, positions[index]])
                objects = apply_transform(self.transform, image, objects, self.target_format, rng)
            new_targets.append(np.insert(objects.labels, 0, index, axis=1))
            if objects.shapes is not None:
                new_shapes.append(objects.shapes)
        return np.concatenate(new_targets), np.concatenate(new_shapes) if new_shapes else None


def _hulls(to_output: np.ndarray) -> np.ndarray:
    """The box around each warped unit square, in whole pixels. One that passes the horizon has no end."""
    corners = to_output @ _UNIT_CORNERS
    points_xy = corners[:, :2] / np.maximum(corners[:, 2:], 1e-6)
    hulls = np.hstack([points_xy.min(axis=2), points_xy.max(axis=2)])
    hulls[(corners[:, 2] <= 0).any(axis=1)] = -np.inf, -np.inf, np.inf, np.inf
    return np.asarray(hulls.clip(0, 2**30).round(), np.int64)
