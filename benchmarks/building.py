"""The time and memory of builds."""

import math
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import simplejpeg

import yoloprep
from benchmarks import peer
from benchmarks.harness import ROUNDS, command_seconds, heading, in_turns, python, report, seconds_of
from yoloprep.cores import usable_cores

PEER_SCRIPT = (
    "import sys; from benchmarks import peer; peer.dataset(sys.argv[1], 'train', int(sys.argv[2]), cache='ram')"
)


def bare(root, output, size):
    """The floor: decode, resize and write on the same threads, with no checks, labels, EXIF turns or fsync."""

    def work(paths):
        with open(output / paths[0].name, "wb") as file:
            for path in paths:
                pixels = simplejpeg.decode_jpeg(path.read_bytes())
                height, width = (math.ceil(side * size / max(pixels.shape)) for side in pixels.shape[:2])
                file.write(pixels if max(pixels.shape) == size else cv2.resize(pixels, (width, height)))

    output.mkdir()
    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(work, np.array_split(sorted(root.glob("images/*")), usable_cores())))


def cold_builds(workspace, cases, rounds):
    heading(
        "cold build", "command", "function", "bare decoding", "Ultralytics", "with its start", "the command's ratios"
    )
    for title, root, size in cases:
        seconds = in_turns(_contenders(workspace, root, size), rounds)
        ratios = (seconds[key] / seconds["command"] for key in ("peer", "peer command"))
        summary = "{:.1f}x and {:.1f}x as fast; ".format(*ratios) + f"{seconds['command'] / seconds['bare']:.2f}x bare"
        report(title, *(f"{value:.1f} s" for value in seconds.values()), summary)
    workspace.empty("cold")


def _contenders(workspace, root, size):
    def cold(function):
        (root / "labels.cache").unlink(missing_ok=True)
        output = workspace.empty("cold")
        os.sync()
        return seconds_of(function, output)

    ways = {
        "command": lambda output: command_seconds("build", root, "-o", output, "--img-size", size),
        "function": lambda output: yoloprep.build(root, output, img_size=size),
        "bare": lambda output: bare(root, output, size),
        "peer": lambda _: peer.dataset(root / "images", img_size=size, cache="ram"),
        "peer command": lambda _: python("-c", PEER_SCRIPT, root / "images", size),
    }
    return {name: partial(cold, way) for name, way in ways.items()}


def build(workspace):
    photos, coco = workspace.dataset("phone-photos", 480), workspace.dataset("coco128", 4096)
    cold_builds(workspace, [("480 phone photos", photos, 640), ("4,096 COCO images", coco, 640)], ROUNDS)

    yoloprep.build(coco, cache := workspace.empty("cold"))
    loader = yoloprep.create_dataloader(cache, augment=yoloprep.Augment())
    next(iter(loader))  # compiles
    heading("the epochs right after that COCO build", "first", "second")
    report("images/s", *(f"{4096 / seconds_of(deque, loader, 0):,.0f}" for _ in range(2)))
    workspace.empty("cold")


def builds(workspace):
    coco = workspace.dataset("coco128", 2048)
    cases = [
        ("100 COCO images", workspace.dataset("coco128", 100), 640),
        ("2,048 COCO images at 320 px", coco, 320),
        ("2,048 COCO images at 1280 px", coco, 1280),
        ("1,024 COCO images of 500 boxes", workspace.with_boxes(500, 1024), 640),
        ("100,000 small crops at 160 px", workspace.crops(100_000), 160),
    ]
    cold_builds(workspace, cases, rounds=1)


LOADER_SCRIPT = """
import sys, yoloprep
def private():
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("RssAnon"))
next(iter(yoloprep.create_dataloader(sys.argv[1], batch_size=1, workers=0)))
before = private()
loader = yoloprep.create_dataloader(sys.argv[1], augment=yoloprep.Augment())
print(max(private() for batch in loader) - before)
"""


def memory(workspace):
    heading("COCO images", "cache", "the build's peak memory", "the loader's private memory")
    for count in (1024, 10_000):
        cache = workspace.empty("memory")
        _, peak = python("-m", "yoloprep", "build", workspace.dataset("coco128", count), "-o", cache)
        private, _ = python("-c", LOADER_SCRIPT, cache)
        report(f"{count:,}", *(f"{size / 1e6:,.0f} MB" for size in (yoloprep.info(cache)["bytes"], peak, int(private))))
    workspace.empty("memory")
