"""What differs between Linux, macOS and Windows."""

import errno
import os
import subprocess
import sys
import threading
import zlib
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import yoloprep
from tests.making import ROW, encoded, manifest_of, plain_files, run_cli, run_python, same_batches, samples_of, write
from tests.systems import IS_CASE_BLIND, IS_WINDOWS, not_on_windows, not_under_wine, windows_only
from yoloprep.storage import pathnames, tree
from yoloprep.storage.system import system
from yoloprep.support.text import path_text

TWO_SPLITS = plain_files(3, "train") | plain_files(2, "val", 3)


def verbatim(path):
    """As Windows takes a path of any length and with any names."""
    return Path(f"\\\\?\\{path}") if IS_WINDOWS else path


def counts(result):
    return {name: split["boxes"] for name, split in result["splits"].items()}, result["findings"]


def test_long_reserved_and_foreign_names(tmp_path):
    deep = tmp_path.joinpath(*["\u6570\u636e \u00e9" + "x" * 60] * 5)
    names = ["aux", "CON", "nul", "com1", "\u732b", "\U0001f600"]
    files = {f"images/{name}.jpg": seed for seed, name in enumerate(names)}
    write(verbatim(deep / "data"), files | {f"labels/{name}.txt": ROW for name in names} | {"classes.txt": "prn"})
    assert counts(yoloprep.build(deep / "data", deep / "cache", img_size=32)) == ({"train": 6}, {})
    (batch,) = yoloprep.create_dataloader(deep / "cache")
    assert sorted(batch.paths) == sorted(f"{deep.as_posix()}/data/images/{name}.jpg" for name in names)

    yoloprep.export(deep / "cache", deep / "out")
    yoloprep.export(deep / "cache", deep / "crops", crops=True)
    assert counts(yoloprep.check(deep / "out")) == ({"train": 6}, {})
    written = [path.name for folder in ("out", "crops") for path in verbatim(deep / folder).rglob("*")]
    assert len(written) > 18
    assert not {name.partition(".")[0].lower() for name in written} & {"aux", "con", "nul", "com1", "prn"}
    assert not yoloprep.clean(deep / "cache")["held_bytes"]


def test_a_list_in_another_letter_case_counts_each_image_once(tmp_path):
    lines = "IMAGES/Train/0.jpg\nImages/TRAIN/1.jpg\nimages/train/2.jpg\n" + "images/train/0.jpg" * IS_CASE_BLIND
    data = write(tmp_path / "data", plain_files(3, "train") | {"list.txt": lines})
    result = yoloprep.build(data / ("LIST.txt" if IS_CASE_BLIND else "list.txt"), tmp_path / "cache", img_size=32)
    assert result["findings"] == {"image-duplicate" if IS_CASE_BLIND else "paths-reanchored": 1}
    paths = [sample["path"] for sample in samples_of(tmp_path / "cache")]
    assert paths == [f"{data.as_posix()}/images/train/{number}.jpg" for number in range(3)]
    if IS_CASE_BLIND:
        with pytest.raises(yoloprep.YoloprepError, match="among the images"):
            yoloprep.preview(tmp_path / "cache", tmp_path / "DATA/Images/train/a.png")


def test_a_legacy_code_page_prints_any_name(tmp_path):
    data = write(
        tmp_path, plain_files(3) | {"images/\u732b.jpg": b"", "labels/\u732b.txt": ROW, "classes.txt": "\u72d7"}
    )
    done = run_cli("check", data, env=os.environ | {"PYTHONIOENCODING": "cp437"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "\\u732b.jpg" in done.stdout and "\\u72d7" in done.stdout


def test_a_reader_that_leaves_early_changes_no_exit_code(painted_cache):
    command = [sys.executable, "-m", "yoloprep", "info", painted_cache]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_a_forced_build_and_a_clean_beside_mapped_shards_lose_nothing(tmp_path):
    data = write(tmp_path / "data", plain_files(6))
    cache = tmp_path / "cache"
    yoloprep.build(data, cache, img_size=32)
    loader = yoloprep.create_dataloader(cache, batch_size=2)
    before = list(loader)
    yoloprep.rebuild(cache, force=True)  # writes the very shards that are mapped
    yoloprep.rebuild(cache, img_size=64)
    assert run_cli("clean", cache).returncode == 0
    assert same_batches(loader, before)

    shard = next(cache / name for name in manifest_of(cache)["files"] if name.endswith(".npy"))
    mapped = np.load(shard, mmap_mode="r")  # by a program that takes no lock
    pixels = mapped.tobytes()
    loader.close()
    del loader
    yoloprep.rebuild(cache, img_size=48)
    assert yoloprep.clean(cache)["held_bytes"] == (shard.stat().st_size if IS_WINDOWS else 0)
    assert mapped.tobytes() == pixels
    del mapped
    assert not yoloprep.clean(cache)["held_bytes"] and not shard.exists()
    assert not yoloprep.verify_cache(cache)["damaged"]


def test_two_kinds_of_processor_share_no_compiled_file(tmp_path):
    module = "from yoloprep.augment.kernel.jit import entry_point\n@entry_point\ndef one():\n    return 1\none()"
    write(tmp_path, {"kernel.py": module})
    for processor in ({}, {"NUMBA_CPU_NAME": "generic"}):
        run_python(tmp_path / "kernel.py", env=os.environ | processor).check_returncode()
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


@not_on_windows("it is about a cache that has left Windows")
def test_a_cache_from_windows_is_not_rebuilt_from_a_folder_called_c(tmp_path):
    yoloprep.build(write(tmp_path / "data", plain_files(1)), tmp_path / "cache", img_size=32)
    manifest = tmp_path / "cache/manifest.json"
    manifest.write_text(manifest.read_text().replace(f"{tmp_path}/data", "C:/data"))
    with pytest.raises(yoloprep.YoloprepError, match="built on Windows, from C:/data"):
        yoloprep.rebuild(tmp_path / "cache")


def test_text_of_paths():
    assert pathnames.absolute(str(PureWindowsPath("gs://bin/a/b"))) == "gs://bin/a/b"
    assert pathnames.resolve("s3://bin/a", "../b/./c") == "s3://bin/b/c"
    assert [pathnames.dirname(path) for path in ("C:/a", "C:", "/a", "/")] == ["C:", "C:", "/", "/"]
    assert pathnames.common_folder(["C:/data/ab", "C:/data/ac/d"]) == "C:/data"
    assert pathnames.common_folder(["C:/data", "D:/data", "/data"]) == ""
    assert path_text("a\ud83d.jpg") == "a\\ud83d.jpg"


@not_on_windows("Windows has no fcntl")
@pytest.mark.parametrize(("failure", "expected"), [(None, ["full"]), (errno.ENOTSUP, ["full", "plain"])])
def test_macos_is_asked_to_empty_the_drives_cache(monkeypatch, failure, expected):
    calls = []

    def fcntl(_descriptor, command):
        calls.append(command)
        if failure:
            raise OSError(failure, "")

    monkeypatch.setattr(system, "fcntl", SimpleNamespace(F_FULLFSYNC="full", fcntl=fcntl))
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
    system.sync_file(0)
    assert calls == expected


@windows_only
@pytest.mark.parametrize(
    ("given", "ours", "native"),
    [
        (r"c:\a\..\b\\", "C:/b", r"\\?\C:\b"),
        ("D:\\", "D:", "\\\\?\\D:\\"),
        ("D:", "D:", "\\\\?\\D:\\"),
        (r"\\nas\share\a", "//nas/share/a", r"\\?\UNC\nas\share\a"),
        (r"\\nas\share", "//nas/share", "\\\\?\\UNC\\nas\\share\\"),
        (r"\\?\UNC\nas\share\a", "//nas/share/a", r"\\?\UNC\nas\share\a"),
        (r"\\?\C:\a\nul", "C:/a/nul", r"\\?\C:\a\nul"),
    ],
)
def test_drives_and_shares(given, ours, native):
    assert pathnames.absolute(given) == pathnames.absolute(ours) == ours
    assert system.native(ours) == native
    assert pathnames.resolve(ours, "x/y") == f"{ours}/x/y"
    assert pathnames.resolve(ours, "e:/x") == "E:/x"


@pytest.fixture
def drive(tmp_path):
    """A letter for `tmp_path / "drive"`."""
    import win32file

    letter = next(f"{each}:" for each in "QRSTUVW" if not os.path.exists(f"{each}:/"))
    (tmp_path / "drive").mkdir()
    win32file.DefineDosDevice(0, letter, str(tmp_path / "drive"))
    yield letter
    win32file.DefineDosDevice(2, letter, str(tmp_path / "drive"))


@windows_only
@not_under_wine("Wine gives a folder no drive letter while it runs")
def test_a_dataset_at_the_top_of_a_drive(tmp_path, drive):
    write(tmp_path / "drive", TWO_SPLITS | {"System Volume Information/a.jpg": 9})
    expected = {"train": 3, "val": 2}, {}
    assert counts(yoloprep.build(f"{drive}\\", tmp_path / "cache", img_size=32)) == expected
    assert samples_of(tmp_path / "cache")[0]["path"] == f"{drive}/images/train/0.jpg"
    assert yoloprep.rebuild(tmp_path / "cache")["changes"]["reused"] == 5
    yaml = f"path: {drive.lower()}\\\ntrain: images\\train\nval: {drive}\\images\\val\nnames: [a]"
    assert counts(yoloprep.check(write(tmp_path / "elsewhere", {"data.yaml": yaml}))) == expected


@windows_only
def test_a_file_that_another_program_holds_is_waited_for_and_never_rejected(tmp_path, monkeypatch):
    import win32file

    data = write(tmp_path / "data", plain_files(3))
    held = win32file.CreateFile(str(data / "images/1.jpg"), win32file.GENERIC_WRITE, 0, None, 3, 0, None)
    with monkeypatch.context() as patch, pytest.raises(yoloprep.YoloprepError, match=r"1\.jpg: another program.*Close"):
        patch.setattr(system, "PATIENCE_SECONDS", 0.1)
        yoloprep.check(data)
    threading.Timer(2, held.close).start()
    assert counts(yoloprep.build(data, tmp_path / "cache", img_size=32)) == ({"train": 3}, {})

    manifest = open(tmp_path / "cache/manifest.json")  # noqa: SIM115
    threading.Timer(2, manifest.close).start()
    assert yoloprep.rebuild(tmp_path / "cache", img_size=48)["settings"]["img_size"] == 48


@windows_only
def test_files_on_a_volume_without_change_times_are_always_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "SETTLING_NS", -(10**9))
    path = (write(tmp_path, {"a": "x"}) / "a").as_posix()
    assert tree.FileTree().stat(path).stamp
    monkeypatch.setattr(system, "_file_system_of", lambda _: "exFAT")
    assert tree.FileTree().stat(path) == (1, None)


@windows_only
def test_a_path_stays_text_in_cmd_and_powershell():
    paths = ["C:/a", "C:/a b&c", "C:/$(x)", "C:/%PATH%"]
    assert list(map(pathnames.in_a_command, paths)) == ["C:/a", '"C:/a b&c"', "CACHE", "CACHE"]


EVERYTHING = {"degrees": 30, "shear": 5, "perspective": 0.0005, "mixup": 0.5, "cutmix": 0.5, "flipud": 0.5}
ROWS = {
    "detect": "0 0.3 0.3 0.{n}5 0.2\n1 0.7 0.6 0.3 0.{n}",
    "segment": "0 0.1 0.1 0.{n}5 0.15 0.2 0.25 0.3 0.45 0.1 0.4\n1 0.6 0.6 0.9 0.{n} 0.8 0.95",
    "pose": "0 0.4 0.5 0.5 0.6 0.3 0.4{n} 2 0.5{n} 0.6 1",
    "obb": "0 0.2 0.1 0.5 0.2 0.4 0.5 0.1 0.4\n1 0.6 0.{n} 0.9 0.{n} 0.9 0.9 0.6 0.9",
}
CHECKSUMS = {
    "detect": 2697109579,
    "segment": 1414692139,
    "pose": 1581057566,
    "obb": 3983875545,
}  # taken on x86-64 Linux


@pytest.mark.parametrize("task", CHECKSUMS)
def test_a_seed_gives_the_same_bytes_on_every_system(tmp_path, task):
    """The images are made by arithmetic and stored at their own size, so no library's version has a say."""
    files = {"data.yaml": "train: images\nnames: [a, b]\n" + "kpt_shape: [2, 3]\nflip_idx: [1, 0]" * (task == "pose")}
    for n in range(1, 9):
        y, x, channel = np.indices((96 - 8 * (n % 3), 96, 3))
        pixels = (x * x * n + y * (channel + 2) * 7 + x * y) % 251
        files[f"images/{n}.png"] = encoded(Image.fromarray(pixels.astype(np.uint8)), "PNG")
        files[f"labels/{n}.txt"] = ROWS[task].format(n=n % 4 + 1)
    yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=96, task=task)
    pasting = {"copy_paste": 0.5} if task == "segment" else {}
    checksum = 0
    for augment in (None, yoloprep.Augment(), yoloprep.Augment(**EVERYTHING, **pasting)):
        loader = yoloprep.create_dataloader(tmp_path / "cache", batch_size=4, augment=augment, task=task)
        for batch in (batch for _ in range(20) for batch in loader):
            shapes = [getattr(batch, name, None) for name in ("masks", "keypoints", "rotated_boxes")]
            for tensor in (batch.images, batch.targets, *(each for each in shapes if each is not None)):
                checksum = zlib.crc32(tensor.numpy().tobytes(), checksum)
    assert checksum == CHECKSUMS[task]


def test_an_older_cv2_from_another_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("cv2.__version__", "4.10.0")
    with pytest.raises(yoloprep.YoloprepError, match=r"cv2 is 4\.10\.0.*pip install"):
        yoloprep.check(write(tmp_path, plain_files(1)))
