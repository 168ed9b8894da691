"""What a cache keeps of COCO's annotations."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_masks

import yoloprep
from tests.making import manifest_of, plain_files, samples_of, write
from yoloprep.geometry.masks import Mask

LEFT = [8, 6, 16, 6, 16, 24]
RIGHT = [32, 6, 48, 6, 48, 24, 32, 24]
BOX = {"image_id": 77, "category_id": 18, "bbox": [8, 6, 40, 18]}


def plain_runs(pixels):
    by_column = pixels.T.ravel()
    edges = np.flatnonzero(np.diff(by_column, prepend=0))
    return np.diff([0, *edges, len(by_column)]).tolist()


def build(tmp_path, *annotations):
    document = {
        "images": [{"id": 77, "file_name": "a.jpg", "width": 64, "height": 48}],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
        "annotations": [BOX | each for each in annotations],
    }
    data = write(tmp_path / "data", {"a.jpg": 0, "set.json": json.dumps(document)})
    info = yoloprep.build(data, tmp_path / "cache", img_size=32)
    return info, samples_of(tmp_path / "cache")[0]


def test_parts_ids_and_crowds(tmp_path):
    crowd = {"id": 901, "iscrowd": 1, "category_id": 3, "segmentation": {"size": [48, 64], "counts": [48, 96, 2928]}}
    info, sample = build(tmp_path, {"id": 900, "segmentation": [LEFT, RIGHT]}, crowd)
    points = np.reshape(sample["polygons"][0], (-1, 2)) * [64, 48]
    assert [points[first:end].ravel().tolist() for first, end in sample["polygon_parts"][0]] == [LEFT, RIGHT]
    assert (sample["image_id"], sample["object_ids"], sample["classes"]) == ("77", ["900"], [1])
    assert manifest_of(tmp_path / "cache")["category_ids"] == {"car": 3, "dog": 18}
    assert info["task"] == "segment"

    (stored,) = sample["crowds"]
    assert (stored["class"], stored["object_id"], stored["box_xyxy"]) == (0, "901", [0.125, 0.125, 0.75, 0.5])
    assert np.flatnonzero(Mask(**stored["mask"]).pixels().all(axis=0)).tolist() == [1, 2]
    assert len(yoloprep.ShardDataset(tmp_path / "cache")[0].targets) == 1


@pytest.mark.parametrize("compressed", [False, True])
def test_a_mask_is_kept_and_gives_a_missing_box(tmp_path, compressed):
    pixels = np.zeros((48, 64), np.uint8)
    pixels[12:36, 16:32] = 1
    counts = coco_masks.encode(np.asfortranarray(pixels))["counts"].decode() if compressed else plain_runs(pixels)
    _, sample = build(tmp_path, {"bbox": [], "segmentation": {"size": [48, 64], "counts": counts}})
    (mask,) = sample["masks"]
    assert np.array_equal(
        coco_masks.decode({"size": [mask["height"], mask["width"]], "counts": mask["counts"]}), pixels
    )
    assert sample["boxes_xyxy"] == [[0.25, 0.25, 0.5, 0.75]]


@pytest.mark.parametrize("counts", [[5, 5], [-1, 3073], "zzz", "\u00e9", 7, [1.5, 3070.5]])
def test_a_damaged_mask_costs_only_itself(tmp_path, counts):
    info, sample = build(tmp_path, {"segmentation": {"size": [48, 64], "counts": counts}})
    assert info["findings"] == {"shape-unreadable": 1}
    assert (sample["masks"], sample["classes"]) == ([None], [1])


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.integers(0, 1)))
def test_any_mask_passes_the_check_and_no_other_size_does(pixels):
    height, width = pixels.shape
    for counts in (plain_runs(pixels), coco_masks.encode(np.asfortranarray(pixels))["counts"].decode()):
        assert np.array_equal(Mask.checked(height, width, counts).pixels(), pixels)
        with pytest.raises(ValueError, match="do not fill"):
            Mask.checked(height + 1, width, counts)


@pytest.mark.parametrize(
    ("rows", "options", "task"),
    [
        ("0 0.5 0.5 0.2 0.2", {}, "detect"),
        ("0 0.1 0.1 0.5 0.1 0.3 0.6", {}, "segment"),
        ("0 0.1 0.1 0.5 0.1 0.3 0.6\n0 0.5 0.5 0.2 0.2", {}, "detect"),
        ("0 0.5 0.2 0.8 0.5 0.6 0.7 0.3 0.4", {}, "obb"),
        ("0 0.1 0.1 0.9 0.1 0.6 0.7 0.4 0.7", {}, "segment"),
        ("0 0.5 0.5 0.2 0.2 0.5 0.5 2", {"kpt_shape": (1, 3)}, "pose"),
    ],
)
def test_the_task_is_what_every_label_can_serve(tmp_path, rows, options, task):
    assert yoloprep.check(write(tmp_path, plain_files(1) | {"labels/0.txt": rows}), **options)["task"] == task


@pytest.mark.parametrize(
    ("segmentation", "parts"),
    [("", 0), ({}, 0), ([[]], 0), (LEFT, 1), ([[[8, 6], [48, 6], [48, 24]]], 1), ([[8, 6], [48, 6], [48, 24]], 1)],
)
def test_a_segmentation_in_any_spelling_keeps_its_box(tmp_path, segmentation, parts):
    _, sample = build(tmp_path, {"segmentation": segmentation})
    assert (sample["boxes_xyxy"], len(sample["polygon_parts"][0])) == ([[0.125, 0.125, 0.75, 0.5]], parts)


def test_a_list_of_masks_is_one_mask(tmp_path):
    masks = [{"size": [48, 64], "counts": counts} for counts in ([48, 48, 2976], [144, 48, 2880])]
    _, sample = build(tmp_path, {"segmentation": masks})
    assert np.flatnonzero(Mask(**sample["masks"][0]).pixels().any(axis=0)).tolist() == [1, 3]


def test_a_bbox_of_corners_disagrees_with_its_polygon(tmp_path):
    info, _ = build(tmp_path, {"bbox": [32, 6, 48, 24], "segmentation": [RIGHT]}, {"segmentation": [LEFT, RIGHT]})
    assert info["findings"]["box-polygon-mismatch"] == 1


@pytest.mark.parametrize("others", [[], [{"bbox": [1, 1, 5, 5], "attributes": {"occluded": False}}]])
def test_cvats_masks_are_objects_though_marked_as_crowds(tmp_path, others):
    mask = {"iscrowd": 1, "bbox": [1, 0, 2, 48], "segmentation": {"size": [48, 64], "counts": [48, 96, 2928]}}
    info, sample = build(tmp_path, mask | {"attributes": {"occluded": False}} if others else mask, *others)
    assert (len(sample["classes"]), sample["crowds"], info["findings"]) == (1 + len(others), [], {"crowd-is-object": 1})


def test_a_class_of_nothing_but_crowds_is_a_warning(tmp_path):
    info, _ = build(tmp_path, {}, {"category_id": 3, "iscrowd": 1})
    assert info["examples"]["class-emptied"]["before"] == "class car"


def checked(tmp_path, images, categories):
    document = {"images": images, "categories": categories, "annotations": [BOX]}
    return yoloprep.check(write(tmp_path, {"train2017/a.jpg": 0, "set.json": json.dumps(document)}) / "set.json")


def test_roboflows_parent_category_is_no_class(tmp_path):
    categories = [{"id": 0, "name": "pets", "supercategory": "none"}]
    categories += [{"id": id, "name": name, "supercategory": "pets"} for id, name in ((1, "cat"), (18, "dog"))]
    assert checked(tmp_path, [{"id": 77, "file_name": "train2017/a.jpg"}], categories)["names"] == ["cat", "dog"]


def test_lvis_urls_and_two_ids_with_one_name(tmp_path):
    images = [{"id": 77, "coco_url": "http://images.example/train2017/a.jpg"}]
    info = checked(tmp_path, images, [{"id": 2, "name": "dog"}, {"id": 18, "name": "dog"}])
    assert (info["names"], info["findings"], info["splits"]["train"]["boxes"]) == (["dog"], {"class-merged": 1}, 1)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.integers(-4, 8), st.integers(-4, 8))
def test_a_patch_lands_where_it_is_put(patch, left, top):
    canvas = np.zeros((40, 40), bool)
    canvas[10 + top :, 10 + left :][: patch.shape[0], : patch.shape[1]] = patch
    assert np.array_equal(Mask.of_patch(patch, left, top, 6, 7).pixels(), canvas[10:16, 10:17])


@pytest.mark.parametrize("degrees", [90, "90"])
def test_cvats_rotation_turns_the_box(tmp_path, degrees):
    info, sample = build(tmp_path, {"bbox": [16, 18, 32, 12], "attributes": {"rotation": degrees}}, {})
    assert np.multiply(sample["boxes_xyxy"][0], [64, 48] * 2) == pytest.approx([26, 8, 38, 40])
    assert (info["task"], sample["oriented"]) == ("obb", [True, False])
