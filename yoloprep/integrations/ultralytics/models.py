"""Which of their models our batches serve."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ultralytics.models.yolo import detect, obb, pose, segment
from ultralytics.nn.modules import Detect, RTDETRDecoder
from ultralytics.nn.tasks import guess_model_task, yaml_model_load

from yoloprep.errors import UsageError

# Their own trainers or validators make other batches. The first three also call their task "detect".
UNSERVED_HEADS = ("RTDETR", "WorldDetect", "YOLOE", "Classify", "Depth", "Semantic")


class TaskClasses(NamedTuple):
    trainer: type
    validator: type


TASKS = {
    "detect": TaskClasses(detect.DetectionTrainer, detect.DetectionValidator),
    "segment": TaskClasses(segment.SegmentationTrainer, segment.SegmentationValidator),
    "pose": TaskClasses(pose.PoseTrainer, pose.PoseValidator),
    "obb": TaskClasses(obb.OBBTrainer, obb.OBBValidator),
}


def classes_for(args: Any) -> TaskClasses:
    """Theirs, for the task that these arguments name, or else for their model's."""
    stated = args if isinstance(args, dict) else vars(args) if args else {}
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


def require_served_description(description: Any) -> None:
    """Of a model that is about to be built from its YAML, or from that file's contents."""
    layers = (description if isinstance(description, dict) else yaml_model_load(description))["head"]
    _, _, head, _ = layers[-1]
    _require_served(head)


def require_served_backend(backend: Any) -> None:
    """Of a loaded model. An exported one names its head in its metadata."""
    if backend.format != "pt":
        _require_served((backend.metadata or {}).get("head", ""))
        return
    for module in backend.model.modules():
        if isinstance(module, (Detect, RTDETRDecoder)):
            _require_served(type(module).__name__)


def _require_served(head: str) -> None:
    if head.startswith(UNSERVED_HEADS):
        raise UsageError(
            f"yoloprep feeds plain YOLO models only, and this model's head is {head}, which needs other batches. "
            "Use the stock trainer and validator for it."
        )
