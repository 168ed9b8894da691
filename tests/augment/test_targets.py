"""Boxes against painted pixels."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import yoloprep
from tests.making import encoded, plain_files, write
from yoloprep import Augment

NO_COLOUR = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0, "hue": 0, "saturation": 1, "exposure": 1}
NO_FILTER = {"min_box_side": 0, "min_box_area": 0, "max_box_aspect": float("inf")}


def painted(image, kind):
    channels = image.numpy().astype(int)
    return channels[kind] - np.delete(channels, kind, 0).max(0) > 127


def painted_boxes(image, kind):
    """The corners of each patch of this class's colour."""
    stats = cv2.connectedComponentsWithStats(painted(image, kind).astype(np.uint8))[2][1:]
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])


def pixel_boxes(targets, height, width):
    centres, sides = targets[:, 2:4].numpy(), targets[:, 4:].numpy()
    return np.hstack([centres - sides / 2, centres + sides / 2]) * [width, height, width, height]


def covered(boxes, margin, height, width):
    """The pixels whose centres lie in any box, when it is grown by `margin`."""
    x, y = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    x1, y1, x2, y2 = (boxes + np.array([-1, -1, 1, 1]) * margin).T[..., None, None]
    return ((x1 <= x) & (x <= x2) & (y1 <= y) & (y <= y2)).any(0)


def assert_boxes_match_paint(loader, epochs=4):
    """Every pixel more than a pixel inside a box is painted, and none more than a pixel outside."""
    checked = 0
    for images, targets, _, _ in (batch for _ in range(epochs) for batch in loader):
        for index, kind in np.ndindex(len(images), 3):
            boxes = pixel_boxes(targets[(targets[:, 0] == index) & (targets[:, 1] == kind)], *images.shape[2:])
            paint = painted(images[index], kind)
            assert paint[covered(boxes, -1, *paint.shape)].all() and not paint[~covered(boxes, 1, *paint.shape)].any()
            checked += len(boxes)
    assert checked > 300


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("ultralytics", {}),
        ("ultralytics", {"flipud": 0.5, "translate": 0.3, "multi_scale": 0.5}),
        ("v5", {"mosaic": 0}),
        ("v3", {}),
        ("v4", {}),
        ("v4", {"stretch": False, "scale": 0.3}),
    ],
)
@pytest.mark.parametrize("rect", [False, True])
def test_boxes_lie_on_the_painted_edges(painted_cache, preset, settings, rect):
    augment = Augment.preset(preset, **NO_COLOUR, **NO_FILTER, **settings)
    assert_boxes_match_paint(yoloprep.create_dataloader(painted_cache, batch_size=4, augment=augment, rect=rect))


def test_mixup_shows_and_labels_both_scenes(painted_cache):
    augment = Augment(**NO_COLOUR, **NO_FILTER, mosaic=0, mixup=1, fill=0, scale=0.2, translate=0)
    weights = []
    for image, targets, _, shapes in yoloprep.ShardDataset(painted_cache, augment=augment):
        assert len(targets) == 6 and shapes is None
        for kind in range(3):
            boxes = pixel_boxes(targets[targets[:, 1] == kind], 160, 160)
            inside, near = covered(boxes, -1, 160, 160), covered(boxes, 1, 160, 160)
            assert (image[kind].numpy()[inside] > 25).all() and (image[kind].numpy()[~near] < 60).all()
        levels = np.bincount(image.numpy().ravel(), minlength=256)[60:200]
        weights.append((60 + levels.argmax()) / 255)
    assert np.mean(weights) == pytest.approx(0.5, abs=0.04) and np.std(weights) == pytest.approx(0.062, abs=0.025)


def test_polygons_give_tight_boxes_when_turned_and_cut_off(tmp_path):
    corners = np.array([(20, 100), (150, 15), (300, 130), (170, 225)])
    pixels = cv2.fillPoly(np.zeros((240, 320, 3), np.uint8), [corners], (255, 0, 0))
    row = "0 " + " ".join(map(str, ((corners + 0.5) / [320, 240]).ravel()))
    write(tmp_path / "data", {"a.png": encoded(Image.fromarray(pixels), "PNG"), "a.txt": row})
    yoloprep.build(tmp_path / "data", tmp_path / "cache", img_size=320)
    augment = Augment(**NO_COLOUR, mosaic=0, degrees=180, shear=5, scale=0.6, translate=0.5)
    dataset, errors = yoloprep.ShardDataset(tmp_path / "cache", augment=augment), []
    for epoch in range(200):
        dataset.set_epoch(epoch)
        image, targets, _, _ = dataset[0]
        errors += [np.abs(painted_boxes(image, 0)[0] - box).max() for box in pixel_boxes(targets, 320, 320)]
    assert len(errors) > 180 and np.median(errors) < 1.5 and np.percentile(errors, 95) < 4  # paint is blunt at a tip


def test_letterboxed_boxes_lie_on_the_painted_edges(painted_cache):
    assert_boxes_match_paint(yoloprep.create_dataloader(painted_cache, batch_size=4, rect=True, pad=0.5))


def test_turned_boxes_are_the_hull_of_their_paint(painted_cache):
    augment = Augment(**NO_COLOUR, mosaic=0, degrees=180, shear=10, perspective=0.001, translate=0, scale=0.2)
    dataset, checked = yoloprep.ShardDataset(painted_cache, augment=augment), 0
    for image, targets, _, _ in dataset:
        for kind, box in zip(targets[:, 1].int().tolist(), pixel_boxes(targets, 160, 160), strict=True):
            if box.min() > 1 and box.max() < 159:
                assert np.abs(painted_boxes(image, kind)[0] - box).max() <= 2
                checked += 1
    assert checked > 50


def test_the_filter_drops_thin_long_and_mostly_hidden_boxes(tmp_path):
    rows = ["0 0.5 0.5 0.004 0.1", "1 0.5 0.5 0.9 0.008", "2 0.5 0.5 0.01 0.01", "3 0.1 0.5 0.2 0.2"]
    write(tmp_path / "data", plain_files(1) | {"labels/0.txt": "\n".join(rows)})
    yoloprep.build(tmp_path / "data", tmp_path / "cache", img_size=400)
    assert len(yoloprep.ShardDataset(tmp_path / "cache")[0].targets) == 4

    still = yoloprep.ShardDataset(tmp_path / "cache", augment=Augment(mosaic=0, scale=0, translate=0))
    assert still[0].targets[:, 1].tolist() == [2, 3]  # 1.6 px wide; 360 x 2.4 px

    moving, shares = yoloprep.ShardDataset(tmp_path / "cache", augment=Augment(mosaic=0, scale=0, translate=0.25)), []
    for epoch in range(600):
        moving.set_epoch(epoch)
        targets = moving[0].targets
        shares += (targets[targets[:, 1] == 3, 4] / 0.2).tolist()
    assert len(shares) < 600 and 0.1 < min(shares) < 0.13


LEFT, RIGHT = [10, 100, 40, 100, 40, 140, 10, 140], [280, 100, 310, 100, 310, 140, 280, 140]
TWO_PARTS = {
    "coco.json": json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 1, "name": "red"}],
            "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [LEFT, RIGHT]}],
        }
    ),
    # As converters join the parts for YOLO text: there and back along one line.
    "a.txt": "0 "
    + " ".join(map(str, (np.reshape([*LEFT[:6], *RIGHT, *RIGHT[:2], *LEFT[4:]], (-1, 2)) / [320, 240]).ravel())),
}


@pytest.mark.parametrize("label", TWO_PARTS)
def test_the_bridge_between_two_parts_of_a_polygon_gets_no_box(tmp_path, label):
    pixels = np.zeros((240, 320, 3), np.uint8)
    pixels[100:140, 10:40] = pixels[100:140, 280:310] = 255, 0, 0
    write(tmp_path / "data", {"a.png": encoded(Image.fromarray(pixels), "PNG"), label: TWO_PARTS[label]})
    yoloprep.build(tmp_path / "data", tmp_path / "cache", img_size=320)
    augment = Augment(**NO_COLOUR, mosaic=0, degrees=45, scale=0.9, translate=0.5, min_box_side=4)
    dataset = yoloprep.ShardDataset(tmp_path / "cache", augment=augment)
    errors = []
    for epoch in range(300):
        dataset.set_epoch(epoch)
        image, targets, _, _ = dataset[0]
        for box in pixel_boxes(targets, 320, 320):
            patches = painted_boxes(image, 0)
            assert len(patches), epoch
            errors.append(np.abs(np.r_[patches[:, :2].min(0), patches[:, 2:].max(0)] - box).max())
    assert len(errors) > 150
    assert np.percentile(errors, 98) < 8  # a sliver of a part leaves no paint
