import json
import os
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import yoloprep
from tests.formats.writers import HEIGHT, NAMES, WIDTH, WRITERS, images_of, random_dataset
from tests.making import samples_of, write
from yoloprep import formats
from yoloprep.findings import CAUSES, rejects
from yoloprep.formats.interface import MISSHAPEN, ParseOptions


def test_each_format_has_a_writer():
    assert set(WRITERS) == set(formats.NAMES)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_a_random_dataset_comes_back_from_every_format(tmp_path, name, seed):
    """The first time the format is given, and after that it is found."""
    writer = WRITERS[name]
    dataset = random_dataset(seed, 6, writer.has_polygons, writer.has_turned_boxes)
    data = write(tmp_path / "data", images_of(dataset) | writer.write(dataset))
    options = {"label_format": None if seed else name, "names": NAMES, "kpt_shape": "none", "task": "detect"}
    info = yoloprep.build(data, tmp_path / "cache", img_size=32, strict=True, **options)
    assert list(info["origin"]["formats"]) == [name]
    for sample, things in zip(samples_of(tmp_path / "cache"), dataset.values(), strict=True):
        assert sample["classes"] == [thing.kind for thing in things]
        for at, thing in enumerate(things):
            assert np.multiply(sample["boxes_xyxy"][at], [WIDTH, HEIGHT] * 2) == pytest.approx(thing.box, abs=1e-3)
            if not thing.is_plain:
                points = np.reshape(sample["polygons"][at], (-1, 2)) * [WIDTH, HEIGHT]
                assert points == pytest.approx(thing.points, abs=1e-3)
                assert sample["oriented"][at] == bool(thing.degrees) or name == "yolo"


JUNK = st.sampled_from(
    ["", "x", "nan", "NaN", "null", "-1", "1e999", "1e308", "[]", "{}", '"é"', "0,5", "9" * 30, "\0"]
)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=80)
@given(data=st.data())
def test_any_damage_gives_whole_labels_a_finding_or_a_message(name, data):
    writer = WRITERS[name]
    dataset = random_dataset(1, 2, writer.has_polygons, writer.has_turned_boxes, fewest=3)
    tokens = re.split(r"""("[^"<>=]*"|[\w.-]+)""", next(iter(writer.write(dataset).values())))
    for at in data.draw(st.lists(st.integers(0, len(tokens) - 1), min_size=1, max_size=3)):
        tokens[at] = data.draw(JUNK)
    text = "".join(tokens)
    label_format = formats.format_named(name)
    label_format.recognises(text)
    try:
        shares = [each.share for each in label_format.list_images(text).images] if label_format.list_images else None
    except MISSHAPEN:
        return
    for labels in label_format.parse(shares or [text.encode()], ParseOptions()).to_pylist():
        codes = [finding["code"] for finding in labels["findings"]]
        assert set(codes) <= CAUSES.keys()
        assert not (labels["instances"] and any(map(rejects, codes)))
        assert not np.isnan([[each[side] for side in ("x1", "y1", "x2", "y2")] for each in labels["instances"]]).any()


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("voc", r"<xmin>[^<]*", "<bndbox>"),
        ("labelme", r'"points"', "LabelMe"),
        ("dota", r" [\d.]+ (?=bolt|nut|washer)", "A DOTA row"),
        ("kitti", r" 1.5$", "A KITTI row"),
        ("csv", r"bolt|nut|washer", "xmin, ymin"),
        ("cvat", r'xtl="[^"]*"', "CVAT for images"),
    ],
)
def test_the_advice_is_about_the_format_at_hand(tmp_path, name, pattern, expected):
    dataset = random_dataset(0, 4, fewest=2)
    labels = WRITERS[name].write(dataset)
    first = next(iter(labels))
    labels[first] = re.sub(
        pattern, {"voc": "<xmin>", "labelme": '"dots"', "dota": " "}.get(name, ""), labels[first], count=1, flags=re.M
    )
    info = yoloprep.check(write(tmp_path, images_of(dataset) | labels))
    assert expected in info["advice"]["label-malformed"]
    assert "x_centre" not in json.dumps(info["advice"])


@pytest.mark.parametrize("name", ["csv", "cvat", "via", "label-studio", "coco"])
def test_a_file_past_its_limit_is_refused_unread(tmp_path, name):
    dataset = random_dataset(0)
    labels = WRITERS[name].write(dataset)
    (path,) = (
        write(tmp_path, images_of(dataset) | {each: text + "\n" * 70_000}) / each for each, text in labels.items()
    )
    os.truncate(path, formats.format_named(name).max_bytes + 1)
    with pytest.raises(yoloprep.YoloprepError, match="the limit for such a file"):
        yoloprep.check(tmp_path)
