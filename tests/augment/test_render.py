import os

import cv2
import numpy as np
import pytest

from tests.augment.oracle import by_kernel, by_opencv, planned, shift_hsv
from tests.conftest import ROOT
from tests.making import noise, run_python
from yoloprep import Augment

NO_COLOUR = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}
RNG = np.random.default_rng(0)
GRAINY = [RNG.integers(0, 256, (*size, 3), np.uint8) for size in [(120, 160), (160, 90), (160, 160), (33, 160)]]
MOST_ERROR, MEAN_ERROR = (2, 0.5) if cv2.__version__ >= "5" else (10, 1)  # OpenCV 4 warps in steps of 1/32 px


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"flipud": 0.5, "mosaic": 0.5},
        {"degrees": 180},
        {"shear": 20, "degrees": 10},
        {"perspective": 0.001},
        {"mixup": 1, "degrees": 5},
        {"mosaic": 0, "cut_mosaic": 0.5, "jitter": 0.4},
    ],
)
def test_geometry_is_within_2_levels_of_opencv_even_on_white_noise(settings):
    for position in range(20):
        samples, layers = planned(GRAINY, Augment(**NO_COLOUR, **settings), position, 150, 171)
        expected, doubtful = by_opencv(GRAINY, samples[0], layers[0], 150, 171)
        error = np.abs(by_kernel(GRAINY, samples, layers, 150, 171).astype(int) - expected)
        assert error[~doubtful].max() <= MOST_ERROR and error.mean() < MEAN_ERROR


def test_yolov4_colours_each_image_by_itself():
    images = [np.asarray(noise(seed, 160, 120)) for seed in range(4)]
    for position in range(10):
        samples, layers = planned(images, Augment.preset("v4", mixup=0.5), position, 160, 160)
        expected, doubtful = by_opencv(images, samples[0], layers[0], 160, 160)
        assert (
            np.abs(by_kernel(images, samples, layers, 160, 160).astype(int) - expected)[~doubtful].max() <= 8
        )  # the gains magnify
        gains = layers["hsv"][0, : samples["scene_starts"][0, -1]]
        assert len(np.unique(gains)) == gains.size and (np.abs(gains[:, 0]) <= 0.1).all()
        assert (np.abs(np.log(gains[:, 1:])) <= np.log(1.5)).all()


def test_a_mosaic_matches_a_pasted_canvas_warped_once():
    images = [np.asarray(noise(seed, 160, 120)) for seed in range(4)]
    for position in range(10):
        samples, layers = planned(images, Augment(**NO_COLOUR, degrees=30, shear=5), position, 160, 160)
        layers = layers[:, :4].copy()
        to_output = layers[0]["to_output"] @ np.diag([1 / 160, 1 / 120, 1])
        canvas, shift = np.full((960, 960, 3), 114, np.uint8), np.array([[1, 0, 320], [0, 1, 320], [0, 0, 1]])
        for layer, matrix in zip(layers[0], to_output, strict=True):
            left, top = np.rint((shift @ np.linalg.inv(to_output[0]) @ matrix)[:2, 2]).astype(int)
            x1, y1, x2, y2 = np.rint(layer["window_xyxy"] * [160, 120, 160, 120]).astype(int)
            canvas[top + y1 : top + y2, left + x1 : left + x2] = images[layer["image"]][y1:y2, x1:x2]
        half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        matrix = np.linalg.inv(half) @ to_output[0] @ np.linalg.inv(shift) @ half
        expected = cv2.warpPerspective(canvas, matrix, (160, 160), borderValue=(114,) * 3)
        assert np.abs(by_kernel(images, samples, layers, 160, 160).astype(int) - expected).mean() < 0.7


@pytest.mark.parametrize(
    "hsv", [(0, 1, 1), (0.015, 1.7, 0.6), (-0.015, 0.3, 1.4), (0.5, 2, 2), (-0.3, 0, 1), (0.999, 1, 0), (1e-9, 1, 1)]
)
def test_hsv_is_within_1_level_of_opencv_in_float(hsv):
    levels = np.array([0, 1, 2, *range(7, 250, 6), 254, 255], np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(len(levels), -1, 3)
    samples, layers = planned([cube], None, 0, *cube.shape[:2])
    samples["hsv"] = hsv
    assert np.abs(by_kernel([cube], samples, layers, *cube.shape[:2]).astype(int) - shift_hsv(cube, hsv)).max() <= 1


def test_extreme_plans_pass_under_bounds_checking():
    checking = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}  # most of its time is compiling
    done = run_python("-m", "pytest", "-q", "tests/augment/bounds.py", cwd=ROOT, env=os.environ | checking)
    assert done.returncode == 0, done.stdout
