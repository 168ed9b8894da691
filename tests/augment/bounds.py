"""Property tests that test_render.py runs in a process of their own, with Numba's bounds checking on."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.augment.oracle import by_kernel, planned
from yoloprep import Augment
from yoloprep.augment.kernel.jit import entry_point
from yoloprep.augment.kernel.lanes import gather_words, load, store
from yoloprep.augment.settings import recipe_of
from yoloprep.augment.targets.boxes import place_boxes
from yoloprep.model.instances import Instances

SIDES = st.sampled_from([1, 2, 10, 10, 15, 16, 17, 64, 97])
NAMES = "degrees translate scale shear perspective mixup flipud fliplr cut_mosaic jitter hsv_h hsv_s hsv_v hue exposure"
RANGES = {each.name: each.metadata["range"] for each in fields(Augment) if each.name in NAMES.split()}
AUGMENTS = st.none() | st.builds(
    Augment,
    mosaic=st.sampled_from([0, 0.5, 0.999]),
    stretch=st.booleans(),
    **{name: st.sampled_from(ends) | st.floats(*ends) for name, ends in RANGES.items()},
)


@entry_point
def touch(data, starts, at):
    store(data, at, load(data, at))
    store(np.empty(16, np.uint16), 0, gather_words(data, starts, 0)[0])


def test_the_checks_are_on_for_vectors_too():
    data = np.zeros(32, np.uint8)
    touch(data, np.full(16, 24, np.int32), 16)
    for start, at in ((25, 0), (0, 17), (0, -1)):
        with pytest.raises(IndexError):
            touch(data, np.full(16, start, np.int32), at)


@settings(max_examples=1500)
@given(
    st.lists(st.tuples(SIDES, SIDES), min_size=1, max_size=4),
    AUGMENTS,
    SIDES | st.just(1300),
    SIDES,
    st.integers(0, 2**62),
)
def test_any_plan_stays_in_bounds_and_its_boxes_in_the_frame(sizes, augment, height, width, seed):
    images = [np.full((*size, 3), 200, np.uint8) for size in sizes]
    samples, layers = planned(images, augment, 0, height, width, seed)
    by_kernel(images, samples, layers, height, width)
    samples["hsv"] = layers["hsv"] = 0, 1, 1
    pixels = by_kernel(images, samples, layers, height, width)
    assert pixels.min() >= 114 and pixels.max() <= 200

    count = 2 * len(images)
    xyxy = np.array([[0, 0, 1, 1], [0.4, 0.1, 0.6, 0.3]] * len(images), np.float32)
    triangles = np.array([[0.4, 0.1], [0.6, 0.1], [0.5, 0.3]] * len(images), np.float32)
    boxes = Instances(
        starts=np.arange(0, count + 1, 2),
        classes=np.zeros(count, np.int32),
        boxes_xyxy=xyxy,
        point_starts=np.arange(count + 1) // 2 * 3,
        points_xy=triangles,
        part_starts=np.arange(count + 1) // 2,
        part_spans=np.array([[0, 3]] * len(images), np.int32),
    )
    targets = place_boxes(recipe_of(augment), samples, layers, boxes, height, width)
    centres, sides = targets[:, 2:4], targets[:, 4:]
    assert (sides > 0).all() and (centres - sides / 2 > -1e-6).all() and (centres + sides / 2 < 1 + 1e-6).all()
