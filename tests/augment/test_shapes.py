"""Masks, keypoints and oriented boxes against painted pixels."""

import cv2
import numpy as np
import pytest

import yoloprep
from tests.augment.test_targets import NO_COLOUR, NO_FILTER, painted, pixel_boxes
from yoloprep import Augment, ShardDataset
from yoloprep.augment.presets import NO_GEOMETRY_OR_COLOUR as STILL

TURNED = {"degrees": 180, "flipud": 0.5}
RECIPES = {
    "default": {},
    "turned": TURNED,
    "mirrored-pasting": TURNED | {"copy_paste": 1},
    "pasting-from-another": TURNED | {"copy_paste": 1, "copy_paste_mode": "mixup"},
    "cutmix": {"mosaic": 0, "scale": (0.4, 0.7), "translate": 0.4, "cutmix": 1},
    "darknet": {"mosaic": 0, "cut_mosaic": 0.5, "jitter": 0.2, "scale": 0, "translate": 0},
}
BENT = {"bent": {"degrees": 30, "shear": 10, "perspective": 0.0005, "multi_scale": 0.3}}


def samples(cache, task, settings, epochs=4, **options):
    """Each sample's image, its targets, and its part of the task's field."""
    augment = Augment(**NO_COLOUR | NO_FILTER | settings, min_polygon_area=0)
    loader = yoloprep.create_dataloader(cache, batch_size=4, task=task, augment=augment, **options)
    for batch in (batch for _ in range(epochs) for batch in loader):
        field = next(each for each in (batch.masks, batch.keypoints, batch.rotated_boxes) if each is not None)
        for index, image in enumerate(batch.images):
            rows = batch.targets[:, 0] == index
            yield image, batch.targets[rows], field[index if field.dtype.itemsize == 2 else rows].numpy()


def iou(a, b):
    return (a & b).sum() / max((a | b).sum(), 1)


@pytest.mark.parametrize("recipe", RECIPES | BENT)
def test_masks_agree_with_the_pixels(task_caches, recipe):
    scores = []
    options = {"mask_ratio": 1, "overlap_mask": False}
    for image, targets, masks in samples(task_caches["segment"], "segment", (RECIPES | BENT)[recipe], **options):
        for kind in range(3):
            paint = image[kind].numpy() > np.maximum(np.delete(image.numpy(), kind, 0).max(0), 127)
            masked = masks[targets[:, 1].numpy() == kind].any(0)
            if max(paint.sum(), masked.sum()) > 800:
                scores.append(iou(paint, masked))
    assert len(scores) > 60
    assert min(scores) > 0.97


@pytest.mark.parametrize("ratio", [2, 4, 5])
def test_a_map_numbers_the_rows_at_its_own_size(task_caches, ratio):
    scores = []
    for image, targets, rows in samples(task_caches["segment"], "segment", TURNED, mask_ratio=ratio):
        small = cv2.resize(image.permute(1, 2, 0).numpy(), rows.shape[::-1])
        classes = np.append(-1, targets[:, 1])[rows]
        scores += [iou(small[..., kind] > 127, classes == kind) for kind in range(3) if (classes == kind).sum() > 100]
        areas = np.bincount(rows.ravel(), minlength=len(targets) + 1)[1:]
        assert (np.diff(areas) <= 0).all()
    assert len(scores) > 60
    assert np.mean(scores) > 0.98


@pytest.mark.parametrize("mode", ["flip", "mixup"])
def test_copy_paste_is_the_share_that_is_pasted_and_hides_what_lies_below(task_caches, mode):
    counts = []
    lost = 0
    for share in (0, 0.5, 1):
        settings = {"copy_paste": share, "copy_paste_mode": mode, "scale": (0.5, 0.5), "translate": 0}
        drawn = list(samples(task_caches["segment"], "segment", settings, mask_ratio=1, overlap_mask=False))
        counts.append(sum(len(targets) for _, targets, _ in drawn))
        assert all(masks.sum(0).max(initial=0) <= 1 for _, _, masks in drawn)
        lost += sum(_touching_pairs(masks) for _, _, masks in drawn)
    assert counts[2] > 1.2 * counts[0]
    assert (counts[1] - counts[0]) / (counts[2] - counts[0]) == pytest.approx(0.5, abs=0.15)
    assert lost > 5


def _touching_pairs(masks):
    """The shapes lie well apart, unless one was pasted over another."""
    grown = [cv2.dilate(mask, np.ones((3, 3), np.uint8)) for mask in masks]
    return int(len(grown) and np.sum(grown, axis=0).max() > 1)


def test_cutmix_fills_a_rectangle_that_touches_no_object(task_caches):
    settings = STILL | {"scale": (0.4, 0.4), "translate": 0.4}
    pairs = zip(
        samples(task_caches["segment"], "segment", settings | {"cutmix": 1e-9}, overlap_mask=False),
        samples(task_caches["segment"], "segment", settings | {"cutmix": 1}, overlap_mask=False),
        strict=True,
    )
    mixed = 0
    for (plain, own, _), (image, targets, _) in pairs:
        assert targets[: len(own)].equal(own)
        changed = (plain != image).any(0).numpy()
        assert changed.any() == (len(targets) > len(own))
        for x1, y1, x2, y2 in pixel_boxes(own, 320, 320).round().astype(int):
            assert not changed[y1:y2, x1:x2].any()
        mixed += changed.any()
    assert mixed > 10


@pytest.mark.parametrize("recipe", RECIPES | BENT)
def test_keypoints_lie_on_their_dots_and_a_mirror_swaps_them(task_caches, recipe):
    errors = []
    first_colours = []
    for image, _, keypoints in samples(task_caches["pose"], "pose", (RECIPES | BENT)[recipe]):
        dots = _dots(image)
        points = keypoints[..., :2] * image.shape[:0:-1]
        for own, visibility in zip(points, keypoints[..., 2], strict=True):
            distances = np.linalg.norm(own[:, None] - dots[:, 1:], axis=2)
            if not (visibility.all() and len(dots)):
                continue
            errors.append(distances.min(1).max())
            if errors[-1] < 1.5:
                colours = dots[distances.argmin(1), 0].tolist()
                assert (colours, visibility.tolist()) in [([0, 1, 2], [2, 1, 2]), ([1, 0, 2], [1, 2, 2])]
                (x1, y1), (x2, y2) = own[1:] - own[0]
                assert x1 * y2 - y1 * x2 < 0  # the left stays on the face's own left
                first_colours.append(colours[0])
    assert len(errors) > 40
    assert 0.2 < np.mean(first_colours) < 0.8
    assert np.median(errors) < 0.4
    # A dot's centre moves where a frame cuts it, and a pasted object may lie over it.
    assert np.percentile(errors, 85 if "pasting" in recipe else 95) < 1.5


def _dots(image):
    """Rows of the colour and the centre."""
    centres = [cv2.connectedComponentsWithStats(painted(image, kind).astype(np.uint8))[3][1:] for kind in range(3)]
    return np.vstack([np.insert(each + 0.5, 0, kind, axis=1) for kind, each in enumerate(centres)])


def test_keypoints_that_leave_the_frame_are_invisible(task_caches):
    hidden = 0
    for image, _, keypoints in samples(task_caches["pose"], "pose", TURNED):
        visible = keypoints[keypoints[..., 2] > 0]
        columns, rows = (visible[:, :2] * 320).clip(0, 319).astype(int).T
        assert (image.numpy()[:, rows, columns].max(0, initial=0) > 127).mean() > 0.8 or len(visible) < 5
        assert len(visible) <= len(_dots(image)) + 1
        hidden += (keypoints[..., 2] == 0).sum()
    assert hidden > 50


@pytest.mark.parametrize("recipe", ["default", "turned", "cutmix", "darknet"])
def test_oriented_boxes_hug_their_rectangles(task_caches, recipe):
    gaps = []
    for image, targets, boxes in samples(task_caches["obb"], "obb", RECIPES[recipe]):
        for kind in range(3):
            points = np.argwhere(painted(image, kind))[:, ::-1] + 0.5
            is_boxed = np.zeros(len(points), bool)
            for x, y, width, height, angle in boxes[targets[:, 1].numpy() == kind]:
                axes = np.array([(np.cos(angle), -np.sin(angle)), (np.sin(angle), np.cos(angle))])
                offsets = (points - (x, y)) @ axes
                half = np.array([width, height]) / 2
                is_inside = (np.abs(offsets) <= half + 1).all(1)
                is_boxed |= is_inside
                if height > 15:
                    gaps.append(np.abs([offsets[is_inside].max(0) - half, offsets[is_inside].min(0) + half]).max())
            assert (~is_boxed).sum() <= (60 if recipe == "cutmix" else 0)  # a cutmix leaves out a sliver
    assert len(gaps) > 80
    assert np.median(gaps) < 1
    assert np.percentile(gaps, 95) < 3  # paint is blunt at a tip


def test_a_cut_oriented_box_keeps_its_direction(task_caches):
    dataset = ShardDataset(task_caches["obb"], task="obb", augment=Augment(**STILL | {"translate": 0.5}))
    whole = ShardDataset(task_caches["obb"], task="obb")
    cut = 0
    for index in range(12):
        for kind, box in zip(dataset[index].targets[:, 1].int(), dataset[index].rotated_boxes, strict=True):
            original = whole[index].rotated_boxes[kind]
            assert abs(np.sin(2 * (box[4] - original[4]).item())) < 1e-4
            cut += box[2:4].prod() < 0.9 * original[2:4].prod()
    assert cut > 3


def test_bgr_swaps_the_channels_of_its_share(painted_cache):
    plain = ShardDataset(painted_cache)
    swapped = ShardDataset(painted_cache, augment=Augment(**STILL, bgr=0.5))
    are_swapped = [swapped[index].image.equal(plain[index].image.flip(0)) for index in range(37)]
    assert are_swapped == [not swapped[index].image.equal(plain[index].image) for index in range(37)]
    assert 9 < sum(are_swapped) < 28


def test_a_range_of_scales(painted_cache):
    plain = ShardDataset(painted_cache)
    zoomed = ShardDataset(painted_cache, augment=Augment(**STILL | {"scale": (0.3, 0.6)}))
    zooms = [(zoomed[index].targets[0, 4] / plain[index].targets[0, 4]).item() for index in range(37)]
    assert 0.3 <= min(zooms) < 0.34
    assert 0.56 < max(zooms) <= 0.6
