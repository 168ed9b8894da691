"""Builds on Dask, from a bucket, and of a million images."""

import os
import re
import time
from pathlib import Path
from unittest import mock

import numpy as np

import yoloprep
from benchmarks.generated import add_tiny_images, tiny_images
from benchmarks.harness import heading, in_turns, python, report, seconds_of
from tests.tools.dask_cluster import dask_cluster
from tests.tools.s3_server import Server

SCALES = 100_000, 1_000_000
EXTRAPOLATED = 10_000_000


def _dask_options(address):
    return {"runner": "DaskRunner", "beam_options": [f"--dask_client_address={address}"]}


def dask(workspace):
    root, rows = workspace.dataset("phone-photos", 1440), {}
    with dask_cluster(1) as (one, _), dask_cluster(2) as (two, _):
        for workers, address in ((1, one), (2, two)):
            options = _dask_options(address)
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


def _on_dask(root, cache):
    """The result, the seconds, and the larger worker's peak memory. Each run has a new cluster, for its own peak."""
    with dask_cluster(2, memory_limit="1GB") as (address, workers):
        started = time.perf_counter()
        result = yoloprep.build(root, cache, img_size=32, **_dask_options(address))
        seconds = time.perf_counter() - started
        statuses = [Path(f"/proc/{worker.pid}/status").read_text() for worker in workers]
    return result, seconds, max(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 for status in statuses)


def scale(workspace):
    """The rebuild follows 1% of new images, whose names move every part's bounds."""
    heading("tiny images, on two Dask workers of 1 GB", "build", "peak", "rebuild", "peak", "opening")
    peaks = []
    for count in SCALES:
        root = tiny_images(workspace, count)
        cache = workspace.empty("tiny-cache")
        _, building, build_peak = _on_dask(root, cache)
        added = range(-count // 100, 0)
        add_tiny_images(root, added)
        try:
            result, rebuilding, rebuild_peak = _on_dask(root, cache)
        finally:
            for path in root.glob("*/picture_-*"):
                path.unlink()
        assert result["changes"]["added"] == len(added) == result["changes"]["decoded"]
        opening, trained = python("-c", OPEN_SCRIPT, cache)[0].split()
        assert int(trained) == count + len(added)
        peaks.append(np.array([build_peak, rebuild_peak]) / 1e6)
        cells = f"{building:.0f} s", f"{peaks[-1][0]:,.0f} MB", f"{rebuilding:.0f} s", f"{peaks[-1][1]:,.0f} MB"
        report(f"{count:,}", *cells, f"{float(opening):.2f} s")
    in_line = peaks[1] + (peaks[1] - peaks[0]) * (EXTRAPOLATED - SCALES[1]) / (SCALES[1] - SCALES[0])
    report(f"{EXTRAPOLATED:,}, extrapolated", "", f"{in_line[0]:,.0f} MB", "", f"{in_line[1]:,.0f} MB", "")
    workspace.empty("tiny-cache")
