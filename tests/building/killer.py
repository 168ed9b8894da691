"""Kills builds and cleans at random moments. It runs as its own process, so that it can fork with Beam imported."""

import multiprocessing
import os
import random
import shutil
import sys
import time
from pathlib import Path

import yoloprep
import yoloprep.transforms.graph
import yoloprep.transforms.runners
from tests.making import ROW, plain_files, samples_of, write
from tests.systems import START_METHOD
from yoloprep.building import planning

planning.SHARD_IMAGES = 5


def run(job, arguments, has_started):
    has_started.set()
    job(*arguments)


def in_child(job, *arguments, kill_after=None):
    """How long it ran, and whether it was killed."""
    context = multiprocessing.get_context(START_METHOD)
    has_started = context.Event()
    child = context.Process(target=run, args=(job, arguments, has_started))
    child.start()
    has_started.wait()
    started = time.monotonic()
    child.join(kill_after)
    seconds = time.monotonic() - started
    child.kill()
    child.join()
    assert child.exitcode == 0 or (child.exitcode < 0 and kill_after is not None)
    return seconds, child.exitcode < 0


def build(data, cache):
    yoloprep.build(data, cache, img_size=256)


def work(data, cache):
    build(data, cache)
    yoloprep.clean(cache)
    os._exit(0)  # so that no kill is spent on Python's own ending


def check(cache, *allowed):
    assert not yoloprep.verify_cache(cache)["damaged"]
    assert samples_of(cache) in map(samples_of, allowed)


def main(root, kills):
    data = write(root / "data", plain_files(40))
    old, new, cache = root / "old", root / "new", root / "cache"
    rng = random.Random(0)
    in_child(build, data, old)
    write(data, {f"images/{n}.jpg": 100 + n for n in range(30)} | {"labels/0.txt": ROW * 2})
    in_child(build, data, new)

    def restart():
        shutil.rmtree(cache, ignore_errors=True)
        shutil.copytree(old, cache)

    restart()
    duration, _ = in_child(work, data, cache)
    while kills:
        if kills % 3 == 0:
            restart()
        _, killed = in_child(work, data, cache, kill_after=rng.uniform(0.2, 1) * duration)
        in_child(check, cache, old, new)
        kills -= killed
        if not killed:
            restart()
    in_child(work, data, cache)
    in_child(check, cache, new)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
