"""A model that predicts the labels must score 1 against the source's own file."""

import json

import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yoloprep
from tests.augment.test_targets import pixel_boxes
from tests.making import write
from yoloprep import Augment, coco_labels, coco_results, create_dataloader
from yoloprep.integrations import detr, torchvision


def mean_precision(labels, results, kind="bbox"):
    truth = COCO()
    truth.dataset = json.loads(json.dumps(labels))
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), kind)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


def as_rows(batch):
    boxes = torch.tensor(pixel_boxes(batch.targets, *batch.images.shape[2:]))
    rows = torch.column_stack([boxes, torch.ones(len(boxes)), batch.targets[:, 1]])
    return [rows[batch.targets[:, 0] == index] for index in range(len(batch.images))]


def as_torchvision(batch):
    return [target | {"scores": torch.ones(len(target["boxes"]))} for target in batch.targets]


def as_detr(batch):
    predictions = []
    for label, (height, width) in zip(batch["labels"], batch.target_sizes, strict=True):
        boxes = pixel_boxes(torch.nn.functional.pad(label["boxes"], (2, 0)), height, width)
        predictions.append({"boxes": boxes, "scores": [1.0] * len(boxes), "labels": label["class_labels"]})
    return predictions


def results_of(loader, predict, **options):
    return [result for batch in loader for result in coco_results(loader, batch, predict(batch), **options)]


@pytest.fixture(scope="module")
def coco(real_data, tmp_path_factory):
    cache = tmp_path_factory.mktemp("coco")
    yoloprep.build(real_data / "coco-json-128", cache, img_size=96)
    return cache, json.loads(next((real_data / "coco-json-128").rglob("*.json")).read_text())


@pytest.mark.parametrize(
    ("options", "predict"),
    [
        ({"rect": True, "pad": 0.5}, as_rows),
        ({"keep_aspect": False, "img_size": 64}, as_rows),
        ({"collate": torchvision.collate}, as_torchvision),
        ({"collate": detr.collate}, as_detr),
    ],
)
def test_boxes_go_back_with_the_sources_ids(coco, options, predict):
    cache, source = coco
    loader = create_dataloader(cache, **options)
    assert mean_precision({"info": {}} | source, results_of(loader, predict)) == 1


def test_the_caches_labels_score_as_the_sources_do(coco):
    cache, source = coco
    loader = create_dataloader(cache)
    results = results_of(loader, as_rows)
    for number, result in enumerate(results):
        result["bbox"][2] *= 1 + number % 7 / 10
        result["score"] = number % 11 / 11
    assert 0.3 < mean_precision(coco_labels(loader), results) < 0.9
    assert mean_precision(coco_labels(loader), results) == pytest.approx(
        mean_precision({"info": {}} | source, results), abs=1e-3
    )


def test_yolo_text_of_coco_gets_cocos_ids(coco, real_data, tmp_path):
    _, source = coco
    names = [category["name"] for category in source["categories"]]
    yoloprep.build(real_data / "coco128", tmp_path, img_size=32, names=names)
    results = results_of(create_dataloader(tmp_path), as_rows)
    assert {result["category_id"] for result in results} >= {1, 90}
    assert mean_precision({"info": {}} | source, results) > 0.97  # two of its images have no label file


@pytest.mark.parametrize("options", [{}, {"classes": [2], "fraction": 0.5}, {"single_cls": True}])
def test_without_ids_the_results_fit_the_labels_and_an_export(task_caches, tmp_path, options):
    loader = create_dataloader(task_caches["obb"], "val", **options)
    results = results_of(loader, as_rows)
    assert mean_precision(coco_labels(loader), results) == 1
    if not options:
        yoloprep.export(task_caches["obb"], tmp_path, format="coco", classes=[2, 1], count=5)
        exported = json.loads((tmp_path / "annotations/instances_val.json").read_text())
        images = {image["id"] for image in exported["images"]}
        assert mean_precision(exported, [each for each in results if each["image_id"] in images]) == 1


def test_masks_and_keypoints_go_back_too(task_caches):
    options = {"img_size": 256, "collate": torchvision.collate, "mask_ratio": 1, "overlap_mask": False}
    loader = create_dataloader(task_caches["segment"], task="segment", **options)
    assert mean_precision(coco_labels(loader), results_of(loader, as_torchvision), "segm") > 0.9

    loader = create_dataloader(task_caches["pose"], task="pose", **options)
    for result, label in zip(results_of(loader, as_torchvision), coco_labels(loader)["annotations"], strict=True):
        for axis in range(2):
            assert result["keypoints"][axis::3] == pytest.approx(label["keypoints"][axis::3], abs=0.01)


def test_torchmetrics_reads_both(task_caches, tmp_path):
    pytest.importorskip("torchmetrics")
    from torchmetrics.detection import MeanAveragePrecision

    loader = create_dataloader(task_caches["obb"])
    write(tmp_path, {"results": json.dumps(results_of(loader, as_rows)), "labels": json.dumps(coco_labels(loader))})
    metric = MeanAveragePrecision(box_format="xywh")
    assert metric(*metric.coco_to_tm(str(tmp_path / "results"), str(tmp_path / "labels")))["map"] == 1


def test_a_model_with_classes_of_its_own(task_caches):
    loader = create_dataloader(task_caches["segment"])
    results = results_of(loader, as_rows, names={0: "arrow", 1: "N/A", 2: "ring"})
    assert [result["category_id"] for result in results] == [3, 1] * 12


@pytest.mark.parametrize(
    ("options", "predict", "message"),
    [
        ({"augment": Augment(mosaic=0)}, as_rows, "augment=None"),
        ({"augment": Augment(), "collate": torchvision.collate}, as_torchvision, "augment=None"),
        ({}, lambda batch: as_rows(batch)[1:], "predictions for 15"),
        ({}, lambda batch: [rows[:, :5] for rows in as_rows(batch)], "x1, y1, x2, y2, score and class"),
        ({}, lambda batch: [rows + 1 for rows in as_rows(batch)], "label 3.*from 0 to 2"),
    ],
)
def test_what_cannot_be_right_is_refused(painted_cache, options, predict, message):
    with pytest.raises(yoloprep.YoloprepError, match=message):
        results_of(create_dataloader(painted_cache, **options), predict)
