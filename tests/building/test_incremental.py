import dataclasses
import os
import shutil

import cv2
import numpy as np
import pytest

import yoloprep
from tests.making import ROW, encoded, findings_of, noise, plain_files, samples_of, snapshot, write
from yoloprep.building import pixels
from yoloprep.cli.main import main
from yoloprep.formats import yolo
from yoloprep.storage import tree


class Project:
    """A dataset and its cache. Counts the images that each build decodes and the labels that it parses."""

    def __init__(self, root, monkeypatch):
        self.data, self.cache, self.root = root / "data", root / "cache", root
        write(self.data, plain_files(8, "train") | plain_files(2, "val", 8))
        self.calls = []
        verify = pixels.verify_image
        monkeypatch.setattr(pixels, "verify_image", lambda *given: self.calls.append("verify_image") or verify(*given))

        def parse(texts, options):
            self.calls += ["parse_yolo"] * len(texts)
            return yolo.parse_yolo(texts, options)

        monkeypatch.setattr(yolo, "FORMAT", dataclasses.replace(yolo.FORMAT, parse=parse))

    def build(self, files=None, **settings):
        write(self.data, files or {})
        self.calls.clear()
        settings = {"img_size": 32} | settings
        result = yoloprep.build(self.data, self.cache, **settings)
        self.decoded, self.parsed = self.calls.count("verify_image"), self.calls.count("parse_yolo")
        assert result["changes"]["decoded"] == self.decoded
        shutil.rmtree(self.root / "fresh", ignore_errors=True)
        yoloprep.build(self.data, self.root / "fresh", **settings)
        assert findings_of(self.cache) == findings_of(self.root / "fresh")
        assert all(
            samples_of(self.cache, split) == samples_of(self.root / "fresh", split) for split in result["splits"]
        )
        return {kind: count for kind, count in result["changes"].items() if count and kind not in ("decoded", "reused")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "SETTLING_NS", 0)
    project = Project(tmp_path, monkeypatch)
    assert project.build() == {"added": 10}
    return project


def test_with_nothing_changed_nothing_is_read_or_written(project, monkeypatch):
    before = snapshot(project.cache)
    assert project.build() == {} and (project.decoded, project.parsed) == (0, 0) and snapshot(project.cache) == before


def test_label_name_and_batch_edits_write_no_pixels(project):
    shards = snapshot(project.cache / "shards")
    assert project.build({"labels/train/1.txt": "broken"}) == {"relabelled": 1} and project.parsed == 1
    project.build({"labels/train/1.txt": "1" + ROW[1:]})
    project.build(names="a,b", batch_size=3, stride=8, remap="0=1")
    assert project.parsed == 0 and snapshot(project.cache / "shards") == shards


def test_new_changed_and_removed_images(project):
    shards = snapshot(project.cache / "shards")
    (project.data / "images/train/2.jpg").unlink()
    assert project.build({"images/train/1.jpg": 51, "images/val/new.jpg": 52}) == {
        "added": 1,
        "changed": 1,
        "removed": 1,
    }
    assert project.decoded == 2 and shards.items() < snapshot(project.cache / "shards").items()


def test_moved_and_touched_images_are_known_by_their_content(project):
    project.build({"images/train/bad.jpg": b"junk"})
    (project.data / "images/train/1.jpg").rename(project.data / "images/val/one.jpg")
    os.utime(project.data / "images/train/2.jpg")
    os.utime(project.data / "images/train/bad.jpg")
    assert project.build() == {"moved": 1} and project.decoded == 0
    (project.data / "images/train/bad.jpg").unlink()
    project.data = shutil.copytree(project.data, project.root / "elsewhere")
    assert project.build() == {"moved": 10, "removed": 1} and project.decoded == 0


@pytest.mark.parametrize("settling", [0, 10**12])
def test_an_edit_that_keeps_size_and_mtime_is_noticed(project, monkeypatch, settling):
    monkeypatch.setattr(tree, "SETTLING_NS", settling)
    project.build({"images/train/1.jpg": encoded(noise(1), "BMP")})
    for name, content in (
        ("images/train/1.jpg", encoded(noise(77), "BMP")),
        ("labels/train/2.txt", ROW.replace("25", "75")),
    ):
        before = (project.data / name).stat()
        write(project.data, {name: content})
        os.utime(project.data / name, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert (project.data / name).stat().st_size == before.st_size
    assert project.build() == {"changed": 1, "relabelled": 1}


def test_a_file_too_young_to_trust_has_no_stamp(tmp_path):
    assert tree.FileTree().stat(str(write(tmp_path, {"a": "x"}) / "a")) == (1, None)


def test_a_setting_redoes_just_what_it_affects(project):
    deep = cv2.imencode(".png", np.asarray(noise(), np.uint16) * 4)[1].tobytes()
    project.build({"images/train/deep.png": deep, "images/train/big.jpg": encoded(noise(0, 200, 100))}, img_size=64)
    for settings, decoded in (
        ({"resize": "area"}, 1),
        ({"bit_depth": 12}, 1),
        ({"max_megapixels": 0.01}, 1),
        ({}, 0),
        ({"force": True}, 12),
    ):
        project.build(img_size=64, **settings)
        assert project.decoded == decoded, settings


def test_a_file_that_changes_while_it_is_read_is_put_right_next_time(project, monkeypatch):
    real = pixels.verify_image

    def change_meanwhile(*arguments):
        write(project.data, {"images/train/1.jpg": 61, "labels/train/1.txt": ROW * 2})
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(pixels, "verify_image", change_meanwhile)
        yoloprep.build(write(project.data, {"images/train/1.jpg": 60}), project.cache, img_size=32)
    assert project.build() == {"changed": 1, "relabelled": 1}


@pytest.mark.parametrize(
    ("files", "options", "said"),
    [
        ({}, [], None),
        ({"labels/val/8.txt": ROW * 2}, [], "1 relabelled"),
        ({"images/val/8.jpg": 70}, [], "1 changed"),
        ({}, ["--stride", "8"], "out of date"),
    ],
)
def test_a_dry_run_says_what_would_change_and_writes_nothing(project, capsys, files, options, said):
    os.utime(write(project.data, files) / "images/train/1.jpg")
    before = snapshot(project.cache)
    status = main(["build", str(project.data), "-o", str(project.cache), "--img-size", "32", "--dry-run", *options])
    assert (
        status == bool(said) and (said or "is current") in capsys.readouterr().out and snapshot(project.cache) == before
    )


def test_a_dry_run_creates_no_cache(project):
    result = yoloprep.build(project.data, project.root / "none", dry_run=True)
    assert (result["current"], result["changes"]["added"]) == (False, 10) and not (project.root / "none").exists()


def test_a_dry_run_keeps_the_pixel_boxes_of_images_that_it_has_not_decoded(tmp_path):
    data = write(tmp_path / "data", {"a.jpg": 0, "train.txt": "a.jpg 16,12,48,24,0"})
    assert yoloprep.build(data, tmp_path / "cache", dry_run=True)["changes"]["decoded"] == 1
    yoloprep.build(data, tmp_path / "cache", img_size=32)
    result = yoloprep.build(data, tmp_path / "cache", img_size=48, dry_run=True, strict=True)
    assert (result["current"], result["losses"]) == (False, [])
