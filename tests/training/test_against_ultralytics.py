import os

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import yoloprep
from tests.making import encoded, manifest_of, write


def assert_same_rows(ours, theirs):
    assert ours.shape == theirs.shape
    assert np.abs(ours[:, None] - theirs).max(2).min(0, initial=9).max(initial=0) < 2e-5


def generated_dataset(root):
    """Sharp noise in 40 shapes, both smaller and larger than any size asked for."""
    rng = np.random.default_rng(0)
    files = {}
    for number in range(40):
        height, width = rng.integers(40, 500, 2)
        image = Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8))
        boxes = np.hstack([rng.uniform(0.3, 0.7, (3, 2)), rng.uniform(0.1, 0.5, (3, 2))])
        suffix, kind = [("jpg", "JPEG"), ("png", "PNG")][number % 2]
        files[f"images/{number}.{suffix}"] = encoded(image, kind)
        files[f"labels/{number}.txt"] = "".join(f"{at} {x} {y} {w} {h}\n" for at, (x, y, w, h) in enumerate(boxes))
    return write(root, files)


@pytest.mark.parametrize("img_size", [96, 320])
def test_generated_samples_are_equal_pixel_for_pixel(peer, tmp_path, img_size):
    assert_same_validation(peer, generated_dataset(tmp_path / "data"), tmp_path / "cache", img_size)


@pytest.mark.parametrize(("name", "img_size"), [("coco128", 640), ("coco128", 416), ("phone-photos", 640)])
def test_real_samples_are_equal_pixel_for_pixel(peer, copy_of, tmp_path, name, img_size):
    assert_same_validation(peer, copy_of(name), tmp_path, img_size)


def assert_same_validation(peer, root, cache, img_size):
    for label in root.glob("images/*.txt"):  # it does not look beside the images
        os.renames(label, root / "labels" / label.name)
    yoloprep.build(root, cache, img_size=img_size, batch_size=8)
    for rect in (False, True):
        theirs = peer.dataset(root / "images", "val", img_size, 8, rect=rect)
        ours = yoloprep.ShardDataset(cache, rect=rect, pad=0.5)
        by_path, compared = {sample.path: sample for sample in ours}, 0
        for expected in (theirs[index] for index in range(len(theirs))):
            sample = by_path[expected["im_file"].replace("\\", "/")]
            if sample.image.shape != expected["img"].shape:  # their order among equal aspect ratios is unspecified
                continue
            compared += 1
            assert sample.image.equal(expected["img"])
            assert sample.shapes[0] == expected["ori_shape"] and sample.shapes[1] == expected["ratio_pad"]
            labels = np.hstack([expected["cls"], expected["bboxes"]])
            assert_same_rows(sample.targets[:, 1:].numpy(), labels)
        assert compared == len(ours) or (rect and compared > 0.8 * len(ours))
    assert ours.batch_shapes.tolist() == theirs.batch_shapes.tolist()

    stored = pq.read_table(cache / manifest_of(cache)["splits"]["train"]["rect"])
    training = peer.dataset(root / "images", "train", img_size, 8, rect=True)
    assert np.column_stack([stored["height"], stored["width"]]).tolist() == training.batch_shapes.tolist()
