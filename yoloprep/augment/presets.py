"""The recipes of the YOLO versions, as changes to Augment's defaults, and the keys of their settings files."""

import math
from typing import Any

NO_GEOMETRY_OR_COLOUR: dict[str, Any] = dict.fromkeys(
    ["mosaic", "translate", "scale", "hsv_h", "hsv_s", "hsv_v", "fliplr"], 0
)
_DARKNET = NO_GEOMETRY_OR_COLOUR | {"fliplr": 0.5, "min_box_side": 1, "max_box_aspect": math.inf, "min_box_area": 0}

PRESETS: dict[str, dict[str, Any]] = {
    "v3": _DARKNET | {"fill": 0, "multi_scale_px": 96, "multi_scale_every": 10},
    "v4": _DARKNET
    | {"cut_mosaic": 0.5, "jitter": 0.2, "stretch": True, "even_mixup": True}
    | {"hue": 0.1, "saturation": 1.5, "exposure": 1.5},
    "v5": {},
    "ultralytics": {},
}

# These are for the optimiser, the loss, or classification.
_TRAINER_KEYS = """
    lr0 lrf momentum weight_decay warmup_epochs warmup_momentum warmup_bias_lr nbs label_smoothing dropout
    box giou cls cls_pw obj obj_pw dfl pose kobj iou_t anchor_t anchors fl_gamma loss_ota
    auto_augment erasing crop_fraction
"""
TRAINER_KEYS = frozenset(_TRAINER_KEYS.split())
