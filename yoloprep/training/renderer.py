"""From positions to a finished batch: plan, render, and finish."""

from dataclasses import dataclass

import numpy as np
import torch

from yoloprep.augment.execute import execute
from yoloprep.augment.layout import Images
from yoloprep.augment.plan.samples import plan
from yoloprep.augment.settings import Augment, recipe_of
from yoloprep.cache.catalog import Catalog
from yoloprep.cache.pixels import MappedPixels, PooledPixels
from yoloprep.geometry.letterbox import Shapes
from yoloprep.training.batches import Batch, Transform
from yoloprep.training.order.schedule import Step


@dataclass(frozen=True)
class BatchRenderer:
    catalog: Catalog
    pixels: MappedPixels | PooledPixels
    images: Images
    seed: int
    transform: Transform | None

    def render(self, augment: Augment | None, epoch: int, step: Step, out: torch.Tensor) -> Batch:
        """`out` is uint8 (B, 3, H, W), of the frame's output size."""
        catalog = self.catalog
        recipe = recipe_of(augment)
        images = out.numpy()
        samples, layers = plan(recipe, self.images, step.partners, step.frame, self.seed, epoch, step.positions)
        refs = self.pixels.refs(layers["image"])
        targets = execute(recipe, samples, layers, catalog.instances, refs.addresses, catalog.stored_hw, images)
        if self.transform or (augment and (augment.blur or augment.noise)):
            targets = self._finish(augment, epoch, step.positions, samples, images, targets)

        own_images = layers["image"][:, 0]
        paths = tuple(catalog.paths[image] for image in own_images.tolist())
        shapes = map(_shapes, catalog.original_hw[own_images].tolist(), samples["letterbox_xywh"].tolist())
        return Batch(out, torch.from_numpy(targets), paths, tuple(shapes))

    def _finish(
        self,
        augment: Augment | None,
        epoch: int,
        positions: np.ndarray,
        samples: np.ndarray,
        images: np.ndarray,
        targets: np.ndarray,
    ) -> np.ndarray:
        """Changes the images in place, and returns the new targets."""
        from yoloprep.augment import effects  # most recipes can do without importing OpenCV

        finished = []
        for index, (sample, image) in enumerate(zip(samples, images, strict=True)):
            labels = targets[targets[:, 0] == index, 1:]
            if augment and sample["blurred"]:
                effects.blur(image, labels, augment)
            if augment and sample["noise_seed"]:
                effects.add_noise(image, sample["noise_seed"], augment.noise_sigma)
            if self.transform:
                rng = np.random.default_rng([self.seed, epoch, positions[index]])
                labels = effects.apply_transform(self.transform, image, labels, rng)
            finished.append(np.insert(labels, 0, index, axis=1))
        return np.concatenate(finished)


def _shapes(original_hw: list[int], letterbox_xywh: list[int]) -> Shapes | None:
    left, top, width, height = letterbox_xywh
    return Shapes.of((original_hw[0], original_hw[1]), left, top, width, height) if width else None
