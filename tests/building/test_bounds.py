"""A build's memory and time stay in proportion, and it leaves its process as it found it."""

import errno
import os
import re
import stat
import tempfile
import threading
from pathlib import Path

import pytest
from PIL import Image

import yoloprep
from tests.making import ROW, capped, encoded, noise, plain_files, run_python, write
from tests.systems import needs_linux_limits, not_on_windows
from yoloprep.cli.main import main
from yoloprep.storage.system import system

PEAK_MEMORY = """
import sys, yoloprep, yoloprep.transforms.graph
from yoloprep.verify import admission
admission.usable_memory = lambda: 2**30
peak = lambda: int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) // 1024
before = peak()
assert yoloprep.check(sys.argv[1], workers=12)["ok"]
print(peak() - before)
"""


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
@needs_linux_limits
def test_memory_for_decoding_does_not_grow_with_the_workers(tmp_path, kind):
    """Each image takes 108 MB, and so does a TIFF's file."""
    write(tmp_path, {"0.jpg": encoded(Image.new("RGB", (6000, 6000), "red"), kind), "0.txt": ROW})
    for number in range(1, 12):
        os.link(tmp_path / "0.jpg", tmp_path / f"{number}.jpg")
    done = run_python("-c", PEAK_MEMORY, tmp_path)
    assert int(done.stdout or 9999) < 650, done.stderr


def test_small_images_are_not_held_back_by_the_budget():
    from yoloprep.verify.admission import admitted

    meeting = threading.Barrier(8, timeout=20)

    def decode():
        with admitted(10**6):
            meeting.wait()

    threads = [threading.Thread(target=decode) for _ in range(7)]
    for thread in threads:
        thread.start()
    decode()
    assert not meeting.broken


@needs_linux_limits
def test_two_million_repeated_rows_are_all_counted_in_bounded_time_and_memory(tmp_path):
    data = write(tmp_path, plain_files(2) | {"labels/0.txt": ROW * 2_000_000})
    script = (
        "import sys; from yoloprep.cli.main import main; main(sys.argv[1:]); print(open('/proc/self/status').read())"
    )
    done = run_python("-c", script, "check", data, preexec_fn=capped(CPU=30))
    assert "1,999,999  box-duplicate" in done.stdout, done.stderr
    assert int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) < 2_000_000


GLOBAL_STATE = """
import gc, logging, os, random, signal, sys, warnings, cv2, numpy, yoloprep
from PIL import Image, ImageFile
from yoloprep.building.monitor import Monitor
LOGGING = getattr(cv2.utils, "logging", cv2)
def state():
    return (
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, cv2.getNumThreads(), LOGGING.getLogLevel(),
        dict(os.environ), numpy.random.get_state()[1].tolist(), numpy.geterr(), gc.get_threshold(),
        signal.getsignal(signal.SIGINT), logging.getLogger("apache_beam").level, sys.getrecursionlimit(),
    )
class Neighbour(Monitor):
    def advance(self, stage, count=1):
        if stage == "images":
            during.append(state())
            warnings.filterwarnings("error", "added meanwhile")
            logging.getLogger("neighbour").warning("heard")
ImageFile.LOAD_TRUNCATED_IMAGES = True
cv2.setNumThreads(2)
random.seed(1)
before, during = state(), []
yoloprep.build(sys.argv[1], sys.argv[2], img_size=32, monitor=Neighbour())
yoloprep.export(sys.argv[2], sys.argv[3], crops=True)
assert random.random() == random.Random(1).random()
print(during == [before], state() == before, "added meanwhile" in repr(warnings.filters), logging.getLogger().handlers)
"""


def test_a_library_call_changes_no_global_state(tmp_path):
    data = write(tmp_path / "data", plain_files(1))
    done = run_python("-c", GLOBAL_STATE, data, tmp_path / "cache", tmp_path / "out")
    assert (done.stdout, done.stderr) == ("True True True []\n", "heard\n")


def test_the_command_line_prints_no_decoders_complaint(tmp_path):
    cut_off = {f"images/{kind}.jpg": encoded(noise(0, 200, 200), kind)[:3000] for kind in ("TIFF", "BMP", "PNG")}
    bad_exif = {"images/0.jpg": encoded(noise(), exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0junk")}
    done = run_python("-m", "yoloprep", "check", write(tmp_path, plain_files(2) | cut_off | bad_exif))
    assert (done.returncode, done.stderr) == (0, "")


def failing_sync(number, of_folders):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) == of_folders:
            raise OSError(number, os.strerror(number))

    return sync


@not_on_windows("Windows syncs folders by other calls")
def test_a_file_system_that_cannot_sync_folders_still_commits(tmp_path, monkeypatch):
    data = write(tmp_path / "data", plain_files(2))
    monkeypatch.setattr(system, "sync_file", failing_sync(errno.EINVAL, of_folders=True))
    assert yoloprep.build(data, tmp_path / "cache", img_size=32)["splits"]["train"]["images"] == 2
    monkeypatch.setattr(system, "sync_file", failing_sync(errno.EIO, of_folders=True))
    with pytest.raises(yoloprep.YoloprepError, match=r"cache.*Input/output error"):
        yoloprep.build(data, tmp_path / "cache", img_size=48)


def test_a_full_disk_is_named(painted_cache, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(system, "sync_file", failing_sync(errno.ENOSPC, of_folders=False))
    assert main(["report", str(painted_cache), "-o", str(tmp_path / "pages/report.html")]) == 1
    assert f"{tmp_path.as_posix()}/pages cannot be written: its disk is full" in capsys.readouterr().err
    assert main(["check", str(write(tmp_path / "data", plain_files(1)))]) == 1
    assert re.search(
        f"{Path(tempfile.gettempdir()).as_posix()}/yoloprep-.* disk is full.*TMPDIR", capsys.readouterr().err
    )
