"""The loader and the build, from one core to all. They generate their data."""

import contextlib
import os
import resource
from functools import partial

import torch

import yoloprep
from benchmarks.generated import pictures
from benchmarks.harness import (
    command_seconds,
    endless,
    heading,
    images_per_second,
    on_cores,
    python,
    report,
    seconds_of,
)
from tests.tools import peer
from yoloprep.storage.machine import usable_cores


def core_counts():
    cores = usable_cores()
    return sorted({2**power for power in range(cores.bit_length())} | {cores})


def threads(workspace):
    root = pictures(workspace, 2048)
    yoloprep.build(root, cache := workspace.folder / "cache-pictures")
    theirs = peer.dataset(root / "images/train", cache="ram")
    ours = partial(yoloprep.create_dataloader, cache, augment=yoloprep.Augment())
    ways = {"boxes": partial(ours, pin_memory=False), "masks": partial(ours, task="segment", pin_memory=False)}
    if torch.cuda.is_available():
        ways["boxes, pinned and copied to the GPU"] = partial(_OnTheGpu, ours)
    heading("cores", "Ultralytics, boxes, images/s", *ways, "ratio, boxes")
    for cores in core_counts():
        with on_cores(cores):
            best = images_per_second(endless(peer.loader(theirs, 16, workers=cores if cores > 1 else 0)))
            rates = [_rate(way(workers=cores)) for way in ways.values()]
        report(cores, *(f"{rate:,.0f}" for rate in (best, *rates)), f"{rates[0] / best:.1f}x")


def _rate(loader):
    with contextlib.closing(loader):
        return images_per_second(endless(loader), seconds=1.5)


class _OnTheGpu:
    def __init__(self, make_loader, workers):
        self._loader = make_loader(workers=workers)
        self.close = self._loader.close

    def __iter__(self):
        for batch in self._loader:
            images = batch.images.cuda(non_blocking=True)
            torch.cuda.synchronize()
            yield [images]


def cores(workspace):
    """The cache goes to the workspace, so put that on the disk that you mean to measure."""
    cases = {
        "8,192 pictures at 640 px": (pictures(workspace, 8192, polygons=False), 640),
        "50,000 pictures at 160 px": (pictures(workspace, 50_000, 160, polygons=False), 160),
    }
    heading("`yoloprep build`", "cores", "time", "against 1 core", "CPU time", "bare decoding", "against bare")
    for title, (root, size) in cases.items():
        alone = None
        for count in core_counts():
            with on_cores(count):
                before = _cpu_seconds()
                seconds = command_seconds("build", root, "-o", workspace.empty("cold"), "--img-size", size)
                cpu = _cpu_seconds() - before
                output = workspace.empty("cold")
                os.sync()
                floor = seconds_of(python, "-m", "benchmarks.bare", root, output, size)
            alone = alone or seconds
            cells = f"{seconds:.1f} s", f"{alone / seconds:.2f}x", f"{cpu:.1f} s", f"{floor:.1f} s"
            report(title, count, *cells, f"{seconds / floor:.2f}x")
    workspace.empty("cold")


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
