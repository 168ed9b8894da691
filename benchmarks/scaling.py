"""The loader and the build, from one core to all. They generate their data."""

import contextlib
import time
from collections import deque
from functools import partial

import torch

import yoloprep
from benchmarks.generated import pictures
from benchmarks.harness import (
    endless,
    heading,
    images_per_second,
    on_cores,
    python,
    report,
    settle,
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
        deque(loader, 0)  # an epoch brings the cache into memory, where the peer's is too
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


BUILD_SCRIPT = """
import resource, sys
from yoloprep.support.own_process import tune_own_process
tune_own_process()
import yoloprep, yoloprep.transforms.runners
def cpu_seconds():
    return [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
imports, _ = cpu_seconds()
yoloprep.build(sys.argv[1], sys.argv[2], img_size=int(sys.argv[3]))
own, helpers = cpu_seconds()
print(own - imports, helpers)
"""


def cores(workspace):
    """A build's own process is all that one core must run, since the helpers do the rest. Imports are not counted."""
    cases = {
        "8,192 pictures at 640 px": (pictures(workspace, 8192, polygons=False), 640),
        "100,000 pictures at 160 px": (pictures(workspace, 100_000, 160, polygons=False), 160),
    }
    heading("a build", "cores", "time", "against 1 core", "CPU outside the helpers", "bare decoding", "against bare")
    for title, (root, size) in cases.items():
        alone = None
        for count in core_counts():
            with on_cores(count):
                seconds, printed = _cold(workspace, root, "-c", BUILD_SCRIPT, root, workspace.folder / "cold", size)
                floor, _ = _cold(workspace, root, "-m", "benchmarks.bare", root, workspace.folder / "cold", size)
            own, helpers = map(float, printed.split())
            alone = alone or seconds
            serial = f"{own / (own + helpers):.1%}" if count > 1 else ""
            cells = f"{seconds:.1f} s", f"{alone / seconds:.2f}x", serial, f"{floor:.1f} s", f"{seconds / floor:.2f}x"
            report(title, count, *cells)
    workspace.empty("cold")


def _cold(workspace, root, *arguments):
    """The seconds that Python takes with these arguments, and what it prints."""
    workspace.empty("cold")
    settle(root)
    started = time.perf_counter()
    printed, _ = python(*arguments)
    return time.perf_counter() - started, printed
