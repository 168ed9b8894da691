"""What each adapter keeps of the loader's rate, and whether a pretrained DETR scores the same through ours."""

import contextlib
import io
import json
from functools import partial

import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yoloprep
from benchmarks.harness import endless, heading, images_per_second, in_turns, report
from yoloprep.integrations import detr, torchvision

DETR = "facebook/detr-resnet-50"


def floats_alone(batch, out=np.empty((16, 3, 640, 640), np.float32)):  # noqa: B008 (it is reused on purpose)
    """The least that any adapter to floats must do."""
    return [np.multiply(batch.images.numpy(), np.float32(1 / 255), out=out[: len(batch.images)])]


def adapters(workspace):
    from ultralytics.cfg import get_cfg

    from yoloprep.integrations import yolov5
    from yoloprep.integrations.lightning import DataModule
    from yoloprep.integrations.ultralytics.loader import open_loader

    cache = workspace.cache("coco128", 1024)
    augment = yoloprep.Augment()
    ours = partial(yoloprep.create_dataloader, cache, augment=augment)
    loaders = {
        "the loader": ours(),
        "Ultralytics": open_loader(str(cache), "train", get_cfg(), 16, most_workers=8, augment=augment),
        "YOLOv5": yolov5.create_dataloader(cache, 640, 16, 32, augment=True, shuffle=True)[0],
        "Lightning": DataModule(cache).train_dataloader(),
        "torchvision": ours(collate=torchvision.collate),
        "DETR": ours(collate=lambda batch: [detr.collate(batch)["labels"]]),
        "only turning the pixels into floats, with NumPy": ours(collate=floats_alone),
    }
    rates = in_turns({title: partial(images_per_second, endless(each)) for title, each in loaders.items()}, rounds=5)
    heading("default augmentation, 640 px", "images/s", "share")
    for title, rate in rates.items():
        report(title, f"{rate:,.0f}", f"{rate / rates['the loader']:.0%}")


def mean_precision(labels_path, results):
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = {"info": {}} | json.loads(labels_path.read_text())
        labels.createIndex()
        scoring = COCOeval(labels, labels.loadRes(results), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return scoring.stats[0]


@torch.inference_mode()
def pretrained_detr(workspace):
    """It downloads the model."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained(DETR, size={"max_height": 640, "max_width": 640})
    model = AutoModelForObjectDetection.from_pretrained(DETR).eval()
    loader = yoloprep.create_dataloader(workspace.built("coco-json-128"), batch_size=4, collate=detr.collate)
    (labels_path,) = (workspace.data / "coco-json-128").rglob("*.json")
    ids = {image["file_name"]: image["id"] for image in json.loads(labels_path.read_text())["images"]}
    ours = []
    theirs = []
    for batch in loader:
        outputs = model(batch["pixel_values"], batch["pixel_mask"])
        predictions = processor.post_process_object_detection(outputs, 0, batch.target_sizes)
        ours += yoloprep.coco_results(loader, batch, predictions, names=model.config.id2label)

        images = [Image.open(path).convert("RGB") for path in batch.paths]
        outputs = model(**processor(images, return_tensors="pt"))
        predictions = processor.post_process_object_detection(outputs, 0, [image.size[::-1] for image in images])
        for path, found in zip(batch.paths, predictions, strict=True):
            image_id = ids[path.rpartition("/")[2]]
            for (x1, y1, x2, y2), score, label in zip(
                *(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True
            ):
                theirs.append(
                    {"image_id": image_id, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
                )
    heading(f"{DETR} on coco-json-128, at 640 px", "mAP50-95")
    report("its own processor", f"{mean_precision(labels_path, theirs):.4f}")
    report("yoloprep", f"{mean_precision(labels_path, ours):.4f}")
