"""The helper processes of a local build or export. Small datasets get none, so these tests lower the threshold."""

import shutil
import subprocess
import sys
from collections import Counter

import psutil
import pytest
from PIL import Image

import yoloprep
from tests.making import ROW, contents_of, encoded, noise, plain_files, write
from tests.systems import not_under_wine
from yoloprep.building import listing, planning
from yoloprep.building.monitor import Monitor
from yoloprep.building.workers import process
from yoloprep.insight.output import writing
from yoloprep.verify import admission

pytestmark = not_under_wine("psutil cannot list a process's connections and command line under Wine")


@pytest.fixture(autouse=True)
def helpers_for_any_dataset(monkeypatch):
    monkeypatch.setattr(process, "WORTH_STARTING", 0)
    monkeypatch.setattr(listing, "PART_ROWS", 8)
    monkeypatch.setattr(planning, "SHARD_IMAGES", 5)
    monkeypatch.setattr(planning, "POOL_IMAGES", 10)
    yield
    assert not helpers_of(psutil.Process())


def helpers_of(leader):
    running = [child for child in leader.children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in running if "workers.process" in " ".join(child.cmdline())]


class Watching(Monitor):
    """Calls `on_images` whenever it hears of decoded images."""

    def __init__(self, on_images):
        super().__init__()
        self.on_images = on_images
        self.done = Counter()

    def advance(self, stage, count=1):
        self.done[stage] += count
        if stage == "images":
            self.on_images()


def test_helpers_build_what_a_thread_does_with_no_port_and_one_memory_budget(tmp_path, monkeypatch):
    odd = {"images/train/7.jpg": b"", "images/val/twin.jpg": 3, "labels/val/twin.txt": ROW * 2}
    large = {"images/train/large.png": encoded(Image.new("RGB", (2000, 1000), "red"), "PNG")}
    data = write(tmp_path / "data", plain_files(30, "train") | plain_files(9, "val", 30) | odd | large)
    yoloprep.build(data, tmp_path / "alone", img_size=32, workers=1)

    asked = []
    budget = admission.current_budget()
    enter = budget.enter
    monkeypatch.setattr(budget, "enter", lambda size: asked.append(size) or enter(size))
    connections = []
    monitor = Watching(
        lambda: connections.append([each.net_connections("all") for each in helpers_of(psutil.Process())])
    )
    yoloprep.build(data, tmp_path / "helped", img_size=32, workers=2, monitor=monitor)
    assert contents_of(tmp_path / "helped", data) == contents_of(tmp_path / "alone", data)
    assert monitor.done == {"labels": 41, "images": 41}
    assert connections[0] == [[], []]
    assert asked == [admission.BYTES_PER_PIXEL * 2000 * 1000]

    moved = shutil.move(data, tmp_path / "moved")
    changes = yoloprep.build(moved, tmp_path / "helped", img_size=32, workers=2)["changes"]
    assert (changes["reused"], changes["decoded"]) == (40, 1)  # the empty file is in no shard
    assert contents_of(tmp_path / "helped", moved) == contents_of(tmp_path / "alone", data)


def test_a_helper_that_dies_fails_the_build_with_the_remedy(tmp_path):
    def kill_them():
        for each in helpers_of(psutil.Process()):
            each.kill()

    data = write(tmp_path / "data", plain_files(40))
    with pytest.raises(yoloprep.YoloprepError, match=r"ended unexpectedly.*fewer --workers"):
        yoloprep.build(data, tmp_path / "cache", img_size=32, workers=2, monitor=Watching(kill_them))
    assert yoloprep.build(data, tmp_path / "cache", img_size=32, workers=1)["splits"]["train"]["images"] == 40


def test_a_helpers_error_arrives_as_ours(tmp_path):
    data = write(tmp_path / "data", plain_files(10))
    cache = write(tmp_path / "cache", {"yoloprep.lock": "", "shards": "a file is in the way"})
    with pytest.raises(yoloprep.YoloprepError, match=r"shards: File exists\. Check the path"):
        yoloprep.build(data, cache, img_size=32, workers=2)


STALLING_BUILD = """
import sys, time, yoloprep
from yoloprep.building.monitor import Monitor
from yoloprep.building.workers import process
process.WORTH_STARTING = 0
class Stalling(Monitor):
    def advance(self, stage, count=1):
        print(flush=True)
        time.sleep(100)
yoloprep.check(sys.argv[1], workers=2, monitor=Stalling())
"""


def test_helpers_do_not_outlive_a_killed_build(tmp_path):
    command = [sys.executable, "-c", STALLING_BUILD, write(tmp_path, plain_files(4))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as build:
        build.stdout.readline()
        assert len(helpers_of(psutil.Process(build.pid))) == 2
        build.kill()
        assert build.communicate(timeout=30)[1] == b""  # the helpers hold this pipe until they end


@pytest.mark.parametrize("options", [{}, {"format": "coco"}, {"crops": True}], ids=str)
def test_helpers_export_what_threads_do(tmp_path, monkeypatch, options):
    cut_short = {"images/train/3.jpg": encoded(noise(3).resize((300, 300)))[:-200]}
    data = write(tmp_path / "data", plain_files(9, "train") | plain_files(5, "val", 9) | cut_short)
    yoloprep.build(data, tmp_path / "cache", img_size=32, workers=1)
    (data / "images/val/10.jpg").unlink()
    monkeypatch.setattr(writing, "ROWS_AT_ONCE", 3)

    def exported(cores):
        monkeypatch.setattr(writing, "usable_cores", lambda: cores)
        folder = tmp_path / str(cores)
        result = yoloprep.export(tmp_path / "cache", folder, **options)
        return result, {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    result, files = exported(cores=1)
    assert (result["images"], result["from_cache"]) == (14, 1)
    monkeypatch.delattr(writing, "_on_threads")
    assert exported(cores=2) == (result, files)


def test_an_error_in_an_exports_helper_arrives_as_ours(tmp_path, monkeypatch):
    data = write(tmp_path / "data", plain_files(4))
    yoloprep.build(data, tmp_path / "cache", img_size=32, workers=1)
    shutil.rmtree(data)
    shutil.rmtree(tmp_path / "cache/shards")
    monkeypatch.setattr(writing, "usable_cores", lambda: 2)
    with pytest.raises(yoloprep.YoloprepError, match="shards"):
        yoloprep.export(tmp_path / "cache", tmp_path / "out")
