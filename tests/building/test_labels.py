"""Labels through a whole build."""

import json

import numpy as np
import pytest
from PIL import Image

import yoloprep
from tests.making import ROW, encoded, findings_of, noise, plain_files, samples_of, write


@pytest.fixture
def build(tmp_path):
    def run(files, **settings):
        run.info = yoloprep.build(write(tmp_path / "data", files), tmp_path / "cache", img_size=32, **settings)
        run.findings = [
            (each["code"], each["line"], each["before"], each["after"]) for each in findings_of(tmp_path / "cache")
        ]
        return samples_of(tmp_path / "cache")

    return run


def one(label, image=0):
    return {"images/0.jpg": image, "labels/0.txt": label}


def voc(width, height, *corners, name="cat"):
    box = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(["xmin", "ymin", "xmax", "ymax"], corners, strict=True)
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{size}<object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"


def test_rows_are_repaired_one_by_one_and_keep_their_order(build):
    rows = [
        "2 0.75 0.5 0.54 0.5",
        "0 0.5 0.5 0 0.5",
        "1 1.5 0.5 0.2 0.2",
        "0 0.5 0.5 0.5 0.5",
        "0 0.5 0.5 0.5 0.5",
        "1 0.5 0.5 0.5 0.5",
        "0 0.5 0.5 1.000001 1",
    ]
    (sample,) = build(one("\n".join(rows)))
    assert sample["classes"] == [2, 0, 1, 0]
    assert np.array(sample["boxes_xyxy"])[[0, 3]] == pytest.approx(np.array([[0.48, 0.25, 1, 0.75], [0, 0, 1, 1]]))
    assert build.findings == [
        ("box-clipped", 1, "0.75 0.5 0.54 0.5", "0.74 0.5 0.52 0.5"),
        ("box-empty", 2, "0.5 0.5 0 0.5", None),
        ("box-outside", 3, "1.5 0.5 0.2 0.2", None),
        ("box-duplicate", 5, "0.5 0.5 0.5 0.5", None),
        ("box-two-classes", 6, "0.5 0.5 0.5 0.5", "class 0 and class 1"),
    ]


def test_empty_missing_and_orphan_labels_are_counted_apart(build):
    build(
        one(ROW)
        | {"images/1.jpg": 1, "labels/1.txt": "\n", "images/2.jpg": 2, "labels/3.txt": ROW, "labels/gone/4.txt": ROW}
    )
    assert build.info["findings"] == {"label-empty": 1, "label-missing": 1, "label-orphan": 2}
    assert build.info["splits"]["train"]["backgrounds"] == 2


def test_polygons_are_stored_beside_their_boxes(build):
    (sample,) = build(one(ROW + "1 0.125 0.25 0.5 0.125 0.25 0.75"))
    assert sample["polygons"] == [[], [0.125, 0.25, 0.5, 0.125, 0.25, 0.75]] and sample["boxes_xyxy"][1] == [
        0.125,
        0.125,
        0.5,
        0.75,
    ]


@pytest.mark.parametrize(("points", "shape"), [("0.5 0.375 0.625 0.5", "2,2"), ("0.5 0.375 2 0.625 0.5 2", "2,3")])
def test_keypoints_are_never_taken_for_a_polygon(build, points, shape):
    with pytest.raises(yoloprep.YoloprepError, match=f"--kpt-shape .*{shape}"):
        build(one(f"0 0.5 0.5 0.5 0.5 {points}"))
    (sample,) = build({}, kpt_shape=shape)
    assert (sample["boxes_xyxy"], sample["keypoints"]) == ([[0.25, 0.25, 0.75, 0.75]], [[0.5, 0.375, 2, 0.625, 0.5, 2]])
    assert build({}, kpt_shape="none")[0]["polygons"] != [[]]


def test_pixel_labels_are_refused_until_their_units_are_given(build):
    with pytest.raises(yoloprep.YoloprepError, match="--label-units pixels"):
        build(one("0 32 12 16 12"))
    assert build({}, label_units="pixels")[0]["boxes_xyxy"] == [[0.375, 0.125, 0.625, 0.375]]
    with pytest.raises(yoloprep.YoloprepError, match="Leave out --label-units"):
        build(one(ROW), label_units="pixels")


def test_boxes_in_the_lost_part_of_a_jpeg_are_clipped_or_dropped(build):
    exif = Image.Exif()
    exif[274] = 6  # the file's last rows are the upright image's left side
    data = encoded(Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 64, 3), np.uint8)), exif=exif)
    (sample,) = build(one("0 0.1 0.5 0.1 0.5\n1 0.25 0.5 0.5 0.5\n2 0.75 0.5 0.25 0.5", data[: int(0.83 * len(data))]))
    assert (sample["classes"], sample["boxes_xyxy"]) == ([1, 2], [[0.25, 0.25, 0.5, 0.75], [0.625, 0.25, 0.875, 0.75]])
    assert [finding[0] for finding in build.findings] == [
        "image-truncated",
        "label-on-turned-photo",
        "box-outside",
        "box-clipped",
        "class-emptied",
    ]


def test_a_stated_size_says_whether_boxes_turn_scale_or_cannot_be_trusted(build):
    exif = Image.Exif()
    exif[274] = 6
    turned = encoded(noise(), exif=exif)  # stored 64 x 48
    labels = [
        voc(64, 48, 0, 0, 16, 24),
        voc(48, 64, 24, 0, 48, 16),
        voc(96, 128, 48, 0, 96, 32),
        voc(0, 0, 24, 0, 48, 16),
        voc(99, 99, 1, 1, 9, 9),
    ]
    samples = build({f"{n}.jpg": turned for n in range(5)} | {f"{n}.xml": label for n, label in enumerate(labels)})
    assert [sample["boxes_xyxy"] for sample in samples] == [[[0.5, 0, 1, 0.25]]] * 4
    assert [finding[0] for finding in build.findings[:4]] == [
        "label-rotated",
        "label-rescaled",
        "label-on-turned-photo",
        "label-size-mismatch",
    ]


def test_coco_polygons_turn_with_their_image(build):
    exif = Image.Exif()
    exif[274] = 6
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}],
        "categories": [{"id": 3, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 3, "bbox": [0, 0, 16, 24], "segmentation": [[0, 0, 16, 0, 0, 24]]}
        ],
    }
    (sample,) = build({"a.jpg": encoded(noise(), exif=exif), "coco.json": json.dumps(document)})
    assert (sample["boxes_xyxy"], sample["polygons"]) == ([[0.5, 0, 1, 0.25]], [[1, 0, 1, 0.25, 0.5, 0]])


def test_classes_are_remapped_by_number_or_name(build):
    files = one("".join(f"{n} 0.5 0.5 0.{n + 1} 0.5\n" for n in range(4)))
    assert build(files, names="car,van,dog", remap="van=car,3=2,dog=drop")[0]["classes"] == [0, 0, 2]
    assert build({}, remap={0: 1, 1: 0, 2: None})[0]["classes"] == [1, 0, 3]
    with pytest.raises(yoloprep.YoloprepError, match="maps 3 to bus, which is not among"):
        build({}, names="car,van,dog", remap="3=bus")


def test_named_classes_are_sorted_merged_or_ordered_by_names(build):
    files = {f"{n}.jpg": n for n in range(3)} | {
        f"{n}.xml": voc(64, 48, 1, 1, 9, 9, name=name) for n, name in enumerate(["dog", "kitty", "cat"])
    }
    assert [each["classes"] for each in build(files)] == [[1], [2], [0]]
    assert [each["classes"] for each in build({}, remap="kitty=cat")] == [[1], [0], [0]] and build.info["names"] == [
        "cat",
        "dog",
    ]
    assert [each["classes"] for each in build({}, names=["dog", "cat"])] == [[0], [1]]
    assert build.findings == [("class-unknown", 1, "class kitty", None)]


def test_classes_from_1_are_recognised_and_the_old_cache_stands(build, tmp_path):
    before = build(plain_files(20), names="a,b")
    shifted = {f"labels/{n}.txt": f"{1 + n % 2}{ROW[1:]}" for n in range(20)}
    with pytest.raises(
        yoloprep.YoloprepError, match=r"(?s)10 of 20 images.*class-unknown.*labels/1\.txt:1.*--first-class 1"
    ):
        build(shifted, names="a,b")
    assert samples_of(tmp_path / "cache") == before
    assert [each["classes"] for each in build({}, names="a,b", first_class=1)[:2]] == [[0], [1]]


@pytest.mark.parametrize(
    ("count", "broken", "limit", "passes"),
    [
        (8, 5, None, True),
        (8, 6, None, False),
        (60, 6, None, True),
        (59, 6, None, False),
        (8, 1, 0, False),
        (8, 6, 6, True),
        (8, 2, "25%", True),
        (8, 3, 0.25, False),
    ],
)
def test_how_many_rejections_fail_a_build(tmp_path, count, broken, limit, passes):
    data = write(tmp_path, plain_files(count) | {f"images/{n}.jpg": b"" for n in range(broken)})
    assert yoloprep.check(data, img_size=16, max_rejected=limit)["ok"] == passes


def test_a_split_without_labels_fails_unless_it_is_test(build):
    build(plain_files(2, "train") | {"images/test/9.jpg": 9})
    with pytest.raises(yoloprep.YoloprepError, match=r"(?s)val split has no labels.*val/8\.jpg.*--labels"):
        build({"images/val/8.jpg": 8})


def test_strict_fails_on_a_warning_but_not_on_a_note(build):
    build(one(ROW) | {"images/1.jpg": 1}, strict=True)
    with pytest.raises(yoloprep.YoloprepError, match=r"--strict.*box-duplicate"):
        build(one(ROW * 2), strict=True)
