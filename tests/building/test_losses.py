"""A build never quietly loses a dataset, or a part of one."""

import itertools
import logging
import os
import shutil
import subprocess
import sys

import pytest

import yoloprep
from tests.making import ROW, findings_of, manifest_of, plain_files, samples_of, write
from tests.systems import needs_links
from yoloprep import YoloprepError
from yoloprep.cli.main import main

YAML = {"data.yaml": "train: images/train\nval: images/val\nnames: [a]"}
DATASET = plain_files(3, "train") | plain_files(9, "train/more", 3) | plain_files(2, "val", 20)
LISTED = {"train.txt": "\n".join(name for name in DATASET if name.startswith("images/train"))}
VOC_LABEL = "<annotation><object><name>a</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"  # noqa: E501
VOC = {"JPEGImages/a.jpg": 0, "Annotations/a.xml": VOC_LABEL, "ImageSets/Main/train.txt": "a"}


def unmount(path):
    """Leave a link to a drive that is gone in the place of a folder."""
    shutil.rmtree(path)
    path.symlink_to("/mnt/gone/data")


@pytest.mark.parametrize("described", [{}, YAML, LISTED], ids=["folder", "yaml", "list"])
@pytest.mark.parametrize("lost", ["images/train/more", "images/train", "labels/train/more", "labels/train", "labels"])
@needs_links
def test_a_link_that_leads_nowhere_stops_the_build(tmp_path, described, lost):
    data = write(tmp_path / "data", DATASET | described)
    unmount(data / lost)
    with pytest.raises(YoloprepError, match=f"{lost} is a link to /mnt/gone/data.*[Mm]ount"):
        yoloprep.build(data / next(iter(described), ""), tmp_path / "cache", img_size=32, max_rejected=99)


@pytest.mark.parametrize(
    ("files", "lost"), [(DATASET | YAML, "images/val"), (VOC, "ImageSets"), (VOC, "ImageSets/Main"), (DATASET, "")]
)
@needs_links
def test_so_does_one_in_place_of_a_split_or_the_source(tmp_path, files, lost):
    data = write(tmp_path / "data", files)
    unmount(data / lost)
    with pytest.raises(YoloprepError, match="is a link to /mnt/gone/data"):
        yoloprep.check(data)


@needs_links
def test_a_dead_link_that_the_dataset_does_not_use_is_no_fault(tmp_path):
    data = write(tmp_path, DATASET | YAML)
    (data / "latest-run").symlink_to("/mnt/gone/run")
    assert yoloprep.check(data, strict=True)["ok"]


@pytest.mark.parametrize("target", ["/mnt/gone/file", "itself"])
@pytest.mark.parametrize(
    ("name", "code"), [("images/1.jpg", "image-missing"), ("labels/1.txt", "label-unreadable")], ids=["image", "label"]
)
@needs_links
def test_a_dead_link_in_place_of_one_file_costs_that_image(tmp_path, name, code, target):
    data = write(tmp_path, plain_files(3))
    (data / name).unlink()
    (data / name).symlink_to(data / name if target == "itself" else target)
    (data / "images/loop").symlink_to("loop")
    result = yoloprep.check(data)
    assert result["findings"] == {code: 1}
    assert result["splits"]["train"]["images"] == 2


@pytest.mark.parametrize("entry", ["drive", "empty.txt"])
def test_an_empty_entry_among_several_stops_the_build(tmp_path, entry):
    data = write(tmp_path, plain_files(3) | {"data.yaml": f"train: [images, {entry}]", "empty.txt": ""})
    (data / "drive").mkdir()
    with pytest.raises(YoloprepError, match=f"{entry}.* holds no images"):
        yoloprep.check(data / "data.yaml")


def test_a_path_that_is_gone_is_a_warning_that_says_what_was_used(tmp_path):
    data = write(tmp_path, DATASET | {"data.yaml": "path: /mnt/gone/other\n" + YAML["data.yaml"]})
    result = yoloprep.check(data / "data.yaml", strict=True)
    finding = result["examples"]["path-missing"]
    assert (finding["before"], finding["after"]) == ("/mnt/gone/other", data.as_posix())
    assert not result["ok"]


@needs_links
def test_folders_that_all_link_to_each_other_give_each_image_once(tmp_path):
    data = write(
        tmp_path, {f"f{n}/a.{kind}": n if kind == "jpg" else ROW for n in range(12) for kind in ("jpg", "txt")}
    )
    for here, there in itertools.permutations(range(12), 2):
        (data / f"f{here}/to{there}").symlink_to(f"../f{there}")
    done = subprocess.run([sys.executable, "-m", "yoloprep", "build", data, "-o", data / ".cache"], timeout=60)
    assert done.returncode == 0
    assert {sample["path"] for sample in samples_of(data / ".cache")} == {f"{data}/f{n}/a.jpg" for n in range(12)}


@needs_links
def test_two_links_to_one_folder_are_both_followed(tmp_path):
    write(tmp_path, {"pool/a.jpg": 0, "pool/a.txt": ROW, "data/notes.md": ""})
    for split in ("train", "val"):
        (tmp_path / "data" / split).symlink_to(tmp_path / "pool")
    assert yoloprep.check(tmp_path / "data")["findings"] == {"split-leak": 1}


@pytest.mark.parametrize(
    ("pattern", "count", "said"),
    [
        ("images/train/*", 3, "train has 17 images, and had 20"),
        ("labels/train/*", 3, "train has 17 boxes, and had 20"),
        ("images/val/*", 2, "val has 0 images, and had 2"),
        ("images/train/*", 2, None),
    ],
)
def test_a_rebuild_that_loses_over_a_tenth_says_so(tmp_path, capsys, caplog, pattern, count, said):
    data = write(tmp_path / "data", plain_files(20, "train") | plain_files(2, "val", 20))
    cache = tmp_path / "cache"
    yoloprep.build(data, cache, img_size=32)
    before = manifest_of(cache)
    for path in sorted(data.glob(pattern))[:count]:
        path.unlink()
        if path.suffix == ".jpg":
            (data / "labels" / path.parent.name / f"{path.stem}.txt").unlink()
    command = ["build", str(data), "-o", str(cache), "--img-size", "32"]
    if said is None:
        assert main([*command, "--strict"]) == 0
        return

    assert main([*command, "--strict"]) == 1
    assert said in capsys.readouterr().err
    assert manifest_of(cache) == before
    with caplog.at_level(logging.WARNING, "yoloprep"):
        assert yoloprep.build(data, shutil.copytree(cache, tmp_path / "copy"), img_size=32)["losses"]
    assert said in caplog.text

    assert main(command) == 0
    printed = capsys.readouterr()
    assert said in printed.err
    assert "yoloprep clean" not in printed.out


def test_no_flipped_bit_in_a_receipt_gives_wrong_pixels(tmp_path):
    from yoloprep.building.reuse.memo import read_receipt

    yoloprep.build(write(tmp_path / "data", plain_files(3)), tmp_path / "cache", img_size=32, workers=1)
    (receipt,) = tmp_path.glob("cache/memo/shard-*")
    whole = receipt.read_bytes()
    expected = read_receipt(str(receipt)).to_pylist()
    assert len(expected) == 3
    for at in range(0, len(whole), 3):
        receipt.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        assert read_receipt(str(receipt)).to_pylist() in ([], expected)


def test_a_rejected_row_makes_no_classes(tmp_path):
    data = write(tmp_path / "data", plain_files(3) | {"labels/1.txt": "320 240 400 300 1"})
    assert yoloprep.build(data, tmp_path / "cache", img_size=32)["names"] == ["class0"]
    assert [finding["code"] for finding in findings_of(tmp_path / "cache")] == ["label-in-pixels"]


@pytest.mark.parametrize(("options", "status"), [(["--strict"], 1), ([], 0)])
@pytest.mark.parametrize("errors_too", [False, True])
def test_a_closed_pipe_does_not_change_the_exit_code(tmp_path, options, status, errors_too):
    data = write(tmp_path, plain_files(1) | {"labels/0.txt": ROW * 2000})
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "yoloprep", "check", data, "--all", *options]
    done = subprocess.run(command, stdout=writer, stderr=writer if errors_too else subprocess.PIPE)
    os.close(writer)
    assert done.returncode == status
    assert b"Error" not in (done.stderr or b"")


def test_repeated_options_add_up(tmp_path, monkeypatch):
    labels = {"a/0.txt": ROW, "b/0.txt": "1" + ROW[1:], "c/0.txt": "2" + ROW[1:]}
    monkeypatch.chdir(write(tmp_path, labels | {"a/0.jpg": 0, "b/0.jpg": 1, "c/0.jpg": 2}))
    options = "--train a --train b --val c --remap 0=2 --remap 1=0 --img-size 32"
    assert main(["build", "-o", "cache", *options.split()]) == 0
    assert [sample["classes"] for sample in samples_of("cache")] == [[2], [0]]
    assert yoloprep.check(None, train=["a", "b", "c"])["splits"]["train"]["images"] == 3


@pytest.mark.parametrize(
    "command", ["check . --labels a --labels b", "check . --names a --names b", "export c -o d --classes a --classes b"]
)
def test_repeated_options_that_cannot_add_up_are_refused(capsys, command):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert "was given twice" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "text"), [("data.yaml", "train: a\ntrain: b"), ("obj.data", "train=a\ntrain=b")])
def test_a_split_that_a_file_states_twice_is_refused(tmp_path, name, text):
    write(tmp_path, {"a/0.jpg": 0, "a/0.txt": ROW, "b/0.jpg": 1, "b/0.txt": ROW, name: text})
    with pytest.raises(YoloprepError, match=rf"{name}.* train twice"):
        yoloprep.check(tmp_path / name)
