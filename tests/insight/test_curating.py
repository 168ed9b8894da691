import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import yoloprep
from tests.making import ROW, encoded, noise, plain_files, samples_of, snapshot, write
from tests.systems import needs_links
from tests.tools.plain_anchors import fitness, plain_anchors
from yoloprep.cli.main import main
from yoloprep.insight.anchors import COCO_ANCHORS


def lists_of(folder):
    return {path.stem: [Path(line).stem for line in path.read_text().splitlines()] for path in folder.glob("*.txt")}


def test_split_is_seeded_stratified_and_keeps_twins_together(tmp_path, capsys):
    kinds = [0] * 150 + [1] * 40 + [2] * 10
    files = plain_files(200) | {f"labels/{n}.txt": f"{kind}{ROW[1:]}" for n, kind in enumerate(kinds)}
    data = write(
        tmp_path / "data", files | {f"images/{n}.jpg": encoded(noise(n - 30)) + b"other bytes" for n in range(30, 60)}
    )
    before = snapshot(data)
    assert (
        main(["split", str(data), "-o", str(tmp_path / "a"), "--val", "20%", "--test", "20", "--img-size", "64"]) == 0
        and snapshot(data) == before
    )
    lists = lists_of(tmp_path / "a")
    assert {name: np.bincount([kinds[int(n)] for n in part]).tolist() for name, part in lists.items()} == {
        "train": [105, 28, 7],
        "val": [30, 8, 2],
        "test": [15, 4, 1],
    }
    result = yoloprep.build(tmp_path / "a/data.yaml", tmp_path / "cache", img_size=64)
    assert result["findings"] == {"duplicate-near": 30} and result["splits"]["val"]["boxes"] == 40

    for name, seed in (("b", 0), ("c", 1)):
        yoloprep.split(data, tmp_path / name, val=0.2, test=20, seed=seed, img_size=64)
    assert lists_of(tmp_path / "b") == lists != lists_of(tmp_path / "c")
    assert yoloprep.split(tmp_path / "cache", tmp_path / "d", val=50)["splits"] == {"train": 150, "val": 50}
    assert main(["split", str(data), "-o", str(data)]) == 2 and "already holds" in capsys.readouterr().err


@pytest.fixture
def faulty(tmp_path):
    jpeg = encoded(Image.blend(noise(5, 160, 128), Image.effect_noise((160, 128), 60).convert("RGB"), 0.2))
    files = (
        plain_files(4, "train")
        | plain_files(2, "val", 10)
        | {
            "images/train/1.jpg": jpeg[: int(0.8 * len(jpeg))],
            "images/train/2.jpg": encoded(noise(2), "WEBP"),
            "images/train/deep/0.JPG": 7,
            "labels/train/deep/0.txt": "2 0.125 0.25 0.5 0.125 0.25 0.75\n",
            "labels/train/0.txt": ROW * 2 + "1 0.9 0.5 0.4 0.5\n",
            "labels/train/3.txt": "junk",
        }
    )
    yoloprep.build(
        write(tmp_path / "data", files), tmp_path / "cache", img_size=96, names=["cat", "../../escaped", "/tmp/CAT"]
    )
    return tmp_path / "cache"


@pytest.mark.parametrize("sources_gone", [False, True])
def test_an_export_builds_again_with_no_findings(faulty, tmp_path, sources_gone):
    if sources_gone:
        shutil.rmtree(tmp_path / "data")
    assert yoloprep.export(faulty, tmp_path / "out", shapes=True)["from_cache"] == (6 if sources_gone else 0)
    result = yoloprep.build(tmp_path / "out", tmp_path / "again", img_size=96, strict=True)
    assert not result["findings"] and result["names"] == yoloprep.info(faulty)["names"]
    for old, new in zip(samples_of(faulty), [samples_of(tmp_path / "again")[at] for at in (0, 2, 3, 1)], strict=True):
        assert (old["classes"], old["polygons"]) == (new["classes"], new["polygons"])
        assert (
            np.allclose(old["boxes_xyxy"], new["boxes_xyxy"])
            and np.abs(np.subtract(old["mean_rgb"], new["mean_rgb"])).max() < 2
        )
    assert (
        sources_gone
        or (tmp_path / "out/images/train/0.jpg").read_bytes() == (tmp_path / "data/images/train/0.jpg").read_bytes()
    )


def test_subsets(faulty, tmp_path):
    assert main(["export", str(faulty), "-o", str(tmp_path / "a"), "--classes", "/tmp/CAT,1"]) == 0
    assert {path.name: path.read_text()[0] for path in tmp_path.glob("a/labels/*/*")} == {"0.txt": "1", "0_2.txt": "0"}
    assert yaml.safe_load((tmp_path / "a/data.yaml").read_text())["names"] == {0: "/tmp/CAT", 1: "../../escaped"}
    assert yoloprep.export(faulty, tmp_path / "b", count=1)["images"] == 2
    yoloprep.build(write(tmp_path / "data", {"images/val/10.jpg": 0}), faulty, img_size=96)
    yoloprep.export(faulty, tmp_path / "c", drop_duplicates=True)
    assert os.listdir(tmp_path / "c/images/val") == ["11.jpg"]


def test_crops_are_square_and_stay_in_their_folder(faulty, tmp_path):
    before = snapshot(tmp_path)
    assert yoloprep.export(faulty, tmp_path / "x/y/out", crops=True)["boxes"] == 7
    new = {path for path, content in snapshot(tmp_path).items() if content and path not in before}
    assert (
        len(new) == 7
        and {path.parents[2] for path in new} == {tmp_path / "x/y/out"}
        and len({path.parent.name for path in new}) == 3
    )
    crop = np.asarray(Image.open(tmp_path / "x/y/out/val/cat/10_0.jpg")).astype(int)  # 1.3 x 24 + 30 = 61
    assert (
        crop.shape == (61, 61, 3)
        and np.abs(crop[8:52] - np.asarray(noise(10))[2:46, 2:63]).mean() < 5
        and abs(crop[0].mean() - 114) < 2
    )


@pytest.mark.parametrize(("name", "boxes"), [("voc-bccd", 2804), ("coco-json-128", 929)])
def test_ultralytics_accepts_an_export(peer, real_data, tmp_path, name, boxes):
    from ultralytics.data.utils import check_det_dataset

    yoloprep.build(real_data / name, tmp_path / "cache", img_size=32)
    yoloprep.export(tmp_path / "cache", tmp_path / "out")
    theirs = peer.dataset(check_det_dataset(str(tmp_path / "out/data.yaml"), autodownload=False)["train"], "val")
    assert sum(len(label["cls"]) for label in theirs.labels) == boxes


def test_anchor_scores_by_hand_and_text_to_paste(tmp_path, capsys):
    rows = "0 0.5 0.5 0.1 0.2\n0 0.5 0.5 0.8 0.8\n0 0.5 0.5 0.02 0.2"  # 10 x 15, 80 x 60 and 2 x 15 px
    yoloprep.build(write(tmp_path / "data", {"a.jpg": 0, "a.txt": rows}), tmp_path / "cache", img_size=100)
    result = yoloprep.anchors(tmp_path / "cache", given=[10, 30, 30, 30], count=3)
    scores = [result["given"][key] for key in ("recall", "anchors_per_box", "fitness")]
    assert scores == pytest.approx([2 / 3, 1, (0.5 + 0.375) / 3]) and result["tiny_boxes"] == 1 and result["refit"]
    assert yaml.safe_load(result["yaml"]) == {"anchors": [[2, 15, 10, 15, 80, 60]]}
    assert (
        main(["anchors", str(tmp_path / "cache"), "--count", "3"]) == 0
        and "anchors = 2,15, 10,15, 80,60\nnum = 3" in capsys.readouterr().out
    )


def test_anchors_fit_real_boxes_as_well_as_the_plain_method(real_data, tmp_path):
    yoloprep.build(real_data / "coco128", tmp_path, img_size=32)
    dataset = yoloprep.ShardDataset(tmp_path)
    sizes = np.concatenate(
        [rows[:, 3:] * shape * 640 / shape.max() for rows, shape in zip(dataset.labels, dataset.shapes, strict=True)]
    )
    result = yoloprep.anchors(tmp_path, img_size=640)
    assert result == yoloprep.anchors(tmp_path, img_size=640) and result["given"]["fitness"] == pytest.approx(
        fitness(sizes, np.reshape(COCO_ANCHORS, (9, 2))), abs=1e-5
    )
    assert result["fitted"]["fitness"] > fitness(sizes, plain_anchors(sizes).round()) - 0.002


def test_a_preview_shows_the_loaders_pixels_with_boxes(painted_cache, tmp_path):
    assert (
        main(["preview", str(painted_cache), "-o", str(tmp_path / "a.png"), "--augment", "--count", "5", "--rect"]) == 0
    )
    assert Image.open(tmp_path / "a.png").width == 3 * 326 + 6
    tile, sample = (
        np.asarray(yoloprep.preview(painted_cache, count=1))[6:-6, 6:-6],
        yoloprep.ShardDataset(painted_cache)[0],
    )
    for _, _, x, y, _, height in (sample.targets * 320).round().int().tolist():
        assert (
            tile[y, x].tolist() == sample.image[:, y // 2, x // 2].tolist()
            and tile[y + height // 2 - 2 :][:4, x].min(1).max() > 50
        )


@pytest.mark.parametrize(("command", "name"), [("preview", "a.png"), ("report", "a.html")])
def test_only_our_own_output_is_ever_replaced(painted_cache, tmp_path, capsys, command, name):
    arguments = [command, str(painted_cache), "-o", str(tmp_path / name)]
    assert main(arguments) == main(arguments) == 0
    before = snapshot(write(tmp_path, {name: encoded(noise(), "PNG")}))
    assert main(arguments) == 2 and "did not write it" in capsys.readouterr().err and snapshot(tmp_path) == before


@pytest.mark.parametrize("folder", ["data", "data/cats", "data/dogs/new", pytest.param("link", marks=needs_links)])
def test_nothing_is_written_where_the_next_build_would_take_it_for_a_sample(tmp_path, capsys, folder):
    data = write(tmp_path / "data", {"cats/0.jpg": 0, "cats/0.txt": ROW, "dogs/1.jpg": 1, "dogs/1.txt": ""})
    if folder == "link":
        (tmp_path / "link").symlink_to(data / "cats")
    yoloprep.build(data, tmp_path / "cache", img_size=32)
    before = snapshot(data)
    for command, name in (("preview", "a.png"), ("report", "a.html"), ("export", "out"), ("split", "out")):
        assert main([command, str(tmp_path / "cache"), "-o", str(tmp_path / folder / name)]) == 2
        assert "among the images of train" in capsys.readouterr().err and snapshot(data) == before


def test_a_turned_png_is_exported_upright(tmp_path):
    (exif := Image.Exif())[0x112] = 6
    files = {"images/0.png": encoded(noise(), "PNG", exif=exif), "labels/0.txt": ROW}
    yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=32)
    yoloprep.export(tmp_path / "cache", tmp_path / "out")
    exported = Image.open(tmp_path / "out/images/train/0.png")
    assert not exported.getexif() and exported.tobytes() == noise().rotate(-90, expand=True).tobytes()


@pytest.mark.parametrize("command", ["preview", "bench", "anchors"])
def test_a_split_with_no_usable_image_is_explained(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    yoloprep.build(write("data", plain_files(2, "train") | {"images/test/0.jpg": b"junk"}), "cache", img_size=32)
    assert main([command, "cache", "--split", "test"]) == 1 and "No " in capsys.readouterr().err
