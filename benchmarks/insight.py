"""The search for twins, and anchors."""

import contextlib
import shutil
import time
from unittest import mock

import cv2
import numpy as np

import yoloprep
from benchmarks.harness import heading, report, seconds_of
from tests.tools.plain_anchors import fitness, plain_anchors
from yoloprep.building import storing
from yoloprep.building import twins as search
from yoloprep.findings import TWIN_CODES
from yoloprep.insight.anchor_fitting import fit_anchors
from yoloprep.insight.objects import COLUMNS, Objects
from yoloprep.insight.reading import OpenCache
from yoloprep.verify import images
from yoloprep.verify.lookalikes import crowds_of


def anchors(workspace):
    """COCO's sizes, each varied by about 15%."""
    rng = np.random.default_rng(0)
    real = Objects(OpenCache(str(workspace.cache("coco128", 1024))).index("train", COLUMNS)).sizes_wh(640, False)
    sizes, found = rng.choice(real, 900_000) * rng.lognormal(0, 0.15, (900_000, 2)), []
    ours = seconds_of(lambda: found.append(fit_anchors(sizes, 9, 4.0, 1000, 0)))
    plain = seconds_of(lambda: found.append(plain_anchors(sizes)))
    heading("anchors for 900,000 boxes", "time", "fitness")
    for title, seconds, each in zip(("yoloprep", "the plain method"), (ours, plain), found, strict=True):
        report(title, f"{seconds:.1f} s", f"{fitness(sizes, each):.4f}")


def frames(workspace, count):
    """A fixed camera's frames of 640 x 480, with sensor noise, and one small object that drifts."""
    root = workspace.folder / f"frames-{count}"
    if root.exists():
        return root
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True)
    scene = cv2.resize(cv2.imread(str(min(workspace.data.glob("coco128/images/*/*.jpg")))), (640, 480))
    rng = np.random.default_rng(0)
    noisy = [cv2.add(scene, rng.integers(0, 5, scene.shape, np.uint8)) for _ in range(7)]
    for number in range(count):
        x = round(320 + 290 * np.sin(number / 701))
        y = round(240 + 210 * np.sin(number / 457))
        frame = cv2.circle(noisy[number % 7].copy(), (x, y), 8, (0, 0, 255), -1)
        cv2.imwrite(str(root / f"images/{number:06}.jpg"), frame)
        (root / f"labels/{number:06}.txt").write_text(f"0 {x / 640} {y / 480} 0.025 0.033")
    return root


@contextlib.contextmanager
def timing(module, *names):
    """Gives a list that gets the CPU seconds of each call of these functions, on whatever thread."""
    seconds = []

    def timed(function):
        def call(*arguments):
            started = time.thread_time()
            result = function(*arguments)
            seconds.append(time.thread_time() - started)
            return result

        return call

    with mock.patch.multiple(module, **{name: timed(getattr(module, name)) for name in names}):
        yield seconds


def twins(workspace):
    """As shares of a cold build's CPU time, and the search, which runs alone, also of its wall time."""
    cv2.setNumThreads(1)
    sources = {"4,096 COCO images": workspace.dataset("coco128", 4096)}
    sources |= {f"{count:,} frames": frames(workspace, count) for count in (5_000, 50_000)}
    heading("build of", "time", "thumbnails and hashes", "search", "search, of wall time", "twins")
    for title, root in sources.items():
        cache = workspace.empty("twins")
        started = time.process_time()
        with (
            timing(images, "shrunk") as shrinking,
            timing(storing, "thumbnails_of", "hashes_of", "encode_thumbnails") as hashing,
            timing(search, "_twins_of") as searching,
        ):
            seconds = seconds_of(yoloprep.build, root, cache)
        cpu = time.process_time() - started
        found = sum(count for code, count in yoloprep.info(cache)["findings"].items() if code in TWIN_CODES)
        shares = sum(shrinking + hashing) / cpu, sum(searching) / cpu, sum(searching) / seconds
        report(title, f"{seconds:.1f} s", *(f"{share:.1%}" for share in shares), f"{found:,}")
        shutil.rmtree(cache)

    rng = np.random.default_rng(0)
    hashes = rng.integers(0, 2**64, (1_000_000, 4), np.uint64)
    hashes[-10_000:] = hashes[:10_000] ^ np.bitwise_and.reduce(rng.integers(0, 2**64, (5, 10_000, 4), np.uint64))
    roots = []
    seconds = seconds_of(lambda: roots.extend(crowds_of(hashes)[-10_000:]))
    report(
        "1,000,000 hashes, 10,000 planted", f"{seconds:.1f} s", "", "", "", f"{(roots == np.arange(10_000)).sum():,}"
    )
