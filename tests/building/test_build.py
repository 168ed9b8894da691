import shutil
import threading

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

import yoloprep
from tests.making import encoded, findings_of, manifest_of, noise, pixels_of, plain_files, run_python, samples_of, write
from tests.systems import not_under_wine
from yoloprep.building import listing, pixels, planning


def test_the_cache_holds_opencvs_pixels_and_the_labels(tmp_path):
    sizes = [(100, 75), (31, 90), (20, 10), (64, 64)]
    files = {f"images/{n}.jpg": encoded(noise(n, *size)) for n, size in enumerate(sizes)}
    data = write(tmp_path / "data", files | {"labels/1.txt": "2 0.5 0.25 0.5 0.25\n"})
    info = yoloprep.build(data, tmp_path / "cache", img_size=64, batch_size=3)
    assert info["splits"] == {"train": {"images": 4, "boxes": 1, "backgrounds": 3, "rejected": 0}}
    assert info["names"] == ["class0", "class1", "class2"] and info == info | yoloprep.info(tmp_path / "cache")

    samples = samples_of(tmp_path / "cache")
    for sample, size in zip(samples, [(64, 48), (23, 64), (64, 32), (64, 64)], strict=True):
        assert np.array_equal(pixels_of(sample), cv2.resize(cv2.imread(sample["path"], cv2.IMREAD_COLOR_RGB), size))
    assert (samples[1]["classes"], samples[1]["boxes_xyxy"]) == ([2], [[0.25, 0.125, 0.75, 0.375]])
    rect = pq.read_table(tmp_path / "cache" / manifest_of(tmp_path / "cache")["splits"]["train"]["rect"])
    assert rect.to_pydict() == {"images": [[2, 0, 3], [1]], "height": [64, 64], "width": [64, 32]}


def test_faults_become_findings_and_the_job_goes_on(tmp_path):
    data = write(tmp_path / "data", plain_files(6) | {"images/1.jpg": b"junk", "labels/2.txt": "0 0.5 0.5\n"})
    info = yoloprep.build(data, tmp_path / "cache", img_size=32)
    assert info["splits"]["train"] == {"images": 4, "boxes": 4, "backgrounds": 0, "rejected": 2}
    assert [(f["code"], f["severity"], f["split"], f["file"], f["line"]) for f in findings_of(tmp_path / "cache")] == [
        ("image-unreadable", "error", "train", f"{data.as_posix()}/images/1.jpg", None),
        ("label-malformed", "error", "train", f"{data.as_posix()}/labels/2.txt", 1),
    ]


def test_workers_parts_and_shards_do_not_change_the_samples(tmp_path, monkeypatch):
    data = write(tmp_path / "data", plain_files(30, "train") | plain_files(9, "val", 30) | {"images/train/7.jpg": b""})
    yoloprep.build(data, tmp_path / "one", img_size=32, workers=1)
    monkeypatch.setattr(listing, "PART_ROWS", 4)
    monkeypatch.setattr(planning, "SHARD_IMAGES", 5)
    monkeypatch.setattr(planning, "POOL_IMAGES", 8)
    yoloprep.build(data, tmp_path / "many", img_size=32, workers=3)
    assert len(list((tmp_path / "many/shards").glob("*.npy"))) == 9
    assert findings_of(tmp_path / "one") == findings_of(tmp_path / "many")
    for split in ("train", "val"):
        assert samples_of(tmp_path / "one", split) == samples_of(tmp_path / "many", split)


def test_images_are_decoded_on_several_threads_at_once(tmp_path, monkeypatch):
    meeting, verify = threading.Barrier(3, timeout=20), pixels.verify_image

    def verify_together(*arguments):
        meeting.wait()
        return verify(*arguments)

    monkeypatch.setattr(pixels, "verify_image", verify_together)
    info = yoloprep.build(write(tmp_path / "data", plain_files(6)), tmp_path / "cache", img_size=32, workers=3)
    assert info["splits"]["train"]["images"] == 6


def test_too_little_disk_stops_the_build_before_it_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 5_000_000}))
    with pytest.raises(yoloprep.YoloprepError, match=r"10 images need about 9\.22 MB, but .* has 5 MB free"):
        yoloprep.build(write(tmp_path / "data", plain_files(10)), tmp_path / "cache")
    assert not list((tmp_path / "cache").rglob("*.npy"))


@not_under_wine("psutil cannot list connections under Wine")
def test_a_build_touches_no_network_and_loads_no_torch(tmp_path):
    script = """
import logging, sys, threading, psutil
used = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and used.append(event))
import yoloprep
from yoloprep.building.monitor import Monitor
class Watcher(Monitor):
    def advance(self, stage, count=1):
        used.extend(psutil.Process().net_connections("all"))
yoloprep.build(sys.argv[1], sys.argv[2], img_size=32, monitor=Watcher())
print(used, {"torch", "numba"} & set(sys.modules), logging.getLogger().handlers)
"""
    done = run_python("-c", script, write(tmp_path / "data", plain_files(4)), tmp_path / "cache")
    assert (done.stdout, done.stderr) == ("[] set() []\n", "")


def test_training_loads_no_beam(painted_cache):
    script = "import sys, yoloprep; list(yoloprep.create_dataloader(sys.argv[1])); print('apache_beam' in sys.modules)"
    assert run_python("-c", script, painted_cache).stdout == "False\n"
