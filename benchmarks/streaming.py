"""Encoded shards, from the local disk and from a bucket."""

import os
import time
from functools import partial
from unittest import mock

import yoloprep
from benchmarks.harness import endless, heading, images_per_second, in_turns, report
from tests.tools import peer
from tests.tools.s3_server import Server
from yoloprep.storage.machine import usable_cores

SMALL_POOL = "200MB"  # so that an epoch decodes every image, as it would on a large dataset


def encoded(workspace):
    heading("`--pixels jpeg`", "yoloprep, images/s", "Ultralytics with no cache", "ratio", "size against npy")
    for title, name, count in (("COCO images", "coco128", 4096), ("phone photos", "phone-photos", 480)):
        cache = workspace.cache(name, count, pixels="jpeg")
        ours = yoloprep.create_dataloader(cache, augment=yoloprep.Augment(), memory_budget=SMALL_POOL)
        theirs = peer.loader(peer.dataset(workspace.dataset(name, count) / "images"), 16, usable_cores())
        rates = in_turns({key: partial(images_per_second, endless(each), 3) for key, each in enumerate((ours, theirs))})
        share = yoloprep.info(cache)["bytes"] / (3 * ours.dataset.catalog.stored_hw.prod(axis=1).sum())
        report(title, f"{rates[0]:,.0f}", f"{rates[1]:,.0f}", f"{rates[0] / rates[1]:.1f}x", f"{share:.0%}")


def stream(workspace):
    cache = workspace.cache("coco128", 10_000, pixels="jpeg")
    budget, firsts, peaks = yoloprep.info(cache)["bytes"] // 5, [], [0]

    def rate(url):
        started, folder = time.perf_counter(), workspace.empty("downloads")
        options = {"memory_budget": budget, "disk_budget": budget, "download_dir": folder}
        loader = yoloprep.create_dataloader(url, augment=yoloprep.Augment(), **options)
        for step, _ in enumerate(loader):
            firsts.extend([time.perf_counter() - started] if step == 0 and folder.exists() else [])
            if step % 20 == 0 and folder.exists():
                peaks.append(sum(entry.size for entry in yoloprep.storage.files.entries(str(folder)).values()))
        return len(loader.dataset) / (time.perf_counter() - started)

    next(iter(yoloprep.create_dataloader(cache)))  # compiles
    with (
        Server(workspace.folder.parent, 0.03).in_process() as server,
        mock.patch.dict(os.environ, server.environment()),
    ):
        rates = in_turns(
            {url: partial(rate, url) for url in (cache, f"s3://{workspace.folder.name}/{cache.name}")}, rounds=2
        )
    local, remote = rates.values()
    heading("cache", "each budget", "most on disk", "first batch", "images/s, local", "from S3 at 30 ms", "share")
    sizes = (f"{size / 1e6:,.0f} MB" for size in (5 * budget, budget, max(peaks)))
    report(*sizes, f"{max(firsts):.1f} s", f"{local:.0f}", f"{remote:.0f}", f"{remote / local:.0%}")
