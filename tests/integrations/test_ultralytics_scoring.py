"""`save_json`, with a model that predicts the labels."""

import json
import shutil

import pytest
import torch
import yaml

import yoloprep
from tests.making import write


@pytest.fixture
def validate(peer, home, tmp_path):
    """Gives the validator, its official scores, and the file of predictions."""
    from ultralytics.utils.ops import xywh2xyxy

    from yoloprep.integrations.ultralytics import Validator

    class Perfect(Validator):
        def update_metrics(self, _, batch):
            boxes = xywh2xyxy(batch["bboxes"]) * torch.tensor(batch["img"].shape[:1:-1] * 2)
            rows = [batch["batch_idx"] == index for index in range(len(batch["img"]))]
            perfect = [
                {"bboxes": boxes[own], "conf": torch.ones(own.sum()), "cls": batch["cls"][own, 0]} for own in rows
            ]
            super().update_metrics(perfect, batch)
            self.last_batch = batch

    def run(data):
        from ultralytics import YOLO

        settings = {"data": str(data), "imgsz": 32, "save_json": True, "plots": False, "project": str(tmp_path)}
        validator = Perfect(args=settings | {"task": "detect", "mode": "val"})
        scores = validator(model=YOLO("yolo11n.yaml").model)
        return validator, scores, json.loads((validator.save_dir / "predictions.json").read_text())

    return run


def coco_yaml(real_data, root):
    """Their own layout, as its download leaves it: the test images are listed, and absent."""
    from ultralytics.utils import ROOT

    (source,) = (real_data / "coco-json-128").rglob("*.json")
    images = {path.name: path for path in (real_data / "coco-json-128").rglob("*.jpg")}
    labels = {path.stem: path for path in (real_data / "coco128").glob("labels/*/*.txt")}
    names = sorted(name for name in images if name[:-4] in labels)
    files = {"annotations/instances_val2017.json": source.read_bytes(), "test-dev2017.txt": "./images/test2017/1.jpg"}
    for split, own in (("train2017", names[:4]), ("val2017", names)):
        files |= {f"images/{split}/{name}": images[name].read_bytes() for name in own}
        files |= {f"labels/{split}/{name[:-4]}.txt": labels[name[:-4]].read_bytes() for name in own}
        files[f"{split}.txt"] = "".join(f"./images/{split}/{name}\n" for name in own)
    theirs = yaml.safe_load((ROOT / "cfg/datasets/coco.yaml").read_bytes())
    return write(root, files | {"coco.yaml": yaml.safe_dump(theirs | {"path": str(root)})}) / "coco.yaml"


@pytest.mark.parametrize("is_cache", [False, True])
@pytest.mark.parametrize("kind", ["yaml", "json"])
def test_the_ids_are_cocos_and_the_official_scoring_runs(validate, real_data, tmp_path, home, kind, is_cache):
    data = coco_yaml(real_data, tmp_path / "coco")
    if kind == "json":
        data = data.with_name("annotations")
        shutil.rmtree(data.with_name("labels"))
        shutil.rmtree(data.with_name("images") / "train2017")
        document = json.loads((data / "instances_val2017.json").read_text())
        for entry in (*document["images"], *document["annotations"]):
            entry["image_id" if "image_id" in entry else "id"] += 7  # no longer the files' names
        data = write(data, {"instances_val2017.json": json.dumps(document)}).parent
        (data / "coco.yaml").write_text(
            "train: annotations/instances_val2017.json\nval: annotations/instances_val2017.json"
        )
        data /= "coco.yaml"
    if is_cache:
        yoloprep.build(data, tmp_path / "cache", img_size=32)
        data = tmp_path / "cache"
    validator, scores, results = validate(data)
    assert sum(each["category_id"] == 90 for each in results) == 5  # toothbrushes
    assert {each["image_id"] - int(each["file_name"][:-4]) for each in results} == {7 if kind == "json" else 0}
    assert scores["metrics/mAP_small(B)"] > 0.98
    assert scores["metrics/mAP50-95(B)"] == pytest.approx(1, abs=1e-3)  # their own measure stops at 0.995
    assert set(validator.last_batch["resized_shape"]) == {validator.last_batch["img"].shape[2:]}
    assert is_cache or kind == "json" or list(yoloprep.info(next(home.glob("*/32")))["splits"]) == ["val"]
