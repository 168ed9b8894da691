"""Train a small Mask R-CNN, or Faster R-CNN if the cache has no outlines, and score it with pycocotools.

python examples/torchvision_train.py CACHE [--epochs N]
"""

import argparse

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models.detection import FasterRCNN, MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import yoloprep
from yoloprep.integrations.torchvision import collate

parser = argparse.ArgumentParser()
parser.add_argument("cache")
parser.add_argument("--epochs", type=int, default=12)
parser.add_argument("--img-size", type=int)
parser.add_argument("--proposals", type=int, default=512, help="regions an image; fewer are quicker")
arguments = parser.parse_args()

has_masks = yoloprep.info(arguments.cache)["task"] == "segment"
options = {"batch_size": 4, "img_size": arguments.img_size, "collate": collate}
if has_masks:
    options |= {"task": "segment", "mask_ratio": 1, "overlap_mask": False}
train = yoloprep.create_dataloader(arguments.cache, "train", augment=yoloprep.Augment(), drop_last=True, **options)
val = yoloprep.create_dataloader(arguments.cache, "val", **options)

device = "cuda" if torch.cuda.is_available() else "cpu"
model = (MaskRCNN if has_masks else FasterRCNN)(
    resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5),
    num_classes=len(train.dataset.names) + 1,  # and the background
    min_size=train.dataset.img_size,
    max_size=train.dataset.img_size,
    box_batch_size_per_image=arguments.proposals,
    rpn_post_nms_top_n_test=arguments.proposals,
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 2e-4)

for epoch in range(arguments.epochs):
    for batch in train:
        images, targets = batch.to(device, non_blocking=True)
        loss = sum(model(images, targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")

results = []
with torch.inference_mode():
    for batch in val:
        results += yoloprep.coco_results(val, batch, model.eval()(batch.to(device).images))
if not results:
    raise SystemExit("The model finds nothing yet. Train it for longer.")

labels = COCO()
labels.dataset = yoloprep.coco_labels(val)
labels.createIndex()
scoring = COCOeval(labels, labels.loadRes(results), "segm" if has_masks else "bbox")
scoring.evaluate()
scoring.accumulate()
scoring.summarize()
