"""Datasets of realistic size, made by copying small public ones."""

import shutil
from pathlib import Path

import cv2
import numpy as np

import yoloprep


class Workspace:
    def __init__(self, data, folder):
        self.data, self.folder = Path(data), Path(folder)

    def dataset(self, name, count):
        root = self.folder / f"{name}-{count}"
        if not root.exists():
            self.add_copies(name, root, range(count))
        return root

    def add_copies(self, name, root, numbers):
        """Each copy gets a comment of its own, so that no two files are the same."""
        originals = sorted((self.data / name).glob("**/images/**/*.jpg"))
        for kind in ("images", "labels"):
            (root / kind).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            image = originals[number % len(originals)]
            data, comment = image.read_bytes(), b"\xff\xfe\x00\x0a%08d" % number
            at = 4 + int.from_bytes(data[4:6])
            (root / f"images/{number:07}.jpg").write_bytes(data[:at] + comment + data[at:])
            beside = image.with_suffix(".txt")
            for label in filter(Path.exists, (beside, Path("/labels/".join(str(beside).rsplit("/images/", 1))))):
                shutil.copyfile(label, root / f"labels/{number:07}.txt")

    def with_boxes(self, boxes, count):
        """COCO's images, with that many random boxes each. The first has one, since a dataset needs a label."""
        root, rng = self.folder / f"boxes-{boxes}-{count}", np.random.default_rng(0)
        if not root.exists():
            self.add_copies("coco128", root, range(count))
            for number in range(count):
                _write_boxes(root / f"labels/{number:07}.txt", max(boxes, int(number == 0)), rng)
        return root

    def crops(self, count):
        """All different: pieces of COCO's images with sides of 96 to 192 px, and up to 10 random boxes."""
        root, rng = self.folder / f"crops-{count}", np.random.default_rng(0)
        if not root.exists():
            (root / "images").mkdir(parents=True), (root / "labels").mkdir()
            photos = [cv2.imread(str(path)) for path in sorted(self.data.glob("coco128/images/*/*.jpg"))]
            for number in range(count):
                photo, (height, width) = photos[number % len(photos)], rng.integers(96, 193, 2)
                y, x = rng.integers(0, np.maximum(np.subtract(photo.shape[:2], (height, width)), 1))
                cv2.imwrite(str(root / f"images/{number:07}.jpg"), photo[y : y + height, x : x + width])
                _write_boxes(root / f"labels/{number:07}.txt", rng.integers(11), rng)
        return root

    def cache(self, name, count, **settings):
        cache = self.folder / "-".join(map(str, ["cache", name, count, *settings.values()]))
        if not cache.exists():
            yoloprep.build(self.dataset(name, count), cache, **settings)
        yoloprep.verify_cache(cache)  # reads it into memory, where the peer's cache is too
        return cache

    def built(self, name):
        yoloprep.build(self.data / name, self.folder / f"cache-{name}")
        return self.folder / f"cache-{name}"

    def empty(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).unlink(missing_ok=True)
        return self.folder / name


def _write_boxes(path, count, rng):
    boxes = rng.uniform([0.1, 0.1, 0.02, 0.02], [0.9, 0.9, 0.2, 0.2], (count, 4))
    path.write_text("".join("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(rng.integers(80), *box) for box in boxes))
