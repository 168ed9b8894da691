"""Every command and its Python function, on small and large inputs, and how soon things start."""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

import yoloprep
from benchmarks.harness import command_seconds, heading, in_turns, python, report, seconds_of
from yoloprep.storage.tree import SETTLING_NS


def commands(workspace):
    datasets = {
        "100 COCO images": (workspace.dataset("coco128", 100), 640),
        "120 phone photos, at 1280 px": (workspace.dataset("phone-photos", 120), 1280),
        "1,024 images of 500 boxes, at 320 px": (workspace.with_boxes(500, 1024), 320),
        "100,000 small crops, at 160 px": (workspace.crops(100_000), 160),
    }
    time.sleep(SETTLING_NS / 1e9)
    columns = [dict(_timed_commands(workspace, *each)) for each in datasets.values()]
    heading("seconds as a command / as a function", *datasets)
    for title in columns[0]:
        report(title, *("{:.2f} / {:.2f}".format(*column[title]) for column in columns))


def _timed_commands(workspace, root, size):
    new = workspace.empty
    cache, sized = new("commands"), ("--img-size", size)
    yield "`check`", (command_seconds("check", root, *sized), seconds_of(yoloprep.check, root, img_size=size))
    cold = command_seconds("build", root, "-o", cache, *sized)
    yield "`build`", (cold, seconds_of(yoloprep.build, root, new("commands"), img_size=size))
    again = command_seconds("build", root, "-o", cache, *sized)
    yield "`build` again", (again, seconds_of(yoloprep.build, root, cache, img_size=size))
    for name, function in (("info", "info"), ("verify", "verify_cache"), ("clean", "clean"), ("anchors", "anchors")):
        yield f"`{name}`", (command_seconds(name, cache), seconds_of(getattr(yoloprep, function), cache))
    for name, output in (("report", "out.html"), ("preview", "out.png"), ("split", "out"), ("export", "out")):
        seconds = command_seconds(name, cache, "-o", new(output))
        yield f"`{name}`", (seconds, seconds_of(getattr(yoloprep, name), cache, new(output)))
    seconds = command_seconds("export", cache, "-o", new("out"), "--crops", "--count", 100)
    yield (
        "`export --crops --count 100`",
        (seconds, seconds_of(yoloprep.export, cache, new("out"), crops=True, count=100)),
    )
    new("out"), new("commands")


def export(workspace):
    """Against `cp -r` of the source."""
    heading("`export` of", "the command", "copying", "ratio")
    datasets = {
        "4,096 COCO images": workspace.dataset("coco128", 4096),
        "100,000 small crops": workspace.crops(100_000),
    }
    for title, root in datasets.items():
        cache = workspace.folder / f"cache-export-{root.name}"
        yoloprep.build(root, cache, img_size=32)
        places = (workspace.folder / f"exported/{number}" for number in itertools.count())

        def copying(root=root, places=places):
            os.sync()
            return seconds_of(subprocess.run, ["cp", "-r", root, next(places)], check=True)

        def exporting(cache=cache, places=places):
            return command_seconds("export", cache, "-o", next(places))

        # Nothing is deleted in between, since a file system is slow to reuse what was just freed.
        workspace.empty("exported").mkdir()
        ours, theirs = in_turns({"ours": exporting, "theirs": copying}, rounds=2).values()
        report(title, f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}")
    workspace.empty("exported")


def letterbox(workspace):
    from ultralytics.data.augment import LetterBox

    heading("`letterbox` to 640 px", "yoloprep", "Ultralytics")
    for height, width in ((120, 160), (1080, 1920), (3024, 4032)):
        image, theirs = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8), LetterBox()
        ways = {"ours": lambda image=image: yoloprep.letterbox(image), "theirs": lambda i=image, f=theirs: f(image=i)}
        seconds = in_turns({name: lambda way=way: seconds_of(way) for name, way in ways.items()}, rounds=99)
        report(f"{width} x {height}", *(f"{each * 1e3:.2f} ms" for each in seconds.values()))


FIRST_BATCH = """
import sys, time, torch
sys.path.insert(0, sys.argv[2])
started = time.perf_counter()
import yoloprep
next(iter(yoloprep.create_dataloader(sys.argv[1], augment=yoloprep.Augment())))
print(time.perf_counter() - started)
"""


def startup(workspace):
    cache, site = workspace.cache("coco128", 1024), workspace.empty("site")
    heading("start", "time")
    for command in (["--help"], ["info", cache]):
        report(f"`{command[0]}`", f"{statistics.median(command_seconds(*command) for _ in range(3)):.2f} s")

    # Nobody, root included, can write to a __pycache__ that is a file.
    shutil.copytree(Path(yoloprep.__file__).parent, site / "yoloprep", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(site.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    times = [float(python("-c", FIRST_BATCH, cache, site)[0]) for _ in range(4)]
    report("the first batch after importing torch, from a read-only install", f"{statistics.median(times[1:]):.2f} s")
    report("the same the very first time, compiling", f"{times[0]:.1f} s")
