"""Carrying out a plan in one stretch without the GIL."""

import numpy as np

from yoloprep.augment.kernel.jit import entry_point
from yoloprep.augment.kernel.render import render
from yoloprep.augment.targets.boxes import place_boxes
from yoloprep.model.instances import Instances


@entry_point
def execute(
    recipe: np.ndarray,
    samples: np.ndarray,
    layers: np.ndarray,
    instances: Instances,
    addresses: np.ndarray,
    stored_hw: np.ndarray,
    images: np.ndarray,
) -> np.ndarray:
    """Renders into `images`, and returns the targets."""
    render(samples, layers, addresses, stored_hw, images)
    return place_boxes(recipe, samples, layers, instances, images.shape[2], images.shape[3])
