"""Hashing, the search for twins, the report, and anchors."""

from unittest import mock

import numpy as np

import yoloprep
from benchmarks.harness import heading, in_turns, report, seconds_of
from tests.tools.plain_anchors import fitness, plain_anchors
from yoloprep.building import pixels
from yoloprep.insight.anchor_fitting import fit_anchors
from yoloprep.verify.duplicates import Hashes, find_twins


def anchors(workspace):
    """COCO's sizes, each varied by about 15%."""
    rng = np.random.default_rng(0)
    real = yoloprep.ShardDataset(workspace.cache("coco128", 1024)).catalog.box_sizes_wh(640)
    sizes, found = rng.choice(real, 900_000) * rng.lognormal(0, 0.15, (900_000, 2)), []
    ours = seconds_of(lambda: found.append(fit_anchors(sizes, 9, 4.0, 1000, 0)))
    plain = seconds_of(lambda: found.append(plain_anchors(sizes)))
    heading("anchors for 900,000 boxes", "time", "fitness")
    for title, seconds, each in zip(("yoloprep", "the plain method"), (ours, plain), found, strict=True):
        report(title, f"{seconds:.1f} s", f"{fitness(sizes, each):.4f}")


def insight(workspace):
    root = workspace.dataset("coco128", 4096)

    def unhashed():
        with mock.patch.object(pixels, "thumbnail", lambda image: None):
            return seconds_of(yoloprep.check, root)

    seconds = in_turns({"with": lambda: seconds_of(yoloprep.check, root), "without": unhashed})
    heading("job", "result")
    report(
        "hashing and searching, in a `check` of 4,096 COCO images", f"{seconds['with'] / seconds['without'] - 1:+.1%}"
    )

    rng, count = np.random.default_rng(0), 1_000_000
    pictures = rng.integers(0, 2**64, (count, 4), np.uint64)
    pictures[-10_000:] = pictures[:10_000] ^ np.bitwise_and.reduce(rng.integers(0, 2**64, (5, 10_000, 4), np.uint64))
    pairs = []
    seconds = seconds_of(
        lambda: pairs.extend(
            find_twins(Hashes(np.frombuffer(rng.bytes(16 * count), "S16"), pictures, np.zeros((count, 8)))).near
        )
    )
    report("searching 1,000,000 hashes with 10,000 planted twins", f"{seconds:.1f} s, {len(pairs):,} pairs")
