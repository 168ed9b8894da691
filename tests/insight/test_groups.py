"""What `split` keeps together."""

from pathlib import Path

import numpy as np
import pytest

import yoloprep
from tests.making import ROW, encoded, frame, noise, write
from tests.systems import CAN_MAKE_LINKS
from yoloprep.cli.main import main


def labelled(root, images, kind_of=lambda name: 0):
    labels = {f"labels/{name}.txt": f"{kind_of(name)}{ROW[1:]}" for name in images}
    return write(root, {f"images/{name}.jpg": content for name, content in images.items()} | labels)


def sides_of(folder):
    return {path.stem: path.parent.name for path in folder.glob("images/*/*")}


def test_roboflows_copies_stay_together(tmp_path):
    data = labelled(tmp_path / "data", {f"p{number // 3}_jpg.rf.{number:032x}": number for number in range(60)})
    assert yoloprep.split(data, tmp_path / "out", val="20%")["splits"] == {"train": 48, "val": 12}
    assert len({(name.partition(".")[0], side) for name, side in sides_of(tmp_path / "out").items()}) == 20


@pytest.mark.parametrize("group_by", ["folder", r"^cam(\d+)_", r"site\d+/"])
def test_groups_by_folder_or_by_expression(tmp_path, group_by):
    sizes = [9, 8, 7, 6, 6, 4]
    names = [f"site{site}/cam{site}_{number}" for site, size in enumerate(sizes) for number in range(size)]
    data = labelled(tmp_path / "data", {name: seed for seed, name in enumerate(names)})
    assert main(["split", str(data), "-o", str(tmp_path / "out"), "--val", "12", "--group-by", group_by]) == 0
    sides = sides_of(tmp_path / "out")
    assert len({(name[:4], side) for name, side in sides.items()}) == len(sizes)
    assert list(sides.values()).count("val") in (11, 12, 13)


@pytest.mark.parametrize(
    ("group_by", "message"),
    [("folder", "val should get 2 images .* 2 groups"), ("clip", "matches no image"), ("(", "regular expression")],
)
def test_a_grouping_that_cannot_work_is_explained(tmp_path, group_by, message):
    data = labelled(tmp_path / "data", {f"{'ab'[number % 2]}/{number}": number for number in range(20)})
    with pytest.raises(yoloprep.YoloprepError, match=message):
        yoloprep.split(data, tmp_path / "out", group_by=group_by)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("pixels_a_frame", [0.25, 1.5])
def test_a_video_is_cut_into_stretches(tmp_path, pixels_a_frame):
    frames = {f"f{number}": frame(5 + pixels_a_frame * number) for number in range(200)}
    result = yoloprep.split(labelled(tmp_path / "data", frames), tmp_path / "out", val="20%", test="10%")
    assert np.abs(np.subtract(list(result["splits"].values()), [140, 40, 20])).max() <= 4
    sides = sides_of(tmp_path / "out")
    in_order = np.array([sides[name] for name in frames])
    assert np.count_nonzero(in_order[1:] != in_order[:-1]) <= 12
    assert yoloprep.check(tmp_path / "out")["findings"].get("split-leak", 0) == result["leaks"] <= 20


def test_a_fixed_cameras_classes_are_still_shared_out(tmp_path):
    frames = {f"f{number}": frame(10 * (number % 25), 10 + 20 * (number // 25)) for number in range(100)}
    data = labelled(tmp_path / "data", frames, kind_of=lambda name: int(name[1:]) // 50)
    yoloprep.split(data, tmp_path / "out", val="20%")
    assert np.bincount([int(path.read_text()[0]) for path in tmp_path.glob("out/labels/val/*")]).tolist() == [10, 10]


def test_no_twin_is_left_across_the_split_of_stills(tmp_path):
    rng = np.random.default_rng(0)
    stills = {
        f"s{number}": frame(10 * rng.integers(30), 40 * rng.integers(5), quality=80 + number % 16)
        for number in range(300)
    }
    result = yoloprep.split(labelled(tmp_path / "data", stills), tmp_path / "out", val="20%")
    assert result["splits"] == {"train": 240, "val": 60}
    assert "split-leak" not in yoloprep.check(tmp_path / "out")["findings"]


def test_one_picture_many_times_cannot_be_split(tmp_path, capsys):
    data = labelled(tmp_path / "data", {str(number): encoded(noise(), quality=70 + number) for number in range(20)})
    assert main(["split", str(data), "-o", str(tmp_path / "out")]) == 1
    assert "--drop-duplicates" in capsys.readouterr().err


def test_dropped_duplicates_are_counted_by_split(tmp_path, capsys):
    images = {"train/a": 0, "train/b": 0, "train/c": 1, "val/d": encoded(noise(1), quality=90), "val/e": 2}
    data = labelled(tmp_path / "data", images)
    (data / "labels/train/a.txt").unlink()
    yoloprep.build(data, tmp_path / "cache", img_size=32)
    assert main(["export", str(tmp_path / "cache"), "-o", str(tmp_path / "out"), "--drop-duplicates"]) == 0
    assert "1 from train, 1 from val" in capsys.readouterr().out
    assert sides_of(tmp_path / "out") == {"b": "train", "c": "train", "e": "val"}


def test_a_split_links_only_to_files_that_no_trainer_would_rewrite(tmp_path):
    data = labelled(tmp_path / "data", {"plain": 0, "trailing": encoded(noise(1)) + b"\0"})
    yoloprep.split(data, tmp_path / "out", val=1)
    listed = [Path(line) for name in ("train", "val") for line in (tmp_path / f"out/{name}.txt").read_text().split()]
    assert {path.stem: path.is_symlink() for path in listed} == {"plain": CAN_MAKE_LINKS, "trailing": False}
    assert all(path.read_bytes() == (data / "images" / path.name).read_bytes() for path in listed)
