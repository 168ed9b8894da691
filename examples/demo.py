"""Make a small dataset with a few faults, build it, iterate an epoch, and write a preview and a report.

python examples/demo.py [FOLDER]
"""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import yoloprep
from yoloprep.cli.main import main as yoloprep_command

NAMES = ["disc", "star", "triangle"]


def outline_of(name):
    """The corners of a shape within the square from (0, 0) to (1, 1)."""
    radii = {"disc": [0.5] * 32, "star": [0.5, 0.22] * 5, "triangle": [0.5] * 3}[name]
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return 0.5 + np.column_stack([radii * np.sin(angles), radii * -np.cos(angles)])


def paint_scene(rng):
    """An image of shapes on a soft background, and a YOLO row with the polygon of each."""
    width, height = [(800, 600), (600, 800), (960, 540), (700, 700)][rng.integers(4)]
    image = Image.fromarray(rng.integers(20, 130, (3, 3, 3), np.uint8)).resize((width, height), Image.BICUBIC)
    pen = ImageDraw.Draw(image)
    rows = []
    for cell in rng.permutation(6)[: rng.integers(2, 6)]:  # a grid of 3 by 2 keeps the shapes apart
        kind = rng.integers(len(NAMES))
        side = rng.integers(120, 195)
        colour = tuple(rng.integers(110, 256, 3).tolist())
        left = cell % 3 * width // 3 + rng.integers(width // 3 - side)
        top = cell // 3 * height // 2 + rng.integers(height // 2 - side)
        polygon = outline_of(NAMES[kind]) * side + (left, top)
        pen.polygon(polygon.ravel().tolist(), colour)
        points = " ".join(f"{value:.5f}" for value in (polygon / (width, height)).ravel())
        rows.append(f"{kind} {points}\n")
    return image, rows


def make_dataset(root):
    rng = np.random.default_rng(0)
    for split, count in (("train", 96), ("val", 24)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            image, rows = paint_scene(rng)
            image.save(root / f"images/{split}/{number:03}.jpg", quality=90)
            (root / f"labels/{split}/{number:03}.txt").write_text("".join(rows))
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {NAMES}\n")
    add_faults(root)


def add_faults(root):
    images = root / "images/train"
    labels = root / "labels/train"
    # Two failed downloads: an error page, and a JPEG without its end.
    (images / "001.jpg").write_text("<html>404 Not Found</html>")
    (images / "002.jpg").write_bytes((images / "002.jpg").read_bytes()[:-500])
    # A class's name in place of its number, rows that are written twice, and a label without an image.
    (labels / "003.txt").write_text("disc 0.5 0.5 0.2 0.2\n")
    (labels / "004.txt").write_text((labels / "004.txt").read_text() * 2)
    (labels / "lost.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    # A smaller copy of a training image among the validation images.
    Image.open(images / "005.jpg").reduce(2).save(root / "images/val/000.jpg", quality=60)
    (root / "labels/val/000.txt").write_text((labels / "005.txt").read_text())


def main(folder):
    make_dataset(folder / "dataset")
    if status := yoloprep_command(["build", str(folder / "dataset/data.yaml"), "-o", str(folder / "cache")]):
        sys.exit(status)

    print("Drawing the first batch. On a new install this compiles the renderer, once.")
    turned = yoloprep.Augment(degrees=20)
    yoloprep.preview(folder / "cache", folder / "batch.png", count=6, img_size=320, augment=turned, seed=1)
    yoloprep.report(folder / "cache", folder / "report.html")
    loader = yoloprep.create_dataloader(folder / "cache", "train", batch_size=8, augment=yoloprep.Augment())
    started = time.perf_counter()
    images = sum(len(batch.images) for batch in loader)
    print(f"An epoch of {images} augmented images took {time.perf_counter() - started:.2f} s.")
    print(f"See {folder / 'batch.png'} and {folder / 'report.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))
