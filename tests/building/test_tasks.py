"""What a build verifies for a task."""

import pytest

import yoloprep
from tests.making import manifest_of, plain_files, write

BOX = "0 0.5 0.5 0.2 0.2"
TRIANGLE = "0 0.1 0.1 0.6 0.2 0.3 0.7"
POSE = "0 0.5 0.5 0.2 0.2 0.45 0.5 2 {} 0.5 {}"
POSE_YAML = "train: images\nnames: [a]\nkpt_shape: [2, 3]\nflip_idx: {}"


def dataset(root, usual, first, data_yaml=None):
    labels = {f"labels/{number}.txt": usual if number else first for number in range(4)}
    return write(root / "data", plain_files(4) | labels | ({"data.yaml": data_yaml} if data_yaml else {}))


@pytest.mark.parametrize(
    ("first", "task", "images", "findings", "built_for"),
    [
        (BOX, None, 4, {"outline-missing": 1}, "detect"),
        (BOX, "segment", 3, {"label-needs-outlines": 1}, "segment"),
        (BOX, "detect", 4, {}, "detect"),
        ("0 0.1 0.1 0.3 0.3 0.6 0.6", None, 4, {"polygon-flat": 1}, "segment"),
        ("0 0.1 0.1 0.6 0.6 0.6 0.1 0.1 0.6 0.05 0.3", None, 4, {"polygon-crossing": 1}, "segment"),
        ("0 0.1 0.1 0.3 0.3 0.6 0.6", "detect", 4, {}, "detect"),
        # The two bars of an X have one box, and are no repeats.
        ("0 0.1 0.1 0.2 0.1 0.6 0.6\n0 0.6 0.1 0.5 0.1 0.1 0.6", None, 4, {}, "segment"),
        (f"{TRIANGLE}\n0 0.6 0.2 0.3 0.7 0.1 0.1", None, 4, {"box-duplicate": 1}, "segment"),
    ],
)
def test_polygons(tmp_path, first, task, images, findings, built_for):
    result = yoloprep.build(dataset(tmp_path, TRIANGLE, first), tmp_path / "cache", img_size=32, task=task)
    assert result["findings"] == findings
    assert result["splits"]["train"]["images"] == images
    assert manifest_of(tmp_path / "cache")["task"] == built_for


@pytest.mark.parametrize(
    ("first", "flip_idx", "findings"),
    [
        (POSE.format(0.65, 2), "[1, 0]", {}),
        (POSE.format(0.95, 2), "[1, 0]", {"keypoint-far": 1}),
        (POSE.format(0.95, 0), "[1, 0]", {}),
        *((POSE.format(0.55, 2), wrong, {"flip-idx-invalid": 1}) for wrong in ("[1, 1]", "[1]", "[2, 1]", "[a, b]")),
    ],
)
def test_keypoints(tmp_path, first, flip_idx, findings):
    source = dataset(tmp_path, POSE.format(0.55, 2), first, POSE_YAML.format(flip_idx))
    assert yoloprep.build(source, tmp_path / "cache", img_size=32)["findings"] == findings
    assert manifest_of(tmp_path / "cache")["flip_idx"] == (None if "flip-idx-invalid" in findings else [1, 0])


@pytest.mark.parametrize(
    ("rows", "task", "reason"),
    [
        (BOX, "segment", "no outlines|only a box"),
        (BOX, "obb", "no outlines"),
        (BOX, "pose", "no object has keypoints"),
        (TRIANGLE, "obb", "4 of 4 polygons have other than four corners"),
    ],
)
def test_a_task_that_the_labels_cannot_serve(tmp_path, rows, task, reason):
    with pytest.raises(yoloprep.YoloprepError, match=reason):
        yoloprep.build(dataset(tmp_path, rows, rows), tmp_path / "cache", task=task)
