"""What the loader buys a training run: whole Ultralytics epochs, on a GPU if there is one. It generates its data."""

import json
import statistics
import sys
import time
from typing import NamedTuple
from unittest import mock

import torch

from benchmarks.generated import pictures
from benchmarks.harness import heading, on_cores, python, report
from yoloprep.storage.machine import usable_cores

EPOCHS = 3  # the first warms up, and is not counted
FEEDS = "stock", "stock, RAM cache", "yoloprep", "no loader"


class Run(NamedTuple):
    model: str
    batch_size: int
    cores: int
    images: int = 2048
    img_size: int = 640


def runs():
    cores = usable_cores()
    if not torch.cuda.is_available():
        return [Run("yolo11n", 16, cores, images=96, img_size=320)]
    few = min(cores, 4)  # a GPU's share of the cores, in many a cloud machine
    return [
        Run("yolo11n", 64, cores),
        Run("yolo11n", 64, few),
        Run("yolo11n-seg", 64, few),
        Run("yolo11m", 32, cores, images=1024),
    ]


def epochs(workspace):
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    heading(f"images/s over whole epochs, on {device}", *FEEDS, "against stock", "against its RAM cache")
    for run in runs():
        data = str(pictures(workspace, run.images) / "data.yaml")
        rates = []
        for feed in FEEDS:
            arguments = json.dumps([run, feed, data, str(workspace.folder / "runs")])
            with on_cores(run.cores):
                output, _ = python("-m", __name__, arguments)
            rates.append(run.images / float(output.splitlines()[-1]))
        stock, cached, ours, _ = rates
        title = f"{run.model}, {run.img_size} px, batch {run.batch_size}, {run.cores} cores"
        report(title, *(f"{rate:,.0f}" for rate in rates), f"{ours / stock:.2f}x", f"{ours / cached:.2f}x")


def epoch_seconds(run, feed, data, project):
    """From an epoch's start to the end of its last step. Validation and saving are left out."""
    from ultralytics import YOLO

    starts = []
    seconds = []

    def end_epoch(_):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - starts[-1])
        if len(seconds) == EPOCHS:
            raise Finished

    model = YOLO(f"{run.model}.yaml")
    model.add_callback("on_train_epoch_start", lambda _: starts.append(time.perf_counter()))
    model.add_callback("on_train_epoch_end", end_epoch)
    options = {"imgsz": run.img_size, "batch": run.batch_size, "workers": run.cores, "project": project}
    options |= {"pretrained": False, "plots": False, "val": False, "save": False, "exist_ok": True}
    try:
        # Their check of mixed precision downloads a model.
        with mock.patch("ultralytics.engine.trainer.check_amp", return_value=torch.cuda.is_available()):
            model.train(data=data, cache="RAM" in feed and "ram", trainer=_trainer_for(feed), **options)
    except Finished:
        return statistics.mean(seconds[1:])


class Finished(Exception):
    """Ends the run before its last epochs, in which Ultralytics turns the mosaic off."""


def _trainer_for(feed):
    if feed.startswith("stock"):
        return None
    from yoloprep.integrations.ultralytics import Trainer, loader

    if feed == "no loader":
        loader.LoaderView.__iter__ = _same_batches_again
    return Trainer


def _same_batches_again(view):
    """The model's own limit: an epoch whose batches were made beforehand."""
    if not hasattr(view, "made"):
        view.made = list(view._loader)
    return map(dict, view.made)


if __name__ == "__main__":
    fields, *others = json.loads(sys.argv[1])
    print(epoch_seconds(Run(*fields), *others))
