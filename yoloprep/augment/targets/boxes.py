"""Boxes through a plan: the same matrices that move the pixels."""

from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import compiled, entry_point
from yoloprep.augment.targets.hulls import NO_BOX, Box, as_box, hull_of_corners, hull_of_polygon, overlap, union
from yoloprep.model.instances import Instances


@entry_point
def place_boxes(
    recipe: Any, samples: np.ndarray, layers: np.ndarray, instances: Instances, height: int, width: int
) -> np.ndarray:
    """float32 (N, 6): sample, class, and the normalised centre and size of each box that passes the filter."""
    starts = instances.starts
    most = 0
    for i in range(len(samples)):
        for k in range(samples[i].layer_count):
            most += starts[layers[i, k].image + 1] - starts[layers[i, k].image]

    targets = np.empty((most, 6), np.float32)
    count = 0
    frame = 0.0, 0.0, float(width), float(height)
    for i in range(len(samples)):
        for k in range(samples[i].layer_count):
            layer = layers[i, k]
            for instance in range(starts[layer.image], starts[layer.image + 1]):
                x1, y1, x2, y2 = place_instance(recipe[0], layer, instances, instance, frame)
                if x1 < x2 and y1 < y2:
                    targets[count, 0] = i
                    targets[count, 1] = instances.classes[instance]
                    targets[count, 2] = (x1 + x2) / 2 / width
                    targets[count, 3] = (y1 + y2) / 2 / height
                    targets[count, 4] = (x2 - x1) / width
                    targets[count, 5] = (y2 - y1) / height
                    count += 1
    return targets[:count]


@compiled
def place_instance(recipe: Any, layer: Any, instances: Instances, instance: int, frame: Box) -> Box:
    """Its box in output pixels. That has no area if the layer does not show it, or if the filter drops it."""
    shown = overlap(as_box(instances.boxes_xyxy[instance]), as_box(layer.window_xyxy))
    if shown[0] >= shown[2] or shown[1] >= shown[3]:
        return NO_BOX
    to_output = matrices.load(layer.to_output)
    placed = overlap(hull_of_corners(shown, to_output), frame)
    if not recipe.augmenting:
        return placed

    parts = instances.part_spans[instances.part_starts[instance] : instances.part_starts[instance + 1]]
    if len(parts):
        points_xy = instances.points_xy[instances.point_starts[instance] :]
        hull = NO_BOX
        for k in range(len(parts)):
            hull = union(hull, hull_of_polygon(points_xy[parts[k, 0] : parts[k, 1]], shown, to_output, frame))
        placed = overlap(hull, placed)

    whole_area = (shown[2] - shown[0]) * (shown[3] - shown[1]) * layer.full_area
    least_area = whole_area * (recipe.min_polygon_area if len(parts) else recipe.min_box_area)
    return placed if _passes_filter(recipe, placed, least_area) else NO_BOX


@compiled
def _passes_filter(recipe: Any, box: Box, least_area: float) -> bool:
    width = box[2] - box[0]
    height = box[3] - box[1]
    return bool(
        min(width, height) > recipe.min_box_side
        and max(width / height, height / width) < recipe.max_box_aspect
        and width * height > least_area
    )
