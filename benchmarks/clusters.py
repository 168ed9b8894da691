"""Builds on Dask, from a bucket, and of a million images."""

import os
from pathlib import Path
from unittest import mock

from PIL import Image

import yoloprep
from benchmarks.harness import heading, in_turns, python, report, seconds_of
from tests.tools.dask_cluster import dask_cluster
from tests.tools.s3_server import Server
from yoloprep.building import planning

SCALES = (10_000, 2), (100_000, planning.SHARD_IMAGES), (1_000_000, planning.SHARD_IMAGES)  # images, and to a shard


def dask(workspace):
    root, rows = workspace.dataset("phone-photos", 1440), {}
    with dask_cluster(1) as (one, _), dask_cluster(2) as (two, _):
        for workers, address in ((1, one), (2, two)):
            options = {"runner": "DaskRunner", "beam_options": [f"--dask_client_address={address}"]}
            rows[workers] = lambda options=options: seconds_of(yoloprep.build, root, workspace.empty("cold"), **options)
        seconds = in_turns(rows, rounds=2)
    heading("1,440 phone photos on Dask", "1 worker", "2 workers", "ratio")
    report("", f"{seconds[1]:.1f} s", f"{seconds[2]:.1f} s", f"{seconds[1] / seconds[2]:.2f}x")


def bucket(workspace):
    source = workspace.dataset("coco128", 4096)

    def build(latency, pixels):
        workspace.empty("cold")
        with (
            Server(workspace.folder.parent, latency).in_process() as server,
            mock.patch.dict(os.environ, server.environment()),
        ):
            top = f"s3://{workspace.folder.name}"
            return 4096 / seconds_of(yoloprep.build, f"{top}/{source.name}", f"{top}/cold", pixels=pixels)

    heading("4,096 COCO images, bucket to bucket", "images/s", "with 30 ms a request", "share")
    rates = in_turns({latency: lambda latency=latency: build(latency, "jpeg") for latency in (0, 0.03)}, rounds=2)
    report("`--pixels jpeg`", f"{rates[0]:.0f}", f"{rates[0.03]:.0f}", f"{rates[0.03] / rates[0]:.0%}")


OPEN_SCRIPT = """
import resource, sys, time, yoloprep.training.loader
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
started = time.perf_counter()
loader = yoloprep.create_dataloader(sys.argv[1], batch_size=256, augment=yoloprep.Augment())
print(time.perf_counter() - started, sum(len(batch.paths) for batch in loader))
"""


def tiny_images(workspace, count):
    """Beyond 10,000 they are hard links, a thousand to a file, which are quicker to make than to build."""
    root, copies = workspace.folder / f"tiny-{count}", 1000 if count > 10_000 else 1
    for number in range(0 if root.exists() else count):
        images, labels = (f"{root}/{kind}/{number // 1000:04}" for kind in ("images", "labels"))
        name, first = number % 1000, number % 1000 // copies * copies
        if name == first:
            os.makedirs(images, exist_ok=True), os.makedirs(labels, exist_ok=True)
            Image.effect_noise((32, 24), 40).convert("RGB").save(f"{images}/{name}.jpg")
            Path(f"{labels}/{name}.txt").write_text("0 0.5 0.5 0.4 0.4\n1 0.3 0.3 0.2 0.2\n")
        else:
            (
                os.link(f"{images}/{first}.jpg", f"{images}/{name}.jpg"),
                os.link(f"{labels}/{first}.txt", f"{labels}/{name}.txt"),
            )
    return root


def scale(workspace):
    heading("tiny images", "build", "per image", "peak memory", "shards", "opening")
    for count, shard_images in SCALES:
        root, cache, peaks = tiny_images(workspace, count), workspace.empty("tiny-cache"), []
        script = "import sys, yoloprep; from yoloprep.building import planning\n"
        script += f"planning.SHARD_IMAGES = {shard_images}; yoloprep.build(*sys.argv[1:], img_size=32)"
        seconds = seconds_of(
            lambda *arguments, peaks=peaks: peaks.append(python(*arguments)[1]), "-c", script, root, cache
        )
        opening, trained = python("-c", OPEN_SCRIPT, cache)[0].split()
        assert int(trained) == count
        costs = f"{seconds:.0f} s", f"{seconds / count * 1e6:.0f} µs", f"{peaks[0] / 1e6:,.0f} MB"
        report(f"{count:,}", *costs, f"{len(os.listdir(cache / 'shards')):,}", f"{float(opening):.2f} s")
    workspace.empty("tiny-cache")
