"""Property tests that test_render.py runs in a process of their own, with Numba's bounds checking on."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.augment.oracle import by_kernel, in_memory, planned
from yoloprep import Augment
from yoloprep.augment.execute import Work
from yoloprep.augment.kernel.jit import entry_point
from yoloprep.augment.kernel.lanes import WIDTH, gather_words, load, store
from yoloprep.augment.settings import recipe_of
from yoloprep.model.instances import Instances
from yoloprep.training.tasks import TargetFormat

SIDES = st.sampled_from([1, 2, 10, 10, 15, 16, 17, 31, 33, 64, 97])
NAMES = """
    degrees translate scale shear perspective mixup cutmix copy_paste flipud fliplr bgr cut_mosaic jitter
    hsv_h hsv_s hsv_v hue exposure
"""
RANGES = {each.name: each.metadata["range"] for each in fields(Augment) if each.name in NAMES.split()}
AUGMENTS = st.none() | st.builds(
    Augment,
    mosaic=st.sampled_from([0, 0.5, 0.999]),
    stretch=st.booleans(),
    copy_paste_mode=st.sampled_from(["flip", "mixup"]),
    **{name: st.sampled_from(ends) | st.floats(*ends) for name, ends in RANGES.items()},
)


@entry_point
def touch(data, starts, at):
    store(data, at, load(data, at))
    store(np.empty(WIDTH, np.uint16), 0, gather_words(data, starts, 0)[0])


def test_the_checks_are_on_for_vectors_too():
    data = np.zeros(2 * WIDTH, np.uint8)
    touch(data, np.full(WIDTH, len(data) - 8, np.int32), WIDTH)
    for start, at in ((len(data) - 7, 0), (0, WIDTH + 1), (0, -1)):
        with pytest.raises(IndexError):
            touch(data, np.full(WIDTH, start, np.int32), at)


@settings(max_examples=800)
@given(
    st.lists(st.tuples(SIDES, SIDES), min_size=1, max_size=4),
    AUGMENTS,
    SIDES | st.just(1300),
    SIDES,
    st.integers(0, 2**62),
    st.sampled_from([3, 3, 1, 2, 10]),
)
def test_any_plan_stays_in_bounds(sizes, augment, height, width, seed, channels):
    images = [np.full((*size, channels), 200, np.uint8) for size in sizes]
    samples, layers = planned(images, augment, 0, height, width, seed)
    by_kernel(images, samples, layers, height, width)
    samples["hsv"] = layers["hsv"] = 0, 1, 1
    pixels = by_kernel(images, samples, layers, height, width)
    assert pixels.min() >= 114 and pixels.max() <= 200


def scribbles(rng, image_count, objects_each, points_each):
    """Polygons of random points, which cross themselves and leave their images."""
    count = image_count * objects_each
    centres = rng.uniform(0.05, 0.95, (count, 1, 2))
    reaches = rng.choice([1e-5, 0.02, 0.3, 2], (count, 1, 2))
    points = (centres + reaches * rng.uniform(-1, 1, (count, points_each, 2))).astype(np.float32)
    points[:, :1] = centres
    return Instances(
        starts=np.arange(0, count + 1, objects_each),
        classes=np.arange(count, dtype=np.int32),
        boxes_xyxy=np.hstack([points.min(1), points.max(1)]).clip(0, 1),
        point_starts=np.arange(count + 1) * points_each,
        points_xy=points.reshape(-1, 2),
        part_starts=np.arange(count + 1),
        part_spans=np.array([[0, points_each]] * count, np.int32),
        keypoints=np.dstack([points[:, :3], rng.integers(0, 3, (count, 3))]).astype(np.float32),
    )


def executed(target_format, augment, instances, height, width, seed):
    images = [np.full((17, 10 + number, 3), 200, np.uint8) for number in range(instances.sample_count)]
    samples, layers = planned(images, augment, 0, height, width, seed)
    _held, addresses, stored_hw = in_memory(images, layers)
    out = np.empty((1, 3, height, width), np.uint8)
    targets, shapes = target_format.execute(
        Work(recipe_of(augment), samples, layers, instances, addresses, stored_hw, out, (0, 1, 2))
    )
    centres, sides = targets[:, 2:4], targets[:, 4:]
    assert (sides > 0).all()
    assert (centres - sides / 2 > -1e-6).all()
    assert (centres + sides / 2 < 1 + 1e-6).all()
    return targets, shapes


FRAME_SIDES = st.sampled_from([16, 17, 63, 64, 65, 128, 257])
CROWDS = st.sampled_from([(1, 3), (3, 4), (5, 12), (5, 12), (300, 4), (1, 10_000)])  # objects an image, and points
SEEDS = st.integers(0, 2**62)


@settings(max_examples=200)
@given(AUGMENTS, CROWDS, FRAME_SIDES, FRAME_SIDES, st.sampled_from([1, 2, 3, 4, 16]), st.booleans(), SEEDS)
def test_any_masks_lie_in_their_boxes_and_make_up_their_map(augment, crowd, height, width, ratio, is_fat, seed):
    instances = scribbles(np.random.default_rng(seed), 2, *crowd)
    rule = "ultralytics" if is_fat else "centres"
    targets, masks = executed(TargetFormat("segment", ratio, False, rule), augment, instances, height, width, seed)
    in_order, maps = executed(TargetFormat("segment", ratio, True, rule), augment, instances, height, width, seed)

    assert masks.shape == (len(targets), height // ratio, width // ratio)
    x = (np.arange(width // ratio) + 0.5) / (width // ratio)
    y = (np.arange(height // ratio)[:, None] + 0.5) / (height // ratio)
    centre_x, centre_y, across, down = targets[:, 2:].T[..., None, None]
    is_near = (abs(x - centre_x) < across / 2 + 2 * ratio / width) & (abs(y - centre_y) < down / 2 + 2 * ratio / height)
    assert not masks[~is_near].any()

    largest_first = np.argsort(-masks.sum((1, 2), np.int64), kind="stable")
    assert np.array_equal(in_order, targets[largest_first])
    numbers = np.arange(1, len(masks) + 1, dtype=np.int16)[:, None, None]
    assert np.array_equal(maps[0], (masks[largest_first] * numbers).max(0, initial=0))


@settings(max_examples=200)
@given(AUGMENTS, st.sampled_from([1, 5, 300]), FRAME_SIDES, FRAME_SIDES, SEEDS)
def test_any_keypoints_and_rotated_boxes_are_in_range(augment, objects_each, height, width, seed):
    instances = scribbles(np.random.default_rng(seed), 2, objects_each, 4)
    pose = TargetFormat("pose", keypoint_count=3, flip_idx=(0, 2, 1))
    targets, keypoints = executed(pose, augment, instances, height, width, seed)
    assert keypoints.shape == (len(targets), 3, 3)
    assert (np.abs(keypoints[..., :2] - 0.5) < 0.5 + 1e-5).all()
    assert not keypoints[keypoints[..., 2] == 0].any()

    same_targets, boxes = executed(TargetFormat("obb"), augment, instances, height, width, seed)
    assert np.array_equal(same_targets, targets)
    assert np.isfinite(boxes).all()
    assert ((boxes[:, 2] >= boxes[:, 3]) & (boxes[:, 3] > 0)).all()
    assert ((boxes[:, 4] >= -np.pi / 4) & (boxes[:, 4] < 3 * np.pi / 4)).all()
