"""YOLOv5's own calls, and what its scripts read of the results."""

import inspect

import numpy as np
import pytest
import torch

import yoloprep
from tests.making import painted_dataset, run_example, same_batches, snapshot, write
from tests.tools.painted_shapes import obb_dataset
from yoloprep import Augment
from yoloprep.integrations.yolov5 import create_dataloader

HYP = {"lr0": 0.01, "label_smoothing": 0.0, "degrees": 5.0, "scale": 0.9, "mosaic": 0.5, "mixup": 0.4, "copy_paste": 0}


@pytest.fixture
def images(home, tmp_path):
    return str(painted_dataset(tmp_path / "data", 10) / "images")


def test_the_signature_is_yolov5s():
    theirs = "path, imgsz, batch_size, stride, single_cls=False, hyp=None, augment=False, cache=False, pad=0.0, "
    theirs += "rect=False, rank=-1, workers=8, image_weights=False, quad=False, prefix='', shuffle=False, seed=0"
    parameters = inspect.signature(create_dataloader).parameters.values()
    assert ", ".join(str(each.replace(annotation=each.empty)) for each in parameters).startswith(theirs)


def test_training_follows_hyp_and_leaves_the_dataset_alone(images, tmp_path):
    before = snapshot(tmp_path / "data")
    loader, dataset = create_dataloader(
        images, 64, 4, 32, False, hyp=HYP, augment=True, shuffle=True, seed=3, workers=1
    )
    assert dataset.augment == Augment(degrees=5, scale=0.9, mosaic=0.5, mixup=0.2)
    assert (len(loader), loader.num_workers, np.concatenate(dataset.labels, 0).shape) == (3, 1, (30, 5))
    yoloprep.build(images, tmp_path / "cache", img_size=64)
    assert same_batches(
        loader, yoloprep.create_dataloader(tmp_path / "cache", "train", 4, augment=dataset.augment, seed=3)
    )
    assert snapshot(tmp_path / "data") == before


def test_a_resumed_run_goes_on_with_its_epoch(images):
    def train(start_epoch, epochs):
        loader, _ = create_dataloader(images, 64, 4, 32, hyp=HYP, augment=True, shuffle=True)
        return [list(loader) for _ in range(start_epoch, epochs)]

    assert same_batches(train(2, 3)[0], train(0, 3)[2])


def test_validation_is_in_rect_batches_of_a_source_or_a_cache(images, tmp_path):
    options = {"hyp": HYP, "rect": True, "pad": 0.5, "prefix": "\033[34m\033[1mval: \033[0m"}
    loader, _ = create_dataloader([images], 64, 4, np.int64(32), True, **options)
    pixels, targets, _, shapes = next(iter(loader))
    assert pixels.shape == (4, 3, 64, 96)
    assert (targets[:, 1] == 0).all()
    assert shapes[0] == ((192, 384), ((1 / 6, 1 / 6), (16, 16)))
    yoloprep.build([], tmp_path / "cache", val=images, img_size=64, resize="area")
    assert same_batches(loader, create_dataloader(tmp_path / "cache", 64, 4, 32, True, **options)[0])


@pytest.mark.parametrize("overlap", [True, False])
def test_the_segment_scripts_get_masks_fifth(home, tmp_path, overlap):
    images = obb_dataset(tmp_path / "data", 4) / "images"
    loader, _ = create_dataloader(images, 64, 4, 32, mask_downsample_ratio=2, overlap_mask=overlap)
    _, targets, _, _, masks = next(iter(loader))
    assert masks.shape == (4 if overlap else len(targets), 32, 32)
    assert masks.unique().equal(torch.arange(4 if overlap else 2))


def test_quad_is_refused(images, home):
    with pytest.raises(yoloprep.YoloprepError, match="--quad"):
        create_dataloader(images, 64, 4, 32, quad=True)
    assert not home.exists()


def test_the_example_changes_the_imports(tmp_path):
    line = "from utils{}.dataloaders import create_dataloader\r\n"
    write(tmp_path, {"train.py": line.format(""), "segment/val.py": line.format(".segment")})
    run_example("yolov5_switch.py", tmp_path)
    for name in ("train.py", "segment/val.py"):
        assert (tmp_path / name).read_bytes() == b"from yoloprep.integrations.yolov5 import create_dataloader\r\n"
