"""Which objects a sample shows, and where. That also settles what is pasted, and where a cutmix goes."""

from typing import Any

import numpy as np

from yoloprep.augment.kernel.jit import compiled
from yoloprep.augment.layout import CUT_SCENE, CUTS, SCENES
from yoloprep.augment.targets.boxes import parts_of, place_instance, shown_box
from yoloprep.augment.targets.hulls import NO_BOX, Box, area, as_box, overlap, store_box
from yoloprep.model.instances import Instances

MOST_COVERED = 0.3  # of any object's box, by one that is pasted
LEAST_IN_CUT = 0.1  # of a box, for its object to come with a cutmix
LEAST_OUTLINE_IN_CUT = 0.01


@compiled
def most_placed(samples: np.ndarray, layers: np.ndarray, instances: Instances) -> int:
    most = 0
    for i in range(len(samples)):
        for k in range(samples[i].scene_starts[SCENES]):
            most += instances.starts[layers[i, k].image + 1] - instances.starts[layers[i, k].image]
    return most


@compiled
def place_sample(
    recipe: Any, sample: Any, layers: np.ndarray, instances: Instances, frame: Box, out: np.ndarray
) -> int:
    """Fills the first rows of `out`, which are PLACED, and returns how many."""
    count = 0
    for scene in range(SCENES):
        first = count
        count += _place_scene(recipe, sample, scene, layers, instances, frame, out[first:])
        if scene == CUT_SCENE and first < count:
            cut = _free_cut(sample, out[:first])
            count = first + _keep_within(recipe, layers, instances, cut, out[first:count])
            if first < count:
                for side in range(4):
                    sample.cut_xyxy[side] = int(cut[side])
    return count


@compiled
def _place_scene(
    recipe: Any, sample: Any, scene: int, layers: np.ndarray, instances: Instances, frame: Box, out: np.ndarray
) -> int:
    count = 0
    own_count = 0  # the candidates for pasting come after these
    for k in range(sample.scene_starts[scene], sample.scene_starts[scene + 1]):
        layer = layers[k]
        for instance in range(instances.starts[layer.image], instances.starts[layer.image + 1]):
            if layer.is_pasted and not len(parts_of(instances, instance)[0]):
                continue
            box = place_instance(recipe, layer, instances, instance, frame)
            # Mirrored objects are chosen before the warp, so also those that it takes out of view.
            rival = _on_plane(layer, shown_box(layer, instances, instance)) if recipe.pastes_mirrored else box
            if area(rival):
                placed = out[count]
                placed.scene = scene
                placed.layer = k
                placed.instance = instance
                placed.rank = 0.0
                store_box(box, placed.box_xyxy)
                store_box(frame, placed.view_xyxy)
                store_box(rival, placed.rival_xyxy)
                count += 1
        if not layer.is_pasted:
            own_count = count
    _choose_pasted(recipe.copy_paste, out[:own_count], out[own_count:count])
    return _drop_empty(out[:count])


@compiled
def _on_plane(layer: Any, box: Box) -> Box:
    if not area(box):
        return NO_BOX
    left, top, width, height = as_box(layer.place_xywh)
    x1 = left + box[0] * width
    x2 = left + box[2] * width
    return min(x1, x2), top + box[1] * height, max(x1, x2), top + box[3] * height


@compiled
def _choose_pasted(share: float, objects: np.ndarray, candidates: np.ndarray) -> None:
    """That share of those that cover little of any object, the least covering first. The others lose their boxes."""
    eligible = 0
    for i in range(len(candidates)):
        box = as_box(candidates[i].rival_xyxy)
        covered = 0.0
        for j in range(len(objects)):
            other = as_box(objects[j].rival_xyxy)
            covered = max(covered, area(overlap(box, other)) / area(other))
        candidates[i].rank = covered
        eligible += covered < MOST_COVERED
    wanted = round(share * eligible)
    for i in range(len(candidates)):
        ahead = 0
        for j in range(len(candidates)):
            ahead += (candidates[j].rank, j) < (candidates[i].rank, i)
        if ahead >= wanted:
            store_box(NO_BOX, candidates[i].box_xyxy)


@compiled
def _free_cut(sample: Any, objects: np.ndarray) -> Box:
    """The first of the sample's rectangles that touches no object."""
    for attempt in range(CUTS):
        cut = as_box(sample.cuts_xyxy[attempt])
        touched = 0.0
        for j in range(len(objects)):
            touched += area(overlap(cut, as_box(objects[j].box_xyxy)))
        if area(cut) and not touched:
            return cut
    return NO_BOX


@compiled
def _keep_within(recipe: Any, layers: np.ndarray, instances: Instances, cut: Box, objects: np.ndarray) -> int:
    for j in range(len(objects)):
        placed = objects[j]
        whole = as_box(placed.box_xyxy)
        least = LEAST_OUTLINE_IN_CUT if len(parts_of(instances, placed.instance)[0]) else LEAST_IN_CUT
        box = NO_BOX
        if area(overlap(whole, cut)) >= least * area(whole):
            box = place_instance(recipe, layers[placed.layer], instances, placed.instance, cut)
        store_box(box, placed.box_xyxy)
        store_box(cut, placed.view_xyxy)
    return _drop_empty(objects)


@compiled
def _drop_empty(objects: np.ndarray) -> int:
    count = 0
    for j in range(len(objects)):
        if area(as_box(objects[j].box_xyxy)):
            objects[count] = objects[j]
            count += 1
    return count
