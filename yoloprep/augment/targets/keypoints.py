"""Keypoints through a plan."""

from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import compiled
from yoloprep.augment.targets.hulls import as_box, holds


@compiled
def place_keypoints(
    recipe: Any,
    layer: Any,
    placed: Any,
    stated: np.ndarray,
    flip_idx: np.ndarray,
    frame_hw: tuple[int, int],
    out: np.ndarray,
) -> None:
    """`out` is (K, 3) zeros, and a keypoint that cannot be seen stays so."""
    to_output = matrices.load(layer.to_output)
    is_mirrored = matrices.determinant(to_output) < 0
    for k in range(len(stated)):
        source = stated[flip_idx[k] if is_mirrored else k]
        x, y = np.float64(source[0]), np.float64(source[1])
        u, v, depth = matrices.apply(to_output, x, y)
        is_shown = holds(as_box(layer.window_xyxy), x, y) or not recipe.augmenting
        if source[2] > 0 and is_shown and depth > 0 and holds(as_box(placed.view_xyxy), u / depth, v / depth):
            out[k, 0] = u / depth / frame_hw[1]
            out[k, 1] = v / depth / frame_hw[0]
            out[k, 2] = source[2]
