"""Which of their models our batches serve."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from ultralytics.models.rtdetr.train import RTDETRTrainer
from ultralytics.models.rtdetr.val import RTDETRValidator
from ultralytics.models.yolo import detect, obb, pose, segment
from ultralytics.nn.backends.base import BaseBackend
from ultralytics.nn.modules import Detect, RTDETRDecoder
from ultralytics.nn.tasks import guess_model_task, load_checkpoint, yaml_model_load

from yoloprep.errors import UsageError

# Their own trainers or validators make other batches. The first two also call their task "detect".
UNSERVED_HEADS = ("WorldDetect", "YOLOE", "Classify", "Depth", "Semantic")


class TaskClasses(NamedTuple):
    trainer: type
    validator: type


TASKS = {
    "detect": TaskClasses(detect.DetectionTrainer, detect.DetectionValidator),
    "segment": TaskClasses(segment.SegmentationTrainer, segment.SegmentationValidator),
    "pose": TaskClasses(pose.PoseTrainer, pose.PoseValidator),
    "obb": TaskClasses(obb.OBBTrainer, obb.OBBValidator),
}
RTDETR = TaskClasses(RTDETRTrainer, RTDETRValidator)  # its task is "detect" too, so only its head tells


def classes_for(args: Any) -> TaskClasses:
    """Theirs, for the task that these arguments name, or else for their model's."""
    stated = args or {}
    if not isinstance(stated, dict):
        stated = vars(stated)
    task = stated.get("task") or (guess_model_task(stated["model"]) if stated.get("model") else "detect")
    if task not in TASKS:
        raise UsageError(
            f"yoloprep feeds the tasks {', '.join(TASKS)}, and this model's task is {task}. "
            "Use the stock trainer for it."
        )
    return TASKS[task]


def _combined(ours: type, theirs: type) -> type:
    """Our class, or a user's subclass of it, with their task's methods in place of their detector's."""
    return ours if issubclass(ours, theirs) else type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})


combined: Callable[[type, type], type] = cache(_combined)


def is_rtdetr(model: Any) -> bool:
    """Of a model, its YAML or that file's contents, its weights, or an export. Other kinds of batches are refused."""
    heads = _heads_of(model)
    for head in heads:
        if head.startswith(UNSERVED_HEADS):
            raise UsageError(
                f"yoloprep feeds YOLO and RT-DETR models, and this model's head is {head}, which needs other batches. "
                "Use the stock trainer and validator for it."
            )
    return any(head.startswith("RTDETR") for head in heads)


def _heads_of(model: Any) -> list[str]:
    if isinstance(model, torch.nn.Module):
        return [type(module).__name__ for module in model.modules() if isinstance(module, Detect | RTDETRDecoder)]
    if isinstance(model, dict):
        _, _, head, _ = model["head"][-1]
        return [head]
    if str(model).lower().endswith((".yaml", ".yml")):
        return _heads_of(yaml_model_load(model))
    if str(model).lower().endswith(".pt"):
        return _heads_of(load_checkpoint(model)[0])
    return [BaseBackend.read_metadata(model).get("head", "")]
