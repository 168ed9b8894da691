"""Masks, poses and oriented boxes: beside Ultralytics with its RAM cache, and beside our own boxes."""

from typing import NamedTuple

import yaml

import yoloprep
from benchmarks.harness import heading, report
from benchmarks.loading import rates_beside
from tests.tools import peer

IMAGES = 512
COCO_POSE = {"kpt_shape": [17, 3], "flip_idx": [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]}


class Case(NamedTuple):
    data: str
    task: str
    settings: dict | None  # of the augmentation; None for validation
    overlap_mask: bool = True


CASES = [
    Case("coco128-seg", "segment", {}),
    Case("coco128-seg", "segment", {}, overlap_mask=False),
    Case("coco128-seg", "segment", {"copy_paste": 0.3, "mixup": 0.15}),
    Case("coco128-seg", "segment", {"cutmix": 0.5}),
    Case("coco128-seg", "segment", None),
    Case("seg-leaves", "segment", {}),
    Case("dota8", "obb", {}),
    Case("dota8", "obb", None),
    Case("obb-blue-labels", "obb", {}),
    Case("coco8-pose", "pose", {}),
    Case("coco8-pose", "pose", None),
    Case("pose-pitch", "pose", {}),
]


def keypoint_facts(workspace, case):
    if case.data == "pose-pitch":
        stated = yaml.safe_load((workspace.data / case.data / "data.yaml").read_text())
        return {name: stated[name] for name in COCO_POSE}
    return COCO_POSE if case.task == "pose" else {}


def our_loaders(cache, case):
    """The task's, the same as the Ultralytics adapter sets it up, and one of boxes alone."""
    from ultralytics.cfg import get_cfg

    from yoloprep.integrations.ultralytics.loader import open_loader

    options = {"rect": True, "pad": 0.5} if case.settings is None else {"augment": yoloprep.Augment(**case.settings)}
    task = {"task": case.task, "overlap_mask": case.overlap_mask}
    return [
        yoloprep.create_dataloader(cache, **task, **options),
        open_loader(str(cache), "train", get_cfg(overrides=task), 16, most_workers=8, **options),
        yoloprep.create_dataloader(cache, **options),
    ]


def measure(workspace, case):
    root = workspace.dataset(case.data, IMAGES)
    facts = keypoint_facts(workspace, case)
    (root / "data.yaml").write_text(yaml.safe_dump({"train": "images", **facts}))
    cache = workspace.cache(case.data, IMAGES)
    mode = {"mode": "val", "rect": True} if case.settings is None else case.settings
    theirs = peer.dataset(
        root / "images", cache="ram", facts=facts, task=case.task, overlap_mask=case.overlap_mask, **mode
    )
    best, (rate, adapted, boxes) = rates_beside(our_loaders(cache, case), theirs, rounds=2)
    recipe = "validation" if case.settings is None else ", ".join(f"{k}={v}" for k, v in case.settings.items())
    title = ", ".join(filter(None, [case.task, recipe, "" if case.overlap_mask else "overlap_mask=False"]))
    ratios = f"{rate / best:.1f}x", f"{adapted / best:.1f}x", f"{rate / boxes:.2f}"
    report(case.data, title, f"{rate:,.0f}", f"{best:,.0f}", *ratios)


def tasks(workspace):
    heading("data", "batches", "yoloprep, images/s", "Ultralytics", "ratio", "through the adapter", "of our boxes")
    for case in CASES:
        measure(workspace, case)
