"""What `split` and `export` write builds back to the cache, with no option repeated."""

import json
import os
import shutil
import sys

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yoloprep
from tests.formats.writers import NAMES, WRITERS, images_of, random_dataset
from tests.making import ROW, encoded, manifest_of, noise, plain_files, samples_of, snapshot, write
from yoloprep.geometry.outlines import clipped, traced

COMMANDS = {
    "split": lambda cache, output: yoloprep.split(cache, output, val="25%"),
    "export": yoloprep.export,
    "coco": lambda cache, output: yoloprep.export(cache, output, format="coco"),
}
LABEL_OPTIONS = [
    {},
    {"names": ["washer", "spare", "bolt", "nut"]},
    {"remap": {"nut": "bolt"}},
    {"remap": {"nut": None, "washer": "ring"}},
]


def by_picture(cache):
    """File names may change, so images are known by their pixels."""
    return {row["pixels"]: row for split in manifest_of(cache)["splits"] for row in samples_of(cache, split)}


def assert_builds_back(cache, output, same=("polygons", "polygon_parts", "oriented", "keypoints")):
    again = output.with_name(f"{output.name}-cache")
    old = manifest_of(cache)
    yoloprep.build(output, again, img_size=old["settings"]["img_size"])
    new = manifest_of(again)
    for fact in ("names", "task", "flip_idx", "keypoint_names"):
        assert new[fact] == old[fact]
    assert new["settings"] == old["settings"]
    old_rows = by_picture(cache)
    new_rows = by_picture(again)
    assert new_rows.keys() == old_rows.keys()
    for picture, row in old_rows.items():
        for column in ("classes", "boxes_xyxy", *same):
            assert len(new_rows[picture][column]) == len(row[column])
            for new_value, old_value in zip(new_rows[picture][column], row[column], strict=True):
                np.testing.assert_allclose(new_value, old_value, atol=1e-4)
    return again


@pytest.mark.parametrize("label_format", WRITERS)
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 999), st.sampled_from(LABEL_OPTIONS), st.sampled_from(["detect", "segment", "obb", "mixed"]))
def test_every_format_and_option_builds_back(tmp_path_factory, label_format, seed, options, kind):
    root = tmp_path_factory.mktemp("round")
    writer = WRITERS[label_format]
    has_polygons = kind in ("segment", "mixed") and writer.has_polygons
    dataset = random_dataset(seed, 4, has_polygons, kind == "obb" and writer.has_turned_boxes, fewest=1)
    for things in dataset.values():
        things[0] = things[0]._replace(kind=0)  # so that no option leaves a split without labels
        things[:] = [
            thing._replace(is_triangle=True) if has_polygons and kind == "segment" else thing for thing in things
        ]
    names_file = {"classes.txt": "\n".join(NAMES)} if label_format in ("yolo", "visdrone", "box-list") else {}
    data = write(root / "data", writer.write(dataset) | images_of(dataset) | names_file)
    yoloprep.build(data, root / "cache", img_size=64, kpt_shape="none", **options)
    before = snapshot(data)
    for name, command in COMMANDS.items():
        result = command(root / "cache", root / name)
        # An oriented set's plain boxes get corners, and a YOLO row has one shape.
        is_whole = not result["left_out"] and (kind != "obb" or name == "coco")
        assert_builds_back(root / "cache", root / name, **{} if is_whole else {"same": ()})
    assert snapshot(data) == before


def deep_png(seed, brightest):
    grey = np.asarray(noise(seed).convert("L")) / 255 * brightest
    return cv2.imencode(".png", grey.astype(np.uint16))[1].tobytes()


def turned_jpeg(seed):
    exif = Image.Exif()
    exif[0x112] = 6
    return encoded(noise(seed), exif=exif)


def dataset_of(row, image=lambda seed: seed, folder="labels"):
    return {f"images/{n}.jpg": image(n) for n in range(4)} | {f"{folder}/{n}.txt": row for n in range(4)}


POSE_YAML = "train: images\nnames: [fish]\nkpt_shape: [2, {}]\nflip_idx: [1, 0]\nkpt_names: {{0: [left, right]}}"
ODD_NAMES = [" a ", "#b", "classes", "e.tar", "x/0", "y/0"]
if sys.platform == "linux":
    ODD_NAMES += ["c\nd", os.fsdecode(b"\xd6\xd0")]
CASES = {
    "first class": (dataset_of("1" + ROW[1:]), {"first_class": 1, "names": "no,007"}),
    "remap by number": (dataset_of(ROW), {"remap": "0=2"}),
    "labels elsewhere": (dataset_of(ROW, folder="far/away"), {"labels": "data/far/away"}),
    "pixel units": (dataset_of("0 30 20 10 12"), {"label_units": "pixels"}),
    "drawn on stored": (dataset_of("0 0.2 0.3 0.1 0.4", turned_jpeg), {"labels_drawn_on": "stored"}),
    "bit depth": (dataset_of(ROW, lambda seed: deep_png(seed, 240 << seed)), {"bit_depth": 12}),
    "own bit depth": (dataset_of(ROW, lambda seed: deep_png(seed, 1000)), {}),
    "pose": (dataset_of(f"{ROW[:-1]} .4 .4 2 .6 .6 1") | {"data.yaml": POSE_YAML.format(3)}, {}),
    "flat pose": (dataset_of(f"{ROW[:-1]} .4 .4 0 0") | {"data.yaml": POSE_YAML.format(2)}, {}),
    "pose-like polygon": (dataset_of(f"{ROW[:-1]} .45 .4 .55 .6"), {"kpt_shape": "none"}),
    "odd names": (
        {f"images/{name}.jpg": seed for seed, name in enumerate(ODD_NAMES)}
        | {f"labels/{name}.jpg.txt": ROW for name in ODD_NAMES},
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_options_of_yolo_text_and_of_images_build_back(tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    files, options = CASES[case]
    yoloprep.build(write("data", files), "cache", img_size=64, **options)
    for name, command in COMMANDS.items():
        command("cache", name)
        assert_builds_back(tmp_path / "cache", tmp_path / name)
    yoloprep.split("data", "direct", val=1, **options)
    assert_builds_back(tmp_path / "cache", tmp_path / "direct")


def test_an_export_of_one_split_builds_as_that_split(tmp_path):
    data = write(tmp_path / "data", plain_files(2, "train") | plain_files(2, "val", 2))
    yoloprep.build(data, tmp_path / "cache", img_size=32, names="cat")
    for split in ("train", "val"):
        yoloprep.export(tmp_path / "cache", tmp_path / split, split=split)
    assert list(yoloprep.check(tmp_path / "train", strict=True)["splits"]) == ["train"]
    result = yoloprep.check(None, val=tmp_path / "val", strict=True)
    assert (result["ok"], list(result["splits"]), result["names"]) == (True, ["val"], ["cat"])


def test_boxes_alone_are_a_detection_set(tmp_path):
    yoloprep.build(write(tmp_path / "data", CASES["pose"][0]), tmp_path / "cache", img_size=32)
    yoloprep.export(tmp_path / "cache", tmp_path / "out", shapes=False)
    assert (tmp_path / "out/labels/train/0.txt").read_text() == ROW
    assert "kpt_shape" not in yaml.safe_load((tmp_path / "out/data.yaml").read_text())


def drawn(polygons, height, width):
    """By pycocotools, which takes the pixels whose centres are inside."""
    runs = coco_masks.frPyObjects([np.ravel(each).tolist() for each in polygons], height, width)
    return coco_masks.decode(coco_masks.merge(runs))


@given(arrays(np.uint8, (9, 11), elements=st.integers(0, 1), fill=st.nothing()).filter(np.any))
def test_traced_polygons_cover_exactly_their_mask(mask):
    large = drawn([4 * each for each in traced(mask)], 36, 44)
    assert (large[1::4, 1::4] & large[2::4, 2::4] <= mask).all()
    assert (large[1::4, 1::4] | large[2::4, 2::4] | large[1::4, 2::4] >= mask).all()


@given(arrays(float, (5, 2), elements=st.integers(-30, 70), fill=st.nothing()))
def test_a_clipped_polygon_has_what_lay_inside(points):
    result = clipped(points.copy(), (0, 0, 40, 40))
    assert 0 <= result.min() <= result.max() <= 40
    for probe in np.random.default_rng(0).uniform(0.1, 39.9, (30, 2)).tolist():
        was_inside, is_inside = (cv2.pointPolygonTest(np.float32(each), probe, False) for each in (points, result))
        assert is_inside == was_inside


def score(truth, results, kind):
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    if kind == "keypoints":
        evaluation.params.kpt_oks_sigmas = np.full(len(results[0]["keypoints"]) // 3, 0.01)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("coco-json-128", ["bbox"]), ("coco-rle-panoptic", ["bbox", "segm"]), ("coco-keypoints-animals", ["keypoints"])],
)
def test_a_coco_export_scores_perfectly_against_its_source(real_data, tmp_path, name, kinds):
    source = min((real_data / name).rglob("*.json"))
    yoloprep.build(source, tmp_path / "cache", img_size=32)
    yoloprep.export(tmp_path / "cache", tmp_path / "out", format="coco")
    original = COCO(source)
    original.dataset.setdefault("info", {})
    exported = COCO(tmp_path / "out/annotations/instances_train.json")

    def ids(dataset):
        return {(each["id"], each["image_id"], each["category_id"], each["iscrowd"]) for each in dataset.anns.values()}

    assert ids(exported) == ids(original)
    for annotation in original.dataset["annotations"]:
        annotation["id"] += 1  # pycocotools never matches an annotation whose id is 0
    original.createIndex()
    objects = [each for each in exported.anns.values() if not each["iscrowd"]]
    for kind in kinds:
        field = {"segm": "segmentation"}.get(kind, kind)
        results = [{key: each[key] for key in ("image_id", "category_id", field)} | {"score": 1} for each in objects]
        assert score(original, json.loads(json.dumps(results)), kind) == pytest.approx(1)
    assert_builds_back(tmp_path / "cache", tmp_path / "out", same=("keypoints",))


def test_real_masks_become_polygons_of_the_same_pixels(real_data, tmp_path):
    yoloprep.build(real_data / "coco-rle-panoptic", tmp_path / "cache", img_size=32)
    assert yoloprep.export(tmp_path / "cache", tmp_path / "out")["left_out"] == {"crowds": 3}
    again = by_picture(assert_builds_back(tmp_path / "cache", tmp_path / "out", same=()))
    for picture, row in by_picture(tmp_path / "cache").items():
        height, width = row["original_height"], row["original_width"]
        for at, mask in enumerate(row["masks"]):
            points = np.reshape(again[picture]["polygons"][at], (-1, 2)) * (width, height)
            ours = drawn([points[first:end] for first, end in again[picture]["polygon_parts"][at]], height, width)
            theirs = coco_masks.decode([{"size": [height, width], "counts": mask["counts"]}])[..., 0]
            assert (ours & theirs).sum() > 0.99 * (ours | theirs).sum()


def test_a_coco_export_without_its_sources_is_at_the_caches_size(copy_of, tmp_path):
    data = copy_of("coco-rle-panoptic")
    yoloprep.build(data, tmp_path / "cache", img_size=320)
    shutil.rmtree(data)
    assert yoloprep.export(tmp_path / "cache", tmp_path / "out", format="coco")["from_cache"] == 2
    exported = COCO(tmp_path / "out/annotations/instances_train.json")
    for annotation in exported.anns.values():
        image = Image.open(tmp_path / "out/images/train" / exported.imgs[annotation["image_id"]]["file_name"])
        assert exported.annToMask(annotation).shape == image.size[::-1]
        assert np.median(np.abs(coco_masks.toBbox(annotation["segmentation"]) - annotation["bbox"])) < 2


@pytest.mark.parametrize(
    ("name", "options", "task"),
    [("dota8", {}, "obb"), ("coco8-pose", {"kpt_shape": "17,3"}, "pose"), ("labelme-nuts", {}, "segment")],
)
def test_ultralytics_reads_every_object_of_a_split(peer, real_data, tmp_path, name, options, task):
    from ultralytics.data import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    yoloprep.split(real_data / name, tmp_path / "out", val=2, **options)
    data = check_det_dataset(str(tmp_path / "out/data.yaml"), autodownload=False)
    for split, counts in yoloprep.check(tmp_path / "out")["splits"].items():
        theirs = YOLODataset(data[split], data=data, task=task, augment=False)
        assert sum(len(label["cls"]) for label in theirs.labels) == counts["boxes"] > 0
    assert data["task"] == task
