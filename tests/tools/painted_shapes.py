"""Datasets whose pixels show exactly their labels: for masks, for poses and for oriented boxes."""

import json

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as rle

from tests.making import COLOURS, encoded, write

SIZES_WH = [(320, 240), (240, 320), (320, 320), (320, 180)]
FINE = 8  # shapes are drawn this many times larger, and shrunk
# Each lies within a square of side 2 around the origin.
ARROW = np.array([(-0.9, -0.4), (0.1, -0.4), (0.1, -0.9), (0.95, 0), (0.1, 0.9), (0.1, 0.4), (-0.9, 0.4)])
TWO_BARS = np.array([[(x, -0.7), (x + 0.55, -0.7), (x + 0.55, 0.7), (x, 0.7)] for x in (-0.7, 0.15)])
RECTANGLE = np.array([(-0.85, -0.45), (0.85, -0.45), (0.85, 0.45), (-0.85, 0.45)])
DOTS = np.array([(-0.6, 0.15), (0.6, 0.15), (0, -0.15)])  # left in red, right in green, and the nose in blue


def mask_dataset(root, count=12):
    """COCO JSON. Red is a ring in RLE, green a polygon of two parts, and blue a concave polygon."""

    def draw(pixels, kind, place):
        if kind:
            parts = [place(part) for part in (TWO_BARS if kind == 1 else [ARROW])]
            _paint(pixels, parts, COLOURS[kind])
            return {"category_id": kind + 1, "segmentation": [part.ravel().tolist() for part in parts]}
        (centre, rim), (y, x) = place(np.array([(0, 0), (1, 0)])), np.indices(pixels.shape[:2]) + 0.5
        distance = np.hypot(x - centre[0], y - centre[1]) / np.linalg.norm(rim - centre)
        ring = (distance > 0.4) & (distance < 1)
        pixels[ring] = COLOURS[0]
        runs = rle.encode(np.asfortranarray(ring, np.uint8))
        return {"category_id": 1, "segmentation": runs | {"counts": runs["counts"].decode()}}

    categories = [{"id": number, "name": name} for number, name in enumerate(["ring", "bars", "arrow"], 1)]
    return _coco_dataset(root, count, draw, categories)


def pose_dataset(root, count=12):
    """COCO JSON, with outlines too. Each object is a grey rectangle with three dots."""

    def draw(pixels, _kind, place):
        _paint(pixels, [place(RECTANGLE)], (60, 60, 60))
        turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        for dot, colour in zip(place(DOTS), COLOURS, strict=True):
            _paint(pixels, [dot + 4 * np.column_stack([np.cos(turns), np.sin(turns)])], colour)
        keypoints = np.column_stack([place(DOTS), [2, 1, 2]]).ravel().tolist()
        return {"category_id": 1, "segmentation": [place(RECTANGLE).ravel().tolist()], "keypoints": keypoints}

    return _coco_dataset(root, count, draw, [{"id": 1, "name": "face", "keypoints": ["left_eye", "right_eye", "nose"]}])


def obb_dataset(root, count=12):
    """YOLO text, with a turned rectangle of each colour."""

    def draw(pixels, kind, place):
        _paint(pixels, [place(RECTANGLE)], COLOURS[kind])
        return " ".join(map(str, [kind, *(place(RECTANGLE) / pixels.shape[1::-1]).ravel()]))

    files = {"data.yaml": "train: images\nval: images\nnames: [r, g, b]"}
    for name, image, rows in _images(count, draw):
        files |= {f"images/{name}.png": image, f"labels/{name}.txt": "\n".join(rows)}
    return write(root, files)


def _coco_dataset(root, count, draw, categories):
    files = {}
    document = {"images": [], "annotations": [], "categories": categories}
    for number, image, objects in _images(count, draw):
        files[f"{number}.png"] = image
        document["images"].append({"id": number, "file_name": f"{number}.png"})
        document["annotations"] += [each | {"image_id": number} for each in objects]
    return write(root, files | {"coco.json": json.dumps(document)})


def _images(count, draw):
    """Three objects an image, each turned at random in a quarter of its own."""
    rng = np.random.default_rng(0)
    for number in range(count):
        size_wh = np.array(SIZES_WH[number % len(SIZES_WH)])
        pixels = np.zeros((*size_wh[::-1], 3), np.uint8)
        objects = []
        for kind, quarter in enumerate(rng.permutation(4)[:3]):
            centre = (np.array([quarter % 2, quarter // 2]) + 0.5) * size_wh / 2
            angle = rng.uniform(0, 2 * np.pi)
            matrix = 0.22 * size_wh.min() * np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
            objects.append(draw(pixels, kind, lambda points, matrix=matrix, centre=centre: points @ matrix + centre))
        yield number, encoded(Image.fromarray(pixels), "PNG"), objects


def _paint(pixels, polygons, colour):
    height, width = pixels.shape[:2]
    fine = np.zeros((FINE * height, FINE * width), np.uint8)
    cv2.fillPoly(fine, [np.floor(FINE * polygon).astype(np.int32) for polygon in polygons], 255)
    cover = cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)
    where = cover > 0
    pixels[where] = pixels[where] + cover[where, None] / 255 * np.subtract(colour, pixels[where].astype(int))
