"""The loader away from its usual settings, and its share of the GIL."""

import time
from collections import deque
from functools import partial
from unittest import mock

import yoloprep
from benchmarks.generated import tiny_images
from benchmarks.harness import endless, heading, images_per_second, in_turns, report
from benchmarks.loading import rates_beside, stock_loader
from tests.tools import peer
from yoloprep.augment import execute


def sweep(workspace):
    coco = workspace.dataset("coco128", 256)
    cases = [
        ("320 px", coco, 320, 16),
        ("1280 px", coco, 1280, 16),
        ("batch 1", coco, 640, 1),
        ("batch 128, 320 px", coco, 320, 128),
        ("12 MP photos", workspace.dataset("phone-photos", 80), 640, 16),
        ("32 px sources at 320 px", tiny_images(workspace, 100), 320, 16),
        ("no boxes", workspace.with_boxes(0, 256), 640, 16),
        ("500 boxes an image", workspace.with_boxes(500, 256), 640, 16),
        ("polygons, with rotation", workspace.dataset("coco128-seg", 256), 640, 16),
        ("100,000 small crops at 160 px, batch 64", workspace.crops(100_000), 160, 64),
    ]
    heading("640 px and batch 16 unless said", "Ultralytics, images/s", "the loader", "a DataLoader with 2 workers")
    for title, root, size, batch_size in cases:
        settings = {"degrees": 10.0} if "rotation" in title else {}
        yoloprep.build(root, cache := workspace.empty("sweep"), img_size=size)
        augment = yoloprep.Augment(**settings)
        ours = yoloprep.create_dataloader(cache, batch_size=batch_size, augment=augment)
        theirs = peer.dataset(root / "images", img_size=size, batch_size=batch_size, cache="ram", **settings)
        deque(ours, 0)  # an epoch brings the cache into memory, where the peer's is too
        best, rates = rates_beside([ours, stock_loader(cache, batch_size, augment)], theirs, batch_size, rounds=2)
        report(title, f"{best:,.0f}", *(f"{rate:,.0f}, {rate / best:.1f}x" for rate in rates))
    workspace.empty("sweep")


def share_holding_the_gil(loader):
    """At most this: all of a batch's CPU time but that inside the one call that releases it."""
    free = []

    def timed(function):
        def call(*arguments):
            started = time.thread_time()
            result = function(*arguments)
            free.append(time.thread_time() - started)
            return result

        return call

    list(zip(range(2), loader, strict=False))
    with mock.patch.object(execute, "with_boxes", timed(execute.with_boxes)):
        started = time.thread_time()
        for _ in loader:
            pass
        return 1 - sum(free) / (time.thread_time() - started)


def beside_busy_python(loader, seconds=0.01):
    """Its batches, each followed by a step of pure Python."""
    for batch in endless(loader):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(1000))
        yield batch


def gil(workspace):
    cache, augment = workspace.cache("coco128", 1024), yoloprep.Augment()
    heading("default augmentation", "CPU time that may hold the GIL")
    for size, batch_size in ((640, 16), (320, 16), (640, 1)):
        loader = yoloprep.create_dataloader(cache, batch_size=batch_size, img_size=size, augment=augment, workers=0)
        report(f"{size} px, batch {batch_size}", f"{share_holding_the_gil(loader):.1%}")

    loader = yoloprep.create_dataloader(cache, augment=augment)
    batches = {
        "alone": endless(loader),
        "beside 10 ms of Python a step, which allows 1,600": beside_busy_python(
            yoloprep.create_dataloader(cache, augment=augment)
        ),
    }
    rates = in_turns({title: partial(images_per_second, each) for title, each in batches.items()})
    heading("the loader", "images/s", "share")
    for title, rate in rates.items():
        report(title, f"{rate:,.0f}", f"{rate / rates['alone']:.0%}")
