"""After any history, a cache equals a fresh build."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

import yoloprep
from tests.making import ROW, findings_of, plain_files, same_batches, samples_of, write
from yoloprep.building import listing, planning
from yoloprep.building.monitor import Monitor
from yoloprep.storage import tree

NAMES = st.builds("{}/{}".format, st.sampled_from(["train", "val"]), st.integers(1, 8))
IMAGES = st.integers(0, 14) | st.sampled_from([b"", b"junk"])
LABELS = st.sampled_from(["", ROW, ROW * 2, "1" + ROW[1:], "0 0.9 0.9 0.5 0.5", "broken", "0 0.1 0.1 0.5 0.1 0.3 0.6"])
SETTINGS = st.sampled_from(
    [
        {"img_size": 32},
        {"img_size": 48},
        {"resize": "area"},
        {"resize": "linear"},
        {"batch_size": 3},
        {"names": "a"},
        {"names": "b,c"},
    ]
)


class Interrupter(Monitor):
    def __init__(self, after):
        super().__init__()
        self.left = after

    def advance(self, stage, count=1):
        self.left -= stage == "images"
        if self.left < 0:
            self.stop(KeyboardInterrupt())


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.undo = contextlib.ExitStack()
        self.root = Path(self.undo.enter_context(tempfile.TemporaryDirectory()))
        for module, name, value in (
            (listing, "PART_ROWS", 3),
            (planning, "SHARD_IMAGES", 3),
            (tree, "SETTLING_NS", 20_000_000),
        ):
            self.undo.enter_context(mock.patch.object(module, name, value))
        self.data, self.cache = (
            write(self.root / "data", plain_files(7, "train") | plain_files(3, "val")),
            self.root / "cache",
        )
        self.settings = {"img_size": 32, "max_rejected": 99, "workers": 2}
        yoloprep.build(self.data, self.cache, **self.settings)

    @rule(images=st.dictionaries(NAMES, IMAGES, max_size=5), labels=st.dictionaries(NAMES, LABELS, max_size=2))
    def add_or_edit(self, images, labels):
        write(self.data, {f"images/{name}.jpg": image for name, image in images.items()})
        write(self.data, {f"labels/{name}.txt": label for name, label in labels.items()})

    @rule(old=NAMES, new=NAMES)
    def move(self, old, new):
        with contextlib.suppress(FileNotFoundError):
            os.replace(self.data / f"images/{old}.jpg", self.data / f"images/{new}.jpg")

    @rule(names=st.lists(NAMES, max_size=4), pattern=st.sampled_from(["images/{}.jpg", "labels/{}.txt"]))
    def delete(self, names, pattern):
        for name in names:
            (self.data / pattern.format(name)).unlink(missing_ok=True)

    @rule(change=SETTINGS)
    def change_a_setting(self, change):
        self.settings |= change

    @rule(after=st.integers(0, 8))
    def interrupted_build(self, after):
        with contextlib.suppress(KeyboardInterrupt):
            yoloprep.build(self.data, self.cache, monitor=Interrupter(after), **self.settings)
        assert not yoloprep.verify_cache(self.cache)["damaged"]

    @rule()
    def clean(self):
        before = samples_of(self.cache), samples_of(self.cache, "val")
        yoloprep.clean(self.cache)
        assert (samples_of(self.cache), samples_of(self.cache, "val")) == before

    @rule()
    def build_and_compare(self):
        fresh = self.root / "fresh"
        shutil.rmtree(fresh, ignore_errors=True)
        for cache in (self.cache, fresh):
            yoloprep.build(self.data, cache, **self.settings)
        assert findings_of(self.cache) == findings_of(fresh) and not yoloprep.verify_cache(self.cache)["damaged"]
        for split in ("train", "val"):
            assert samples_of(self.cache, split) == samples_of(fresh, split)
        assert same_batches(
            *(
                yoloprep.create_dataloader(each, batch_size=4, augment=yoloprep.Augment())
                for each in (self.cache, fresh)
            )
        )

    def teardown(self):
        with self.undo:
            self.build_and_compare()


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=4, stateful_step_count=14)
