"""Boxes through a plan: the same matrices that move the pixels."""

from typing import Any

import numpy as np

from yoloprep.augment import matrices
from yoloprep.augment.kernel.jit import compiled
from yoloprep.augment.targets.hulls import (
    NO_BOX,
    Box,
    area,
    as_box,
    hull_of_corners,
    hull_of_polygon,
    overlap,
    union,
)
from yoloprep.model.instances import Instances


@compiled
def shown_box(layer: Any, instances: Instances, instance: int) -> Box:
    """The part of its box that the layer shows, in the source's unit square."""
    return overlap(as_box(instances.boxes_xyxy[instance]), as_box(layer.window_xyxy))


@compiled
def parts_of(instances: Instances, instance: int) -> tuple[np.ndarray, np.ndarray]:
    """The spans of its polygon's parts, and the points that they count in."""
    spans = instances.part_spans[instances.part_starts[instance] : instances.part_starts[instance + 1]]
    return spans, instances.points_xy[instances.point_starts[instance] :]


@compiled
def place_instance(recipe: Any, layer: Any, instances: Instances, instance: int, view: Box) -> Box:
    """Its box in output pixels. That has no area if the layer does not show it, or if the filter drops it."""
    shown = shown_box(layer, instances, instance)
    if not area(shown):
        return NO_BOX
    to_output = matrices.load(layer.to_output)
    placed = overlap(hull_of_corners(shown, to_output), view)
    if not (recipe.augmenting and area(placed)):
        return placed

    parts, points_xy = parts_of(instances, instance)
    if len(parts):
        hull = NO_BOX
        for k in range(len(parts)):
            hull = union(hull, hull_of_polygon(points_xy[parts[k, 0] : parts[k, 1]], shown, to_output, view))
        placed = overlap(hull, placed)

    whole_area = area(shown) * layer.full_area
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


@compiled
def write_targets(placed: np.ndarray, instances: Instances, height: int, width: int, targets: np.ndarray) -> None:
    """(N, 6): the sample, the class, and the normalised centre and size."""
    for row in range(len(placed)):
        x1, y1, x2, y2 = as_box(placed[row].box_xyxy)
        targets[row, 0] = placed[row].sample
        targets[row, 1] = instances.classes[placed[row].instance]
        targets[row, 2] = (x1 + x2) / 2 / width
        targets[row, 3] = (y1 + y2) / 2 / height
        targets[row, 4] = (x2 - x1) / width
        targets[row, 5] = (y2 - y1) / height
