"""The caches that adapters keep."""

import os
import shutil
import time

import pytest

import yoloprep
from tests.making import plain_files, write
from yoloprep.cli.main import main
from yoloprep.integrations.yolov5 import create_dataloader


@pytest.fixture
def images(home, tmp_path):
    return write(tmp_path / "data", plain_files(4)) / "images"


def test_the_place_and_the_size_are_said_before_writing(images, home, capsys):
    create_dataloader(images, 320, 4, 32)
    said = capsys.readouterr().err
    (cache,) = home.glob("*/320")
    assert said.index(cache.as_posix()) < said.index("4 images into about 922 kB") < said.index("4 decoded")
    create_dataloader(images, 320, 4, 32)
    assert "caching" not in capsys.readouterr().err


def test_a_full_disk_tells_how_to_choose_jpeg_shards(images, home, monkeypatch):
    usage = shutil.disk_usage(images)._replace(free=500_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(yoloprep.YoloprepError, match=r"YOLOPREP_PIXELS=jpeg.*YOLOPREP_CACHE_DIR"):
        create_dataloader(images, 320, 4, 32)
    monkeypatch.setenv("YOLOPREP_PIXELS", "jpeg")
    create_dataloader(images, 320, 4, 32)
    assert list(home.glob("*/320/shards/*.parquet"))


def test_pruning_spares_what_is_recent_in_use_or_foreign(images, home, capsys):
    for size in (32, 64):
        create_dataloader(images, size, 4, 32)
    in_use, _ = create_dataloader(images, 96, 4, 32)
    for lock in (*home.glob("*/64/yoloprep.lock"), *home.glob("*/96/yoloprep.lock")):
        os.utime(lock, (time.time() - 10 * 86400,) * 2)
    write(home, {"mine/notes.txt": "keep"})
    capsys.readouterr()

    assert main(["caches"]) == 0
    listed = capsys.readouterr().out
    assert (listed.count(images.as_posix()), listed.count("used 10 days ago"), listed.count("3 caches")) == (3, 2, 1)

    assert main(["caches", "--prune"]) == 0
    assert sorted(path.parent.name for path in home.glob("*/*/manifest.json")) == ["32", "96"]
    assert "96 px  in use now" in capsys.readouterr().out
    assert len(list(in_use)) == 1

    del in_use, _
    assert main(["caches", "--prune", "--keep-days=0"]) == 0
    assert [path.name for path in home.rglob("*")] == ["mine", "notes.txt"]
