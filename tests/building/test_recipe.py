"""A cache records how it was built."""

import dataclasses
import inspect
import json

import pytest

import yoloprep
from tests.making import ROW, manifest_of, plain_files, samples_of, write
from yoloprep.building import pixels
from yoloprep.cli.main import main
from yoloprep.settings import Settings
from yoloprep.storage import tree

OPTIONS = {"img_size": 32, "names": ["cat", "dog"], "remap": {0: 1}, "max_rejected": "50%", "resize": "area"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Six images, of which four have class 0."""
    monkeypatch.setattr(tree, "SETTLING_NS", 0)
    monkeypatch.chdir(tmp_path)
    write("data", plain_files(6) | {"labels/4.txt": "1" + ROW[1:], "labels/5.txt": ""})
    yoloprep.build("data", "cache", **OPTIONS)
    return tmp_path


def test_rebuild_repeats_the_source_and_every_option_from_any_folder(project, monkeypatch):
    write("data", plain_files(1, first=6))
    monkeypatch.chdir(project / "data/images")
    result = yoloprep.rebuild(project / "cache")
    assert result["changes"] == {
        "reused": 6,
        "decoded": 1,
        "added": 1,
        "changed": 0,
        "moved": 0,
        "relabelled": 0,
        "removed": 0,
    }
    assert not result["changed_options"]
    assert [sample["classes"] for sample in samples_of(project / "cache")] == [[1]] * 5 + [[], [1]]
    yoloprep.build(project / "data", project / "fresh", **OPTIONS)
    assert samples_of(project / "cache") == samples_of(project / "fresh")


def test_rebuild_changes_only_what_it_is_told_and_remembers_that(project, capsys):
    assert main(["rebuild", "cache", "--img-size", "48"]) == 0
    assert "--img-size was 32, and is now 48" in capsys.readouterr().out
    assert main(["rebuild", "cache", "--dry-run"]) == 0
    options = yoloprep.info("cache")["recipe"]["options"]
    assert (options["img_size"], options["resize"], options["names"]) == (48, "area", ["cat", "dog"])


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_a_forgotten_remap_is_named_with_the_labels_that_it_changes(project, capsys, dry_run):
    typed = ["--img-size=32", "--names=cat,dog", "--max-rejected=50%", "--resize=area"]
    main(["build", "data", "-o", "cache", *typed, *dry_run])
    printed = capsys.readouterr().out
    assert "4 relabelled" in printed
    assert "changes the labels of 4 images" in printed
    assert printed.count(" was ") == 1
    assert "--remap was 0=1, and is now not given" in printed


def test_names_in_another_order_relabel_every_image_with_an_object(project):
    assert yoloprep.rebuild("cache", names=["dog", "cat"])["changes"]["relabelled"] == 5


def test_a_names_file_is_read_again(project):
    write(project, {"names.txt": "cat\ndog"})
    yoloprep.rebuild("cache", names="names.txt")
    write(project, {"names.txt": "cat\nwolf"})
    assert yoloprep.rebuild("cache")["names"] == ["cat", "wolf"]


def test_splits_given_without_a_source_are_repeated(project):
    write(project / "more", plain_files(2, first=20))
    yoloprep.build(None, "other", train="data", val=["more"], img_size=32)
    assert yoloprep.rebuild("other", dry_run=True)["current"]


def test_a_pipeline_of_ones_own_is_not_replaced_by_the_usual_one(project):
    from yoloprep.transforms.graph import build_graph

    yoloprep.build("data", "cache", graph=build_graph, **OPTIONS)
    with pytest.raises(yoloprep.YoloprepError, match="pipeline of its own"):
        yoloprep.rebuild("cache")
    assert yoloprep.rebuild("cache", graph=build_graph)["changes"]["decoded"] == 0


def test_build_takes_and_records_every_setting_with_its_default(project):
    parameters = inspect.signature(yoloprep.build).parameters
    defaults = {field.name: field.default for field in dataclasses.fields(Settings)}
    assert {name: parameters[name].default for name in defaults} == defaults
    assert manifest_of("cache")["recipe"]["options"].keys() == defaults.keys()


def test_any_setting_that_the_verifier_reads_decides_reuse(project, monkeypatch):
    assert yoloprep.rebuild("cache", stride=16)["changes"]["decoded"] == 0
    verify = pixels.verify_image
    monkeypatch.setattr(pixels, "verify_image", lambda data, settings: settings.stride and verify(data, settings))
    yoloprep.rebuild("cache", force=True)
    assert yoloprep.rebuild("cache")["changes"]["decoded"] == 0
    assert yoloprep.rebuild("cache", stride=8)["changes"]["decoded"] == 6


def test_an_edited_manifest_is_found_by_verify(project):
    write("cache", {"manifest.json": json.dumps(manifest_of("cache") | {"names": ["dog", "cat"]})})
    assert list(yoloprep.verify_cache("cache")["damaged"]) == ["manifest.json"]
