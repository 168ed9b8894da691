import os
import runpy
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import yoloprep
from tests.augment.test_targets import assert_boxes_match_paint, pixel_boxes
from tests.conftest import ROOT
from tests.making import ROW, encoded, noise, plain_files, same_batches, write
from yoloprep import Augment, DarknetCollate, ShardDataset, YoloprepError, create_dataloader


def test_classes_single_class_and_fraction(painted_cache):
    whole = ShardDataset(painted_cache)[4].targets
    assert ShardDataset(painted_cache, classes=["class2", 0])[4].targets.equal(whole[[0, 2]])
    single = ShardDataset(painted_cache, classes=[1], single_cls=True)
    assert single[4].targets.tolist() == [[0, 0, *whole[1, 2:].tolist()]] and single.names == ["item"]
    quarter, again, half, other = (
        {s.path for s in ShardDataset(painted_cache, fraction=f, seed=seed)}
        for f, seed in [(0.25, 0), (0.25, 0), (0.5, 0), (0.25, 1)]
    )
    assert len(quarter) == 9 and other != quarter == again < half
    with pytest.raises(YoloprepError, match="classes has 3"):
        ShardDataset(painted_cache, classes=[3])


def test_a_smaller_size_needs_no_rebuild(painted_cache):
    loader = create_dataloader(painted_cache, img_size=96, rect=True, batch_size=4)
    assert {max(batch.images.shape[2:]) for batch in loader} == {96}
    assert_boxes_match_paint(loader)
    with pytest.raises(YoloprepError, match="holds 160 px"):
        ShardDataset(painted_cache, img_size=192)


def test_several_caches_as_one(painted_cache, tmp_path):
    data = write(tmp_path / "data", plain_files(3))
    yoloprep.build(data, tmp_path / "cache", img_size=200)
    parts = [*ShardDataset(painted_cache), *ShardDataset(tmp_path / "cache", img_size=160)]
    assert same_batches(ShardDataset([painted_cache, tmp_path / "cache"]), parts)


def test_darknet_batches_keep_every_box(painted_cache):
    options = {"batch_size": 8, "augment": Augment.preset("v4"), "shuffle": False}
    plain = next(iter(create_dataloader(painted_cache, **options)))
    images, boxes = next(iter(create_dataloader(painted_cache, collate=DarknetCollate(20), **options)))
    assert images.equal(plain.images / 255) and boxes.shape == (8, 20, 5)
    real = boxes[boxes.any(2)]
    assert real[:, :4].numpy() == pytest.approx(pixel_boxes(plain.targets, 160, 160), abs=1e-3) and real[:, 4].equal(
        plain.targets[:, 1]
    )
    stock = next(
        iter(DataLoader(ShardDataset(painted_cache, augment=options["augment"]), 8, collate_fn=DarknetCollate()))
    )
    assert stock.boxes.equal(boxes[:, : boxes.any(2).sum(1).max()])
    with pytest.raises(YoloprepError, match=r"has \d+ boxes, and max_boxes is 2"):
        list(create_dataloader(painted_cache, collate=DarknetCollate(2), **options))


def test_closing_mosaic_lets_no_prefetched_one_through(painted_cache):
    loader = create_dataloader(painted_cache, batch_size=2, augment=Augment(mixup=0.5), workers=3)
    expected = list(create_dataloader(painted_cache, batch_size=2, augment=Augment(mosaic=0)))
    batches = iter(loader)
    assert next(batches).shapes == (None, None)
    loader.close_mosaic()
    assert same_batches(batches, expected[1:]) and all(None not in batch.shapes for batch in loader)


def test_mosaic_closes_by_itself_for_the_last_epochs(painted_cache):
    loader = create_dataloader(painted_cache, augment=Augment(close_mosaic=2), epochs=4)
    assert [{shapes is None for batch in loader for shapes in batch.shapes} for _ in range(4)] == [{True}] * 2 + [
        {False}
    ] * 2
    with pytest.raises(YoloprepError, match="pass epochs="):
        create_dataloader(painted_cache, augment=Augment(close_mosaic=2))


def test_a_transform_gets_and_changes_each_sample(painted_cache):
    def invert(image, labels, rng):
        return 255 - image, labels[: rng.integers(4)]

    plain, changed = (next(iter(create_dataloader(painted_cache, transform=each))) for each in (None, invert))
    counts = torch.bincount(changed.targets[:, 0].int(), minlength=16)
    assert changed.images.equal(255 - plain.images) and set(counts.tolist()) == {0, 1, 2, 3}
    assert len(ShardDataset(painted_cache, transform=invert)[5].targets) == counts[5]
    with pytest.raises(YoloprepError, match="must return uint8 pixels of shape"):
        ShardDataset(painted_cache, transform=lambda image, labels, rng: (image[1:], labels))[0]


def test_the_albumentations_example_is_repeatable_on_threads(painted_cache, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    pytest.importorskip("albumentations")
    transform = runpy.run_path(str(ROOT / "examples/albumentations_hook.py"))["transform"]
    one, many = (list(create_dataloader(painted_cache, batch_size=2, transform=transform, workers=n)) for n in (0, 4))
    assert same_batches(one, many) and not same_batches(one, create_dataloader(painted_cache, batch_size=2))


@pytest.fixture(scope="module")
def lopsided(tmp_path_factory):
    """100 flat images: 4 red ones hold class 1, 95 black ones class 0, and the last is background."""
    root = tmp_path_factory.mktemp("lopsided")
    files = {
        f"{n:02}.png": encoded(noise().point(lambda _: 0) if n >= 4 else noise().point([255] * 256 + [0] * 512), "PNG")
        for n in range(100)
    }
    yoloprep.build(
        write(root / "data", files | {f"{n:02}.txt": f"{int(n < 4)}{ROW[1:]}" for n in range(99)}),
        root / "cache",
        img_size=32,
    )
    return root / "cache"


def numbers(loader, epochs):
    return Counter(int(os.path.basename(path)[:2]) for _ in range(epochs) for batch in loader for path in batch.paths)


def rare_share_of_boxes(loader):
    return torch.cat([batch.targets[:, 1] for _ in range(20) for batch in loader]).mean().item()


def test_image_weights_balance_classes_and_follow_the_maps(lopsided):
    loader = create_dataloader(lopsided, augment=Augment(), image_weights=True)
    seen = numbers(loader, 20)
    assert sum(seen[n] for n in range(4)) / 2000 == pytest.approx(0.5, abs=0.04) and not seen[99]
    assert rare_share_of_boxes(loader) == pytest.approx(0.5, abs=0.04)  # so partners are weighted too
    loader.update_image_weights([0.5, 0.75])
    assert rare_share_of_boxes(loader) == pytest.approx(0.2, abs=0.04)


def test_repeat_factors(lopsided):
    loader = create_dataloader(
        lopsided, batch_size=2, augment=Augment(), repeat_threshold=0.25
    )  # sqrt(0.25 / 0.04) = 2.5
    for _ in range(3):
        seen = numbers(loader, 1)
        assert (
            sorted(seen[n] for n in range(4)) == [2, 2, 3, 3]
            and all(seen[n] == 1 for n in range(4, 100))
            and len(loader) == 53
        )
    assert rare_share_of_boxes(loader) == pytest.approx(10 / 105, abs=0.02)
    repeats = [
        image.numpy().tobytes()
        for batch in loader
        for image, path in zip(batch.images, batch.paths, strict=True)
        if path.endswith("00.png")
    ]
    assert len(set(repeats)) == len(repeats) > 1


def test_the_default_recipe_has_the_statistics_of_ultralytics(peer, copy_of, tmp_path):
    root = copy_of("coco128")
    yoloprep.build(root, tmp_path, img_size=160)
    theirs, ours = (
        peer.dataset(root / "images", img_size=160, cache="ram"),
        create_dataloader(tmp_path, batch_size=1, augment=Augment()),
    )
    peer.seed(0)

    def statistics(samples):
        rows, sides = [], []
        for image, boxes in samples:
            pixels = image.numpy()[:, ::2, ::2]
            grey = (pixels[0] == pixels[1]) & (pixels[1] == pixels[2])
            padding = np.bincount(pixels[0][grey], minlength=1).max() / grey.size
            rows.append([len(boxes), padding, *pixels.mean((1, 2)), (pixels.max(0) - pixels.min(0)).mean()])
            sides.append(boxes[:, 2:].numpy())
        return [*np.mean(rows, 0), *np.percentile(np.concatenate(sides), [10, 50, 90], axis=0).ravel()]

    expected = statistics(
        (sample["img"], sample["bboxes"]) for sample in (theirs[index % 128] for index in range(5120))
    )
    assert statistics((batch.images[0], batch.targets[:, 2:]) for _ in range(40) for batch in ours) == pytest.approx(
        expected, rel=0.05
    )


def test_a_stretched_cache_keeps_the_short_sides_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (100, 300, 3), np.uint8)
    data = write(tmp_path / "data", {"a.png": encoded(Image.fromarray(pixels), "PNG"), "a.txt": "0 .5 .5 .2 .4"})
    yoloprep.build(data, tmp_path / "cache", img_size=96)
    yoloprep.build(data, tmp_path / "cache", img_size=96, resize="stretch")
    image, targets, _, shapes = yoloprep.ShardDataset(tmp_path / "cache", keep_aspect=False)[0]
    assert np.array_equal(image.permute(1, 2, 0), cv2.resize(pixels, (96, 96)))
    assert targets[0, 2:].tolist() == pytest.approx([0.5, 0.5, 0.2, 0.4])
    assert shapes == ((100, 300), ((0.96, 0.32), (0, 0)))
    assert yoloprep.ShardDataset(tmp_path / "cache")[0].shapes.image_xyxy == (0, 32, 96, 64)

    shutil.rmtree(data)
    yoloprep.report(tmp_path / "cache", tmp_path / "report.html")
    yoloprep.export(tmp_path / "cache", tmp_path / "out")
    assert Image.open(tmp_path / "out/images/train/a.jpg").size == (96, 32)
