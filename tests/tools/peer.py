"""Ultralytics as a peer and an oracle, through its public functions."""

import contextlib
import io
import os
import shutil

MODELS = {
    "detect": "yolo11n.yaml",
    "segment": "yolo11n-seg.yaml",
    "pose": "yolo11n-pose.yaml",
    "obb": "yolo11n-obb.yaml",
}


def go_offline(folder):
    """Call this before Ultralytics is imported."""
    import matplotlib

    os.makedirs(f"{folder}/Ultralytics", exist_ok=True)  # with a font of that name, it downloads none
    shutil.copyfile(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", f"{folder}/Ultralytics/Arial.ttf")
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder), YOLO_VERBOSE="false")


def dataset(images, mode="train", img_size=640, batch_size=16, cache=False, rect=False, facts=(), **hyperparameters):
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    config = get_cfg(overrides={"imgsz": img_size, "cache": cache, **hyperparameters})
    data = {"names": {number: str(number) for number in range(80)}, "nc": 80, "channels": 3, **dict(facts)}
    with contextlib.redirect_stdout(io.StringIO()):  # its progress bars
        built = build_yolo_dataset(config, str(images), batch_size, data, mode=mode, rect=rect)
    if cache and built.cache != cache:
        raise MemoryError("Ultralytics found too little memory for its cache, and went without.")
    return built


def loader(dataset, batch_size, workers):
    from ultralytics.data import build_dataloader

    return build_dataloader(dataset, batch_size, workers, shuffle=dataset.augment, pin_memory=False)


def seed(number):
    from ultralytics.utils.torch_utils import init_seeds

    init_seeds(number)


def train(loader, data, project, seed, epochs, task="detect", img_size=160):
    """yolo11n from scratch, fed by the loader "Ultralytics" or "yoloprep". Returns its task's mAP50 and mAP50-95."""
    import torch
    from ultralytics import YOLO

    model = YOLO(MODELS[task])
    options = {
        "imgsz": img_size,
        "batch": 16,
        "nbs": 16,
        "amp": False,
        "pretrained": False,
        "plots": False,
        "val": False,
    }
    if loader == "yoloprep":
        from yoloprep.integrations.ultralytics import Trainer

        options["trainer"] = Trainer
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))  # the runs share the cores
    name = f"{task}-{loader}-{seed}"
    metrics = model.train(data=data, epochs=epochs, seed=seed, project=project, name=name, exist_ok=True, **options)
    return _scores(metrics, task)


def validate(weights, data, project, img_size):
    """The scores that the stock validator and then ours give to the same weights."""
    from ultralytics import YOLO

    from yoloprep.integrations.ultralytics import Validator

    model = YOLO(weights)
    options = {"data": data, "imgsz": img_size, "plots": False, "project": project, "exist_ok": True}
    return [_scores(model.val(validator=validator, **options), model.task) for validator in (None, Validator)]


def _scores(metrics, task):
    scores = getattr(metrics, {"segment": "seg", "pose": "pose"}.get(task, "box"))
    return [scores.map50, scores.map]
