import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import yoloprep
from tests.augment.test_shapes import iou
from tests.augment.test_targets import NO_COLOUR, NO_FILTER, covered
from tests.making import encoded, noise, pixels_of, run_example, samples_of, write
from yoloprep import Augment, ShardDataset, create_dataloader
from yoloprep.integrations.torchvision import collate


def pairs(loader):
    return [pair for images, targets in loader for pair in zip(images, targets, strict=True)]


def test_images_come_without_their_letterboxes_and_classes_from_1(painted_cache):
    stock = DataLoader(ShardDataset(painted_cache), 5, collate_fn=collate)
    for loader in (create_dataloader(painted_cache, collate=collate), stock):
        for (image, target), stored in zip(pairs(loader), samples_of(painted_cache), strict=True):
            assert np.allclose(image.permute(1, 2, 0), pixels_of(stored) / 255, atol=1e-6)
            expected = np.multiply(stored["boxes_xyxy"], [stored["width"], stored["height"]] * 2)
            assert np.allclose(target["boxes"], expected, atol=1e-3)
            assert target["labels"].tolist() == [1, 2, 3]
            assert (image.dtype, target["boxes"].dtype, target["labels"].dtype) == (torch.float32,) * 2 + (torch.int64,)


@pytest.mark.parametrize("settings", [{}, {"mosaic": 0}, {"mosaic": 0, "scale": 0, "translate": 0, "flipud": 0.5}])
def test_augmented_images_keep_all_their_paint(painted_cache, settings):
    augment = Augment(**NO_COLOUR, **NO_FILTER, **settings)
    framed = create_dataloader(painted_cache, batch_size=1, augment=augment)
    cropped = pairs(create_dataloader(painted_cache, batch_size=1, augment=augment, collate=collate))
    for (image, target), batch in zip(cropped, framed, strict=True):
        assert (image > 0.7).sum() == (batch.images > 178).sum()
        assert "mosaic" not in settings or ((image * 255).round() == 114).all(0).float().mean() < 0.02
        for kind in range(3):
            boxes = target["boxes"][target["labels"] == kind + 1].numpy()
            paint = image[kind].numpy() > 0.5
            assert paint[covered(boxes, -1, *paint.shape)].all()
            assert not paint[~covered(boxes, 1, *paint.shape)].any()


@pytest.mark.parametrize(("options", "least"), [({"mask_ratio": 1, "overlap_mask": False}, 0.98), ({}, 0.88)])
def test_masks_are_at_the_images_size(task_caches, options, least):
    for image, target in pairs(create_dataloader(task_caches["segment"], task="segment", collate=collate, **options)):
        assert target["masks"].dtype == torch.uint8
        for label, mask in zip(target["labels"], target["masks"], strict=True):
            assert iou(image[label - 1] > 0.5, mask > 0) > least


def test_keypoints_are_in_pixels(task_caches):
    for image, target in pairs(create_dataloader(task_caches["pose"], task="pose", collate=collate)):
        x, y, visibility = target["keypoints"].long().unbind(2)
        assert (image[torch.arange(3), y, x] > 0.9).all()
        assert (visibility == 1).all()


def test_the_example_trains_mask_r_cnn_and_scores_it(task_caches, home, capsys):
    torch.manual_seed(0)
    run_example("torchvision_train.py", task_caches["segment"], "--epochs=1", "--img-size=64", "--proposals=4")
    assert "Average Precision" in capsys.readouterr().out


def test_a_box_too_thin_for_float32_keeps_its_sides_apart(tmp_path):
    data = write(tmp_path / "data", {"a.png": encoded(noise(0, 600, 40), "PNG"), "a.txt": "0 0.5 0.001 0.5 0.0000001"})
    yoloprep.build(data, tmp_path / "cache")
    ((_, target),) = pairs(create_dataloader(tmp_path / "cache", collate=collate))
    assert (target["boxes"][:, 2:] > target["boxes"][:, :2]).all()
    assert len(target["boxes"]) == 1
