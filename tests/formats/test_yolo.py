import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import yoloprep
from tests.making import ROW, plain_files, samples_of, write
from yoloprep.findings import CAUSES, Finding, rejects
from yoloprep.formats import yolo
from yoloprep.formats.interface import ParseOptions
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.verify.instances import repair_boxes

CLEAN = "1 0.5 0.25 0.5 0.125\n0 0.75 0.5 0.25 0.001\n"
EXPECTED = [(1, 0.25, 0.1875, 0.75, 0.3125), (0, 0.625, 0.4995, 0.875, 0.5005)]


def parse_yolo(data, kpt_shape=None):
    """Between other files, which must make no difference."""
    files = [b"", b"x\n" + CLEAN.encode(), data, CLEAN.encode()]
    *before, parsed, after = yolo.parse_yolo(files, ParseOptions(kpt_shape)).to_pylist()
    assert [(len(each["instances"]), len(each["findings"])) for each in (*before, after)] == [(0, 0), (0, 1), (2, 0)]
    return Labels([Instance(**each) for each in parsed["instances"]], [Finding(**each) for each in parsed["findings"]])


def boxes(labels):
    return [(each.class_id, each.x1, each.y1, each.x2, each.y2) for each in labels.instances]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace(" ", ",").encode(),
        CLEAN.replace(" ", ", ").encode(),
        CLEAN.replace(" ", ",").replace("\n", ",,\n,,,,,,\n").encode(),
        CLEAN.replace(".", ",").encode(),
        CLEAN.replace(".", ",").replace(" ", ",").encode(),
        CLEAN.replace(".", ",").replace(" ", ";").encode(),
        b'1,"0,5","0,25","0,5","0,125"\n0,"0,75","0,5","0,25","0,001"',
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  \n\n ").encode(),
        CLEAN.replace(" ", "\xa0").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.strip().encode() + b"\x1a",
        b"1.0 .5 2.5E-01 +0.5 0.125\n0.0 0.75 0.5 0.25 1e-3",
    ],
)
def test_rows_as_people_save_them(data):
    labels = parse_yolo(data)
    assert boxes(labels) == EXPECTED and not labels.findings


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("cat 0.5 0.5 0.1 0.1", "label-malformed"),
        ("0 nan 0.5 0.1 0.1", "label-malformed"),
        ("0 0.5 0.5 inf 0.1", "label-malformed"),
        ("0 0.5 0.5 0.1", "label-malformed"),
        ("0,0.5,,0.5,0.1,0.1", "label-malformed"),
        ("1_0 0.5 0.5 0.1 0.1", "label-malformed"),
        ("0 0.1 0.1 0.5 0.1 0.3 0.6 0.7", "label-malformed"),
        ("0 0.5 0.5 0.1 0.1 1.7", "label-malformed"),
        ("-1 0.5 0.5 0.1 0.1", "class-invalid"),
        ("0.5 0.5 0.5 0.1 0.1", "class-invalid"),
        ("0 0.5 0.5 0.2 0.2 0.5 0.5 2", "label-needs-kpt-shape"),
    ],
)
def test_one_bad_row_refuses_the_file(row, code):
    labels = parse_yolo((CLEAN + row).encode())
    assert [(finding.code, finding.line) for finding in labels.findings] == [(code, 3)] and not labels.instances


@pytest.mark.parametrize(
    ("extras", "findings", "ids"),
    [
        (("0.9", "1", "0"), {"label-confidence": 3}, [None] * 3),
        (("1", "1", "1.0"), {"label-confidence": 3}, [None] * 3),
        (("0", "1", "1"), {"label-track-id": 3}, ["0", "1", "1"]),
        (("17", "", "4"), {"label-track-id": 2}, ["17", None, "4"]),
        (("17", "", ""), {"label-malformed": 1}, [None] * 2),
        (("17", "0.5", "0.5"), {"label-malformed": 1, "label-confidence": 2}, [None] * 2),
    ],
)
def test_a_sixth_column_is_judged_over_the_dataset(tmp_path, extras, findings, ids):
    labels = {f"labels/{at}.txt": f"{ROW.strip()} {extra}" for at, extra in enumerate(extras)}
    result = yoloprep.build(write(tmp_path / "data", plain_files(3) | labels), tmp_path / "cache", img_size=32)
    assert result["findings"] == findings
    assert [sample["object_ids"][0] for sample in samples_of(tmp_path / "cache")] == ids


def test_boxes_polygons_and_oriented_boxes_in_one_file():
    labels = parse_yolo(b"0 0.5 0.5 0.5 0.5\n1 0.1 0.2 0.5 0.1 0.3 0.6\n2 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5")
    assert boxes(labels) == [(0, 0.25, 0.25, 0.75, 0.75), (1, 0.1, 0.1, 0.5, 0.6), (2, 0.25, 0.25, 0.75, 0.75)]
    assert [list(map(len, each.parts)) for each in labels.instances] == [[], [6], [8]]


def test_keypoints_get_a_visibility():
    assert parse_yolo(b"0 0.5 0.5 0.5 0.5 0.25 0.75 0 0", (2, 2)).instances[0].keypoints == [0.25, 0.75, 2, 0, 0, 0]
    assert parse_yolo(b"0 0.5 0.5 0.5 0.5 0.25 0.75 1", (1, 3)).instances[0].keypoints == [0.25, 0.75, 1]
    assert parse_yolo(b"0 0.5 0.5 0.5 0.5 0.4 0.6 1", (2, 3)).findings[0].after == "1,3"


NUMBERS = (
    st.floats(-0.5, 1.5).map(str) | st.floats().map(str) | st.sampled_from(["0", "1", "2", "1e308", "0,5", "", "x"])
)
ROWS = st.builds(
    lambda kind, values, gap: gap.join([kind, *values]),
    st.sampled_from("01"),
    st.lists(NUMBERS, min_size=3, max_size=10),
    st.sampled_from(" ,;\t"),
)


def assert_clean_or_refused(labels):
    assert all(finding.code in CAUSES for finding in labels.findings)
    assert not (labels.instances and any(rejects(finding.code) for finding in labels.findings))
    corners = np.array([box[1:] for box in boxes(labels)]).reshape(-1, 4)
    assert all(map(math.isfinite, corners.ravel()))
    zeros = np.zeros(len(corners), int)
    repaired = repair_boxes(corners, np.tile([0.0, 0, 1, 1], (len(corners), 1)), zeros, zeros, np.float32(zeros))
    stored = repaired.boxes_xyxy[repaired.kept]
    assert ((stored >= 0) & (stored <= 1)).all() and ((stored[:, 2:] - stored[:, :2]).prod(1) > 0).all()


@settings(max_examples=1000)
@given(
    st.binary() | st.lists(ROWS, max_size=3).map(lambda rows: "\n".join(rows).encode()),
    st.sampled_from([None, (1, 3), (2, 2)]),
)
def test_any_bytes_give_clean_labels_or_a_finding(data, kpt_shape):
    assert_clean_or_refused(parse_yolo(data, kpt_shape))


@given(
    st.lists(st.lists(st.floats(-1e30, 1e30), min_size=4, max_size=4), max_size=5), st.sampled_from(["", ".25f", "e"])
)
def test_numbers_are_read_as_python_reads_them(rows, spelling):
    texts = [[format(value, spelling) for value in row] for row in rows]
    labels = parse_yolo("\n\n".join(" ".join(["7", *row]) for row in texts).encode())
    numbers = [map(float, row) for row in texts]
    assert boxes(labels) == [(7, x - w / 2, y - h / 2, x + w / 2, y + h / 2) for x, y, w, h in numbers]
    assert [each.line for each in labels.instances] == list(range(1, 2 * len(rows), 2))
