"""Ultralytics' trainer and validator, fed by yoloprep.

YOLO("yolo11n.pt").train(data="data.yaml", trainer=Trainer)

Once this is imported, a model that it trained also resumes and validates through it, and so does any model on a cache.
"""

from ultralytics.engine.model import Model

from yoloprep.integrations.ultralytics import defaults
from yoloprep.integrations.ultralytics.trainer import Trainer, Validator

__all__ = ["Trainer", "Validator"]

for _name, _method in defaults.methods_with(defaults.where_theirs_would_go_wrong).items():
    setattr(Model, _name, _method)
