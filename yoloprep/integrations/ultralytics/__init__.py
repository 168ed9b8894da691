"""Ultralytics' trainer and validator, fed by yoloprep.

YOLO("yolo11n.pt").train(data="data.yaml", trainer=Trainer)
"""

from yoloprep.integrations.ultralytics.trainer import Trainer, Validator

__all__ = ["Trainer", "Validator"]
