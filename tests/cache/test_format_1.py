"""Caches and loader states that version 0.1.0 wrote.

format-1-shapes was built from its `source`. runs.json has states of that version's loaders, each with the checksums of
the batches that came next: the rest of the epoch, and the following one.
"""

import json
import shutil
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloprep
from tests.conftest import ROOT
from tests.making import manifest_of, snapshot
from yoloprep.cache import format_1
from yoloprep.model.instances import POINTS, joined_parts

SHAPES = ROOT / "tests/cache/format-1-shapes"
RUNS = json.loads((SHAPES / "runs.json").read_text())


@pytest.fixture
def shapes(tmp_path):
    return shutil.copytree(SHAPES / "cache", tmp_path / "cache")


def test_format_1_opens_whole(tmp_path):
    """The stored cache has flat images: red 32 x 16 and blue 16 x 32 in train, and green 32 x 32 in val."""
    cache = shutil.copytree(ROOT / "tests/cache/format-1", tmp_path / "cache")
    info = yoloprep.info(cache, details=True)
    assert info["names"] == ["cat", "dog"] and [each["code"] for each in info["details"]] == ["image-unreadable"]
    assert not yoloprep.verify_cache(cache)["damaged"]
    red, blue = yoloprep.ShardDataset(cache)
    (green,) = yoloprep.ShardDataset(cache, "val")
    assert [sample.image[:, 16, 16].tolist() for sample in (red, blue, green)] == [
        [255, 0, 0],
        [0, 0, 255],
        [0, 255, 0],
    ]
    assert red.targets.tolist() == [[0, 1, 0.5, 0.5, 0.5, 0.25]] and blue.targets.tolist() == [
        [0, 0, 0.5, 0.5, 0.25, 0.5]
    ]


def checksums_after_resuming(cache, run):
    augment = None if run["augment"] is None else yoloprep.Augment(**run["augment"])
    loader = yoloprep.create_dataloader(cache, batch_size=2, augment=augment, **run["options"])
    loader.load_state_dict(run["state"])
    batches = [*loader, *loader]
    return [
        zlib.crc32(batch.targets.numpy().tobytes(), zlib.crc32(batch.images.numpy().tobytes())) for batch in batches
    ]


@pytest.mark.parametrize("run", RUNS)
def test_a_state_resumes_with_the_same_bytes(shapes, run):
    before = snapshot(shapes / "index")
    assert checksums_after_resuming(shapes, run) == run["checksums"]
    assert snapshot(shapes / "index") == before


def test_the_parts_of_a_polygon_come_apart_again(shapes):
    instances = yoloprep.ShardDataset(shapes).catalog.instances
    (in_two,) = np.flatnonzero(np.diff(instances.part_starts) == 2)
    points = instances.points_xy[instances.point_starts[in_two] :] * [32, 24]
    spans = instances.part_spans[instances.part_starts[in_two] :][:2]
    assert [points[first:end].round().ravel().tolist() for first, end in spans] == [
        [4, 4, 12, 4, 12, 16, 4, 16],
        [13, 4, 20, 4, 20, 16, 13, 16, 13, 4],
    ]


def test_the_next_build_moves_it_to_format_2(shapes):
    with pytest.raises(yoloprep.YoloprepError, match="does not record how it was built"):
        yoloprep.rebuild(shapes)
    assert not yoloprep.build(SHAPES / "source/coco.json", shapes, img_size=32, dry_run=True)["current"]
    result = yoloprep.build(SHAPES / "source/coco.json", shapes, img_size=32, workers=3)
    assert (result["changes"]["added"], result["changes"]["moved"]) == (0, 10)  # it was built in another folder
    assert not result["losses"]
    assert not result["changed_options"]
    assert manifest_of(shapes)["format_version"] == 2
    assert checksums_after_resuming(shapes, RUNS[0]) == RUNS[0]["checksums"]


def test_cleaning_keeps_it_whole(shapes):
    yoloprep.clean(shapes)
    assert not yoloprep.verify_cache(shapes)["damaged"]
    assert checksums_after_resuming(shapes, RUNS[1]) == RUNS[1]["checksums"]


def test_it_can_be_reported_split_and_exported(shapes, tmp_path):
    yoloprep.report(shapes, tmp_path / "report.html")
    yoloprep.export(shapes, tmp_path / "exported")
    assert yoloprep.check(tmp_path / "exported")["splits"]["train"]["boxes"] == 11


@st.composite
def polygons(draw):
    """Of 0 to 3 parts, with no point twice, but for a part that is closed."""
    sizes = draw(st.lists(st.integers(3, 6), max_size=3))
    numbers = iter(draw(st.permutations(range(40))))
    parts = [[next(numbers) / 64 for _ in range(2 * size)] for size in sizes]
    return [part + part[:2] * draw(st.booleans()) for part in parts]


@given(st.lists(st.lists(polygons(), max_size=3), min_size=1, max_size=3))
def test_any_joined_polygon_gives_its_parts_back(images):
    objects = [parts for image in images for parts in image]
    joined = iter(joined_parts(pa.array(objects, pa.list_(POINTS)))[0].to_pylist())
    stored = [[next(joined) for _ in image] for image in images]
    index = pa.table({"polygons": pa.array(stored, pa.list_(POINTS))})
    spans = format_1.upgraded(index, ["polygon_parts"])["polygon_parts"].to_pylist()
    for image, its_polygons, its_spans in zip(images, stored, spans, strict=True):
        pairs = zip(its_polygons, its_spans, strict=True)
        assert [[polygon[2 * first : 2 * end] for first, end in parts] for polygon, parts in pairs] == image
