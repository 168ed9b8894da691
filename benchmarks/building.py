"""The time and memory of builds."""

import os
from collections import deque

import numpy as np

import yoloprep
import yoloprep.transforms.graph  # so that no function is timed importing Beam
from benchmarks.bare import bare
from benchmarks.harness import ROUNDS, command_seconds, heading, python, report, seconds_of, settle

PEER_SCRIPT = """
import sys, ultralytics.data
from benchmarks import harness
from tests.tools import peer
print(harness.seconds_of(peer.dataset, sys.argv[1], "train", int(sys.argv[2]), cache="ram"))
"""
TITLES = "command", "function", "bare", "bare, with start and fsync", "Ultralytics, with start", "Ultralytics"


def cold_builds(workspace, cases, rounds):
    heading("cold build, and the command's speed against each", *TITLES)
    for title, root, size in cases:
        seconds = np.median([_one_turn(workspace, root, size) for _ in range(rounds)], axis=0)
        report(title, *(f"{each:.1f} s, {each / seconds[0]:.2f}x" for each in seconds))
    workspace.empty("cold")


def _one_turn(workspace, root, size):
    """Seconds for each of the TITLES. The peer has a process of its own, since it never gives its memory back."""

    def cold(function):
        (root / "labels.cache").unlink(missing_ok=True)
        output = workspace.empty("cold")
        settle(root)
        return seconds_of(function, output)

    peer_alone = []
    ways = [
        lambda output: command_seconds("build", root, "-o", output, "--img-size", size),
        lambda output: yoloprep.build(root, output, img_size=size),
        lambda output: bare(root, output, size),
        lambda output: python("-m", "benchmarks.bare", root, output, size),
        lambda _: peer_alone.append(float(python("-c", PEER_SCRIPT, root / "images", size)[0])),
    ]
    return [*map(cold, ways), *peer_alone]


def build(workspace):
    photos, coco = workspace.dataset("phone-photos", 480), workspace.dataset("coco128", 4096)
    cold_builds(workspace, [("480 phone photos", photos, 640), ("4,096 COCO images", coco, 640)], ROUNDS)

    cache = workspace.empty("cold")
    os.sync()
    building = seconds_of(yoloprep.build, coco, cache)
    loader = yoloprep.create_dataloader(cache, augment=yoloprep.Augment())
    next(iter(loader))  # compiles
    epochs = [seconds_of(deque, loader, 0) for _ in range(2)]
    heading("that COCO set", "the build", "the first epoch after it", "the second")
    report("time", *(f"{seconds:.1f} s" for seconds in (building, *epochs)))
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
