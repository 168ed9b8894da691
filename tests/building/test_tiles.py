import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import yoloprep
from tests.augment.test_shapes import _dots, iou
from tests.augment.test_targets import assert_boxes_match_paint, painted, pixel_boxes
from tests.insight.test_evaluation import as_detr, as_rows, as_torchvision, mean_precision, results_of
from tests.making import encoded, noise, painted_dataset, pixels_of, samples_of, snapshot, write
from yoloprep import ShardDataset, create_dataloader
from yoloprep.geometry.tiles import tiles_of
from yoloprep.integrations import detr, torchvision


@given(st.integers(1, 300), st.integers(16, 100), st.floats(0, 0.9))
def test_all_that_fits_in_the_overlap_is_whole_in_some_tile(length, side, share):
    overlap = int(share * side)
    tiles = tiles_of(1, length, side, overlap)
    assert {(tile.width, tile.left + tile.width <= length) for tile in tiles} == {(min(side, length), True)}
    assert len(set(tiles)) == len(tiles)
    for start in range(length):
        end = min(start + max(overlap, 1), length)
        assert any(tile.left <= start and end <= tile.left + tile.width for tile in tiles)


@pytest.fixture(scope="module")
def tiled(task_caches, tmp_path_factory):
    root = tmp_path_factory.mktemp("tiled")
    for task, cache in task_caches.items():
        yoloprep.build(cache.with_name(f"{task}-data"), root / task, img_size=128, tile=128)
    return {task: root / task for task in task_caches}


@pytest.mark.parametrize("pixels", ["npy", "jpeg"])
def test_tiles_are_their_files_own_pixels_and_boxes_stay_on_their_paint(tmp_path, pixels):
    data = painted_dataset(tmp_path / "data", 6)
    result = yoloprep.build(data, tmp_path / "cache", img_size=80, tile=80, tile_overlap=16, pixels=pixels)
    samples = samples_of(tmp_path / "cache") if pixels == "npy" else []
    assert result["findings"] == {}
    assert result["splits"]["train"]["images"] == 5 * 4 + 4 * 5 + 5 * 5 + 6 * 3 + 2 * 2 + 3 * 5
    for sample in samples:
        left, top, width, height = sample["crop"]
        whole = np.asarray(Image.open(sample["path"]))
        assert whole.shape[:2] == (height, width)
        assert np.array_equal(pixels_of(sample), whole[top : top + 80, left : left + 80])
    assert_boxes_match_paint(create_dataloader(tmp_path / "cache"))


def test_masks_are_cut_and_their_boxes_fit_what_is_left(tiled):
    errors = []
    for sample in ShardDataset(tiled["segment"], task="segment", mask_ratio=1, overlap_mask=False):
        classes = sample.targets[:, 1].int().tolist()
        for kind in range(3):
            paint = painted(sample.image, kind)
            assert kind in classes or paint.sum() < 12
            if paint.sum() > 150:
                assert iou(paint, sample.masks[classes.index(kind)].numpy() > 0) > 0.93
                x, y, width, height = cv2.boundingRect(paint.astype(np.uint8))
                box = pixel_boxes(sample.targets, 128, 128)[classes.index(kind)]
                errors.append(np.abs(box - (x, y, x + width, y + height)).max())
    assert len(errors) > 100
    assert np.percentile(errors, 97) < 3  # a tip leaves no paint


def test_keypoints_stay_on_their_dots_or_become_invisible(tiled):
    visible = hidden = 0
    for sample in ShardDataset(tiled["pose"], task="pose"):
        for x, y, visibility in sample.keypoints.reshape(-1, 3).tolist():
            hidden += not visibility
            if visibility and 0.04 < min(x, y) <= max(x, y) < 0.96:
                visible += 1
                assert np.linalg.norm(_dots(sample.image)[:, 1:] - (128 * x, 128 * y), axis=1).min() < 0.5
    assert min(visible, hidden) > 100


def test_oriented_boxes_keep_their_direction_and_hug_what_is_left(tiled, task_caches):
    whole = {sample.path: sample for sample in ShardDataset(task_caches["obb"], task="obb")}
    for sample in ShardDataset(tiled["obb"], task="obb"):
        for kind, box in zip(sample.targets[:, 1].int().tolist(), sample.rotated_boxes.tolist(), strict=True):
            x, y, width, height, angle = box
            assert abs(np.sin(2 * (angle - whole[sample.path].rotated_boxes[kind, 4].item()))) < 0.01
            axes = np.array([(np.cos(angle), -np.sin(angle)), (np.sin(angle), np.cos(angle))])
            offsets = (np.argwhere(painted(sample.image, kind))[:, ::-1] + 0.5 - (x, y)) @ axes
            if len(offsets) > 300:
                assert np.ptp(offsets, axis=0) == pytest.approx((width, height), abs=6)


@pytest.mark.parametrize(
    ("options", "predict"),
    [
        ({"img_size": 96}, as_rows),
        ({"collate": torchvision.collate}, as_torchvision),
        ({"collate": detr.collate}, as_detr),
    ],
)
def test_merged_predictions_are_the_whole_images_labels(tiled, task_caches, options, predict):
    labels = yoloprep.coco_labels(create_dataloader(task_caches["segment"]))
    merged = yoloprep.merge_tiles(
        json.loads(json.dumps(results_of(create_dataloader(tiled["segment"], **options), predict)))
    )
    assert len(merged) == 36
    assert mean_precision(labels, merged) > 0.99
    with pytest.raises(yoloprep.YoloprepError, match="without --tile"):
        yoloprep.coco_labels(create_dataloader(tiled["segment"]))


def test_masks_merge_too_and_shapes_lead_to_the_file(tiled, task_caches):
    options = {"task": "segment", "mask_ratio": 1, "overlap_mask": False, "collate": torchvision.collate}
    merged = yoloprep.merge_tiles(results_of(create_dataloader(tiled["segment"], **options), as_torchvision))
    assert mean_precision(yoloprep.coco_labels(create_dataloader(task_caches["segment"])), merged, "segm") > 0.95
    for sample, stored in zip(ShardDataset(tiled["obb"], img_size=64), samples_of(tiled["obb"]), strict=True):
        left, top, width, height = stored["crop"]
        assert sample.shapes.original_hw == (height, width)
        assert sample.shapes.to_original([0, 0, 64, 32])[0] == pytest.approx([left, top, left + 128, top + 64])


def test_ultralytics_sees_each_tile_as_an_image_of_its_own(peer, tiled):
    from yoloprep.integrations.ultralytics.loader import as_dict

    batch = next(iter(create_dataloader(tiled["obb"], collate=as_dict)))
    assert [name.rpartition("/")[2] for name in batch["im_file"][:2]] == ["0__0_0.png", "0__102_0.png"]
    assert set(zip(batch["ori_shape"], batch["ratio_pad"], strict=True)) == {((128, 128), ((1, 1), (0, 0)))}


def sparse(root, count=4):
    files = {f"images/train/{n}.png": encoded(noise(n, 300, 300), "PNG") for n in range(count)}
    files |= {f"labels/train/{n}.txt": "0 0.05 0.05 0.05 0.05" for n in range(count)}
    files |= {"images/val/9.png": encoded(noise(9, 300, 300), "PNG"), "labels/val/9.txt": "0 0.05 0.05 0.05 0.05"}
    return write(root, files)


def test_empty_tiles_are_drawn_by_seed_and_a_label_edit_writes_no_pixels(tmp_path):
    def build(**options):
        result = yoloprep.build(data, tmp_path / "cache", img_size=32, tile=50, tile_overlap=0, **options)
        return result, {(each["path"], *each["crop"]) for each in samples_of(tmp_path / "cache")}

    data = sparse(tmp_path / "data")
    result, kept = build(empty_tiles=0.25)
    shards = snapshot(tmp_path / "cache/shards")
    assert 20 < len(kept) - 4 < 50
    assert (result["splits"]["val"]["images"], result["findings"]) == (36, {"tiles-left-out": 4})
    assert build(empty_tiles=0.25)[1] == kept != build(empty_tiles=0.25, tile_seed=1)[1]

    write(data, {"labels/train/0.txt": "0 0.5 0.5 0.1 0.1"})
    assert len(build(empty_tiles=0)[1]) == 3 + 4
    yoloprep.clean(tmp_path / "cache")
    result, kept = build()
    assert (len(kept), result["changes"]["decoded"]) == (4 * 36, 0)
    assert snapshot(tmp_path / "cache/shards") == shards


def test_compacting_and_rebuilding_equal_a_fresh_build(tmp_path):
    data = sparse(tmp_path / "data", 8)
    options = {"img_size": 64, "tile": 160, "workers": 1}
    assert yoloprep.build(data, tmp_path / "cache", dry_run=True, **options)["changes"]["decoded"] == 9
    yoloprep.build(data, tmp_path / "cache", **options)
    for path in data.glob("*/train/[0-5].*"):
        path.unlink()
    yoloprep.rebuild(tmp_path / "cache")
    assert yoloprep.clean(tmp_path / "cache")["compacted_shards"] == 1
    assert yoloprep.rebuild(tmp_path / "cache")["changes"]["decoded"] == 0
    yoloprep.build(data, tmp_path / "fresh", **options)
    assert samples_of(tmp_path / "cache") == samples_of(tmp_path / "fresh")


def test_twins_are_files_and_tiles_stay_on_their_files_side(tmp_path):
    data = sparse(tmp_path / "data")
    write(data, {"images/val/9.png": (data / "images/train/0.png").read_bytes()})
    assert yoloprep.build(data, tmp_path / "cache", img_size=32, tile=200)["findings"] == {"split-leak": 1}
    yoloprep.report(tmp_path / "cache", tmp_path / "report.html")
    assert yoloprep.export(tmp_path / "cache", tmp_path / "out", drop_duplicates=True)["images"] == 4 * 4
    exported = np.asarray(Image.open(tmp_path / "out/images/train/1__100_0.png"))
    assert np.array_equal(exported, np.asarray(noise(1, 300, 300))[:200, 100:])

    yoloprep.split(tmp_path / "cache", tmp_path / "dealt", val="20%")
    assert len({path.name[0] for path in tmp_path.glob("dealt/images/val/*")}) == 1
    assert len(list(tmp_path.glob("dealt/images/*/*"))) == 5 * 4


def test_without_tiles_boxes_that_shrink_away_are_a_warning(tmp_path):
    rows = "".join(f"0 {n / 20} 0.5 {10 / 3000} 0.1\n" for n in range(1, 19))
    data = write(tmp_path / "data", {"a.jpg": encoded(noise(0, 3000, 100)), "a.txt": rows + "0 .5 .5 .5 .5"})
    example = yoloprep.check(data)["examples"]["boxes-too-small"]
    assert (example["before"], example["after"]) == ("18 of 19 boxes at 640 px", "--img-size 960, or --tile 640")
    assert yoloprep.check(data, img_size=960)["findings"] == yoloprep.check(data, tile=640)["findings"] == {}


def test_boxes_that_stretching_keeps_whole_are_no_warning(tmp_path):
    """10 px of 100 rows become 2.1 px when 3,000 columns fit 640, and 64 px when the rows are stretched to it too."""
    rows = "".join(f"0 {n / 20} 0.5 0.04 0.1\n" for n in range(1, 19))
    data = write(tmp_path / "data", {"a.jpg": encoded(noise(0, 3000, 100)), "a.txt": rows})
    assert yoloprep.check(data)["findings"] == {"boxes-too-small": 1}
    assert yoloprep.check(data, resize="stretch")["findings"] == {}


@pytest.mark.parametrize("options", [{"tile": 8}, {"tile_overlap": 0.95}, {"tile_overlap": 64}, {"empty_tiles": 2}])
def test_impossible_options(tmp_path, options):
    with pytest.raises(yoloprep.YoloprepError, match=f"{next(iter(options))} must be"):
        yoloprep.check(tmp_path, **{"tile": 64} | options)
