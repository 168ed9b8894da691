"""Which of their models our batches serve."""

from typing import Any

from ultralytics.nn.modules import Detect, RTDETRDecoder
from ultralytics.nn.tasks import yaml_model_load

from yoloprep.errors import UsageError

# Their own trainers or validators make other batches. The first three also call their task "detect".
UNSERVED_HEADS = ("RTDETR", "WorldDetect", "YOLOE", "Segment", "Pose", "OBB", "Classify", "Depth", "Semantic")


def require_detection(task: str | None) -> None:
    if task not in (None, "detect"):
        raise UsageError(
            f"yoloprep feeds detection only, and this model's task is {task}. Use the stock trainer for it."
        )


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
            f"yoloprep feeds YOLO detectors only, and this model's head is {head}, which needs other batches. "
            "Use the stock trainer and validator for it."
        )
