"""Datasets that need no download."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import cv2
import numpy as np
import simplejpeg

CLASSES = 80
GRAIN = 14  # it makes the files about as large as COCO's, and so as slow to decode
VALIDATION_IMAGES = 64
PICTURES_AT_ONCE = 128


def pictures(workspace, count, width=640, polygons=True):
    """Textured pictures with coloured shapes, and a data.yaml. Polygons serve both detection and segmentation."""
    root = workspace.folder / f"pictures-{count}-{width}"
    if root.exists():
        return root
    for folder in ("images/train", "images/val", "labels/train", "labels/val"):
        (root / folder).mkdir(parents=True)
    write = partial(_write_pictures, root, np.array([width, width * 3 // 4]), polygons)
    write("val", range(count, count + VALIDATION_IMAGES))
    shares = [range(count)[start : start + PICTURES_AT_ONCE] for start in range(0, count, PICTURES_AT_ONCE)]
    with ProcessPoolExecutor() as processes:
        list(processes.map(partial(write, "train"), shares))
    names = [f"class{number}" for number in range(CLASSES)]
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {names}\n")
    return root


def tiny_images(workspace, count):
    """Pictures of 32 px with two boxes each, all in one folder. One in a hundred is a copy of the one before it."""
    root = workspace.folder / f"tiny-{count}"
    if not root.exists():
        (root / "images").mkdir(parents=True)
        (root / "labels").mkdir()
        (root / "README.txt").write_text("Generated pictures.")
        with ProcessPoolExecutor() as processes:
            list(processes.map(partial(add_tiny_images, root), np.array_split(np.arange(count), count // 1000 + 1)))
    return root


def add_tiny_images(root, numbers):
    for number in map(int, numbers):
        seed = (number - (number % 100 == 99)) % 2**32
        pixels = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
        (root / f"images/picture_{number:012}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels))
        (root / f"labels/picture_{number:012}.txt").write_text("0 0.5 0.5 0.4 0.4\n1 0.3 0.3 0.2 0.2\n")


def _write_pictures(root, size_wh, polygons, split, numbers):
    cv2.setNumThreads(1)
    rng = np.random.default_rng(numbers.start)
    width, height = size_wh.tolist()
    grain = rng.normal(0, GRAIN, (2 * height, 2 * width, 1)).repeat(3, axis=2).astype(np.int16)
    for number in numbers:
        image = cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
        rows = [_draw_object(image, size_wh, polygons, rng) for _ in range(rng.integers(1, 14))]
        top, left = rng.integers((height, width))
        image = cv2.add(image, grain[top : top + height, left : left + width], dtype=cv2.CV_8U)
        cv2.imwrite(f"{root}/images/{split}/{number:07}.jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])
        (root / f"labels/{split}/{number:07}.txt").write_text("".join(rows))


def _draw_object(image, size_wh, as_polygon, rng):
    """Each class has a colour of its own. Returns the label's row."""
    class_id = int(rng.integers(CLASSES))
    radius = rng.uniform(0.03, 0.2) * size_wh[0]
    centre = rng.uniform(radius, size_wh - radius)
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    outline = centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radius * rng.uniform(0.7, 1, (24, 1))
    cv2.fillPoly(image, [outline.round().astype(np.int32)], [class_id * step % 256 for step in (37, 101, 173)])
    low = outline.min(axis=0)
    high = outline.max(axis=0)
    points = outline if as_polygon else np.array([(low + high) / 2, high - low])
    return " ".join([str(class_id), *(f"{value:.5f}" for value in (points / size_wh).ravel())]) + "\n"
