"""The public names, as a user at a prompt finds them."""

import doctest
import inspect
import re

import numpy as np
import pytest
import torch

import yoloprep
from tests.making import plain_files, run_cli, run_python, write

FUNCTIONS = [name for name in yoloprep.__all__ if inspect.isfunction(getattr(yoloprep, name))]


def test_every_name_is_listed_before_anything_heavy_is_imported():
    done = run_python("-c", "import sys, yoloprep; print(*dir(yoloprep), '/', *sys.modules)")
    listed, imported = (words.split() for words in done.stdout.split("/"))
    assert {"build", "rebuild", "create_dataloader", "Augment", "ShardDataset", "letterbox"} <= set(listed)
    assert not {"numpy", "torch", "apache_beam", "pyarrow"} & set(imported)


def test_the_version():
    assert run_cli("--version").stdout == f"yoloprep {yoloprep.__version__}\n"
    assert re.fullmatch(r"\d+\.\d+\.\d+", yoloprep.__version__)


@pytest.mark.parametrize("name", [*FUNCTIONS, "ShardDataset"])
def test_each_parameter_is_in_the_signature_and_the_docstring(name):
    function = getattr(yoloprep, name)
    parameters = inspect.signature(function).parameters.values()
    assert not [each for each in parameters if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    text = inspect.getdoc(function)
    if "**" not in text:  # otherwise it says whose keywords it takes
        assert not [each.name for each in parameters if not re.search(rf"\b{each.name}\b", text)]


@pytest.mark.parametrize("name", sorted(set(yoloprep.__all__) - {"YoloprepError", "Loader"}))
def test_each_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    files = plain_files(20, "train") | plain_files(4, "val", 20) | {"data.yaml": "train: images/train\nval: images/val"}
    monkeypatch.chdir(write(tmp_path, files))
    yoloprep.build("data.yaml", "cache", img_size=64)
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(getattr(yoloprep, name)))
    assert examples
    exec("".join(each.source for each in examples), {"yoloprep": yoloprep, "np": np, "torch": torch})


@pytest.mark.parametrize(
    ("name", "arguments", "typed", "meant"),
    [
        ("create_dataloader", ["cache"], "num_workers", "workers"),
        ("create_dataloader", ["cache"], "imgsz", "img_size"),
        ("ShardDataset", ["cache"], "imgsz", "img_size"),
        ("build", ["data", "cache"], "imgsz", "img_size"),
        ("rebuild", ["cache"], "remapp", "remap"),
        ("check", ["data"], "num_workers", "workers"),
        ("Augment", [], "flip_lr", "fliplr"),
    ],
)
def test_a_mistyped_keyword_names_the_right_one(name, arguments, typed, meant):
    with pytest.raises(yoloprep.YoloprepError, match=f"{typed}. Did you mean {meant}"):
        getattr(yoloprep, name)(*arguments, **{typed: 1})


@pytest.mark.parametrize("classes", ["mask", 1, ["mask"], [1]])
def test_one_class_needs_no_list(tmp_path, classes):
    data = write(tmp_path / "data", plain_files(1) | {"labels/0.txt": "0 .5 .5 .2 .2\n1 .3 .3 .2 .2"})
    yoloprep.build(data, tmp_path / "cache", img_size=32, names=["m", "mask"])
    assert yoloprep.ShardDataset(tmp_path / "cache", classes=classes)[0].targets[:, 1].tolist() == [1]


def test_reprs_say_what_was_chosen(painted_cache):
    loader = yoloprep.create_dataloader(painted_cache, batch_size=4, augment=yoloprep.Augment(mixup=0.25))
    assert repr(loader.dataset.augment) == "Augment(mixup=0.25)"
    for expected in ("37 images", "160 px", "Augment(mixup=0.25)"):
        assert expected in repr(loader.dataset)
    assert "batches of 4" in repr(loader)
