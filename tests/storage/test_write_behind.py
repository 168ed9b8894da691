import errno
import itertools
import os
import threading
from contextlib import closing

import numpy as np
import pytest

import yoloprep
from tests.making import plain_files, write
from yoloprep.storage import local
from yoloprep.storage.write_behind import CHUNK_BYTES, CHUNKS_IN_ALL, LargeFile, WriteBehind


def write_pieces(folder, pieces):
    with closing(WriteBehind()) as behind, closing(LargeFile(str(folder), behind)) as file:
        for piece in pieces:
            file.append(piece)
        file.publish("whole", b"head")


@pytest.mark.parametrize("sizes", [[4], [CHUNK_BYTES], [CHUNK_BYTES - 1, 1, 0, 1], [5, 2 * CHUNK_BYTES + 7, 999_999]])
def test_a_file_holds_its_pieces(tmp_path, sizes):
    pieces = list(map(np.random.default_rng(0).bytes, sizes))
    write_pieces(tmp_path, pieces)
    assert os.listdir(tmp_path) == ["whole"] and (tmp_path / "whole").read_bytes() == b"head" + b"".join(pieces)[4:]


def test_a_shard_with_a_lost_chunk_is_never_published(tmp_path, monkeypatch):
    calls, real = itertools.count(), local.NewFile.append

    def fail_once(self, data):
        if next(calls) == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(self, data)

    monkeypatch.setattr(local.NewFile, "append", fail_once)
    with pytest.raises(yoloprep.YoloprepError, match="disk is full"):
        yoloprep.build(write(tmp_path / "data", plain_files(2)), tmp_path / "cache", img_size=2000, workers=1)
    assert not list((tmp_path / "cache").glob("shards/*")) and not (tmp_path / "cache/manifest.json").exists()


def test_a_slow_disk_holds_the_worker_back():
    disk, behind, given = threading.Event(), WriteBehind(), []
    worker = threading.Thread(target=lambda: [given.append(behind.do(disk.wait)) for _ in range(99)])
    worker.start()
    worker.join(0.3)
    ahead = len(given)
    disk.set(), worker.join(), behind.close()
    assert ahead <= CHUNKS_IN_ALL and len(given) == 99
