"""A generated pose dataset: stick figures that face the camera, so that only a correct mirror keeps left and right."""

from pathlib import Path

import cv2
import numpy as np

HEIGHT, WIDTH = 192, 256
# The head, the left and right hand, and the left and right foot, from the centre of a figure of size 1.
POSE = np.array([(0, -0.42), (0.36, -0.1), (-0.36, -0.1), (0.2, 0.45), (-0.2, 0.45)])
JOINTS = np.array([(0, 0.1), (0, -0.22), (0, -0.22), (0, 0.1), (0, 0.1)])
DATA_YAML = "train: images/train\nval: images/val\nnames: [figure]\nkpt_shape: [5, 3]\nflip_idx: [0, 2, 1, 4, 3]\n"


def write_figures(root, counts=(("train", 160), ("val", 48))):
    rng = np.random.default_rng(0)
    for split, count in counts:
        for kind in ("images", "labels"):
            Path(root, kind, split).mkdir(parents=True)
        for number in range(count):
            image = cv2.resize(rng.integers(0, 110, (4, 5, 3), np.uint8), (WIDTH, HEIGHT))
            rows = [_draw_figure(image, half, rng) for half in rng.permutation(2)[: rng.integers(1, 3)]]
            cv2.imwrite(f"{root}/images/{split}/{number}.jpg", image)
            Path(root, f"labels/{split}/{number}.txt").write_text("".join(rows))
    Path(root, "data.yaml").write_text(DATA_YAML)
    return Path(root)


def _draw_figure(image, half, rng):
    size = rng.uniform(80, 115)
    centre = np.array([(half + 0.5) * WIDTH / 2 + rng.uniform(-5, 5), rng.uniform(70, HEIGHT - 70)])
    points = centre + size * (POSE + rng.uniform(-0.07, 0.07, POSE.shape))
    colour = rng.integers(150, 256, 3).tolist()
    for point, joint in zip(points.round().astype(int), (centre + size * JOINTS).round().astype(int), strict=True):
        cv2.line(image, point.tolist(), joint.tolist(), colour, 5, cv2.LINE_AA)
    cv2.circle(image, points[0].round().astype(int).tolist(), 9, colour, -1, cv2.LINE_AA)
    low = (points.min(axis=0) - 9) / (WIDTH, HEIGHT)
    high = (points.max(axis=0) + 9) / (WIDTH, HEIGHT)
    keypoints = np.column_stack([points / (WIDTH, HEIGHT), np.full(len(points), 2)])
    return " ".join(f"{value:.6g}" for value in (0, *(low + high) / 2, *(high - low), *keypoints.ravel())) + "\n"
