import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import yoloprep
from tests.building.test_any_history import Interrupter
from tests.conftest import ROOT
from tests.making import findings_of, manifest_of, plain_files, run_cli, run_python, samples_of, snapshot, write
from tests.systems import START_METHOD
from yoloprep.building import planning
from yoloprep.building.monitor import Monitor
from yoloprep.storage import files
from yoloprep.storage.system import system


@pytest.fixture
def built(tmp_path):
    data = write(tmp_path / "data", plain_files(4))
    yoloprep.build(data, tmp_path / "cache", img_size=64)
    return data, tmp_path / "cache"


def test_kills_lose_nothing(tmp_path):
    kills = 50 if START_METHOD == "fork" else 8  # a new process takes seconds to import Beam
    done = run_python("-m", "tests.building.killer", tmp_path, kills, cwd=ROOT, timeout=3000)  # only against a hang
    assert done.returncode == 0, done.stderr


def test_an_interrupted_first_build_keeps_its_finished_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "SHARD_IMAGES", 5)
    data = write(tmp_path / "data", plain_files(20))
    with pytest.raises(KeyboardInterrupt):
        yoloprep.build(data, tmp_path / "cache", img_size=32, workers=1, monitor=Interrupter(12))
    assert yoloprep.build(data, tmp_path / "cache", img_size=32)["changes"]["decoded"] == 10


CTRL_C = """
import signal, sys
from yoloprep.building.progress import ProgressBars
from yoloprep.cli.main import program
signal.signal(signal.SIGINT, signal.default_int_handler)
ProgressBars.say = lambda *_: signal.raise_signal(signal.SIGINT)  # on a worker's thread, as Windows delivers it
sys.exit(program())
"""


def test_ctrl_c_is_one_line_and_the_old_cache_stands(built):
    data, cache = built
    before = samples_of(cache)
    write(data, plain_files(300))
    done = run_python("-c", CTRL_C, "build", data, "-o", cache, "--img-size", "2000")
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")
    assert samples_of(cache) == before and not list(cache.rglob("*-tmp"))


FULL_DISK = """
import os, sys, yoloprep
from tests.making import plain_files, samples_of, write
from yoloprep.building import planning
from yoloprep.building.monitor import Monitor
data, disk = write(sys.argv[1], plain_files(4)), sys.argv[2]
yoloprep.build(data, disk + "/cache", img_size=128)
before, planning.SHARD_IMAGES = samples_of(disk + "/cache"), 5
class Neighbour(Monitor):
    def say(self, message):
        free = os.statvfs(disk)
        write(disk, {"filler": bytes(free.f_bavail * free.f_frsize - room)})
write(data, plain_files(44))
for room in (0, 8192, 450_000, 450_000):
    try:
        yoloprep.build(data, disk + "/cache", img_size=128, workers=1, monitor=Neighbour())
    except yoloprep.YoloprepError as error:
        assert "disk is full" in str(error) and samples_of(disk + "/cache") == before, error
    os.unlink(disk + "/filler")
result = yoloprep.build(data, disk + "/cache", img_size=128)
print(result["changes"]["decoded"], len(samples_of(disk + "/cache")), yoloprep.verify_cache(disk + "/cache")["damaged"])
"""


def test_a_disk_that_really_fills_up(tmp_path):
    (tmp_path / "disk").mkdir()
    private_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=4m none "$0" && exec "$@"',
        tmp_path / "disk",
    ]
    if sys.platform != "linux" or subprocess.run([*private_disk, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let us mount a small file system")
    command = [*private_disk, sys.executable, "-c", FULL_DISK, tmp_path / "data", tmp_path / "disk"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.stdout == "20 44 {}\n", done.stderr


def test_every_file_and_folder_is_on_the_disk_before_the_manifest(tmp_path, monkeypatch):
    synced, before_commit = [], []
    sync_file, sync_folder, replace = system.sync_file, system.sync_folder, system.replace
    monkeypatch.setattr(system, "sync_file", lambda file: (sync_file(file), synced.append(os.fstat(file).st_ino)))
    monkeypatch.setattr(system, "sync_folder", lambda path: (sync_folder(path), synced.append(os.stat(path).st_ino)))
    monkeypatch.setattr(
        system,
        "replace",
        lambda old, new: (new.endswith("manifest.json") and before_commit.extend(synced), replace(old, new)),
    )
    cache = tmp_path / "cache"
    yoloprep.build(write(tmp_path / "data", plain_files(4)), cache, img_size=32)
    paths = [cache / name for name in (*manifest_of(cache)["files"], "manifest.json", "shards", "index")]
    assert {path.stat().st_ino for path in paths} <= set(before_commit)
    assert synced[len(before_commit)] == cache.stat().st_ino


def test_repeated_bundles_change_nothing(built, tmp_path):
    data, cache = built
    yoloprep.build(data, tmp_path / "again", img_size=64, beam_options=["--direct_runner_bundle_repeat=2"])
    assert samples_of(tmp_path / "again") == samples_of(cache) and findings_of(tmp_path / "again") == findings_of(cache)
    assert sorted(os.listdir(tmp_path / "again/shards")) == sorted(os.listdir(cache / "shards"))


def test_a_second_build_is_refused_while_the_first_runs(built):
    data, cache = built
    results = []

    class Rival(Monitor):
        def say(self, message):
            results.extend([run_cli("build", data, "-o", cache), run_cli("clean", cache)])

    yoloprep.build(data, cache, img_size=32, monitor=Rival())
    assert [(done.returncode, "Another yoloprep is writing" in done.stderr) for done in results] == [(1, True)] * 2
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("yoloprep-build")]


def test_a_passing_read_error_fails_the_build_and_blames_no_image(built, monkeypatch):
    data, cache = built
    before, read = manifest_of(cache), files.read

    def flaky(path, *limit):
        if path.endswith("9.jpg"):
            raise OSError(errno.EIO, "Input/output error", path)
        return read(path, *limit)

    monkeypatch.setattr(files, "read", flaky)
    with pytest.raises(yoloprep.YoloprepError, match=r"9\.jpg: Input/output error"):
        yoloprep.build(write(data, {"images/9.jpg": 9}), cache, img_size=64)
    assert manifest_of(cache) == before


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_a_cache_is_left_alone(built, tmp_path, name):
    before = snapshot(write(tmp_path / "mine", {name: "{}"}))
    with pytest.raises(yoloprep.YoloprepError, match="not a cache, and not empty"):
        yoloprep.build(built[0], tmp_path / "mine")
    with pytest.raises(yoloprep.YoloprepError):
        yoloprep.clean(tmp_path / "mine")
    with pytest.raises(yoloprep.YoloprepError):
        yoloprep.build(tmp_path / "nothing", tmp_path / "unborn")
    assert snapshot(tmp_path / "mine") == before and not Path(tmp_path / "unborn").exists()
