"""Classes are joined by name: across sources, against --names, and across caches."""

import json
from pathlib import Path

import pytest

import yoloprep
from tests.formats.writers import WRITERS, Thing
from tests.making import ROW, manifest_of, samples_of, write
from yoloprep.cli.main import main


def yolo_set(root, names, used=None, names_file="data.yaml"):
    """An image for each class that is used, which is called after the set and the class's number."""
    files = {}
    for number in range(len(names)) if used is None else used:
        stem = f"{root.name}{number}"
        files |= {f"images/{stem}.jpg": ord(root.name[0]) * 9 + number, f"labels/{stem}.txt": f"{number}{ROW[1:]}"}
    texts = {"data.yaml": f"train: images\nnames: {json.dumps(names)}", "classes.txt": "\n".join(names)}
    return write(root, files | ({names_file: texts[names_file]} if names else {}))


def classes_of(cache, split="train"):
    names = manifest_of(cache)["names"]
    return {Path(row["path"]).stem: [names[each] for each in row["classes"]] for row in samples_of(cache, split)}


def test_two_sources_join_by_name_and_rebuild(tmp_path):
    first = yolo_set(tmp_path / "a", ["cat", "dog"])
    second = yolo_set(tmp_path / "b", ["bird", "cat"], names_file="classes.txt")
    cache = tmp_path / "cache"
    assert main(["build", str(first), "-o", str(cache), str(second), "--img-size", "32"]) == 0
    assert manifest_of(cache)["names"] == ["cat", "dog", "bird"]
    assert classes_of(cache) == {"a0": ["cat"], "a1": ["dog"], "b0": ["bird"], "b1": ["cat"]}

    result = yoloprep.rebuild(cache, remap="bird=dog,cat=drop")
    assert result["changes"]["decoded"] == 0
    assert classes_of(cache) == {"a0": [], "a1": ["dog"], "b0": ["dog"], "b1": []}

    yoloprep.build(None, cache, train=[second, first], img_size=32)
    assert manifest_of(cache)["names"] == ["bird", "cat", "dog"]
    assert classes_of(cache) == {"a0": ["cat"], "a1": ["dog"], "b0": ["bird"], "b1": ["cat"]}


@pytest.mark.parametrize("label_format", ["voc", "coco"])
def test_labels_that_go_by_name_add_their_classes(tmp_path, label_format):
    things = {"x.jpg": [Thing(1, 20, 20, 8, 8), Thing(2, 30, 20, 8, 8)]}
    other = write(tmp_path / "b", WRITERS[label_format].write(things) | {"images/x.jpg": 5})
    yoloprep.build([other, yolo_set(tmp_path / "a", ["cat", "nut"])], tmp_path / "cache", img_size=32)
    assert classes_of(tmp_path / "cache") == {"a0": ["cat"], "a1": ["nut"], "x": ["nut", "washer"]}


def test_a_stray_number_does_not_become_another_sources_class(tmp_path):
    sources = [yolo_set(tmp_path / "a", ["cat"], used=[0, 1]), yolo_set(tmp_path / "b", ["dog"])]
    for names in (None, "cat,dog"):
        assert yoloprep.check(sources, names=names)["findings"] == {"class-unknown": 1}


@pytest.mark.parametrize("names_file", ["data.yaml", "classes.txt"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"names": "mask,no mask,cone,cube", "remap": "cone=cone"}, ["cone", "cube"]),
        ({"names": "cube,cone"}, ["cone", "cube"]),
        ({"names": "Cube,CONE"}, ["CONE", "Cube"]),
        ({"names": "Kegel,Würfel"}, ["Kegel", "Würfel"]),
        ({"names": "Kegel,Würfel", "remap": "cone=drop"}, [None, "Würfel"]),
        ({"names": "Würfel", "remap": "cone=drop"}, [None, "Würfel"]),
        ({"names": "x,thing,y", "remap": "cone=thing,1=thing"}, ["thing", "thing"]),
        ({"names": "cone,cube", "remap": "cone=cube,cube=cone"}, ["cube", "cone"]),
        ({"remap": "cone=pylon"}, ["pylon", "cube"]),
    ],
)
def test_names_against_a_sources_own(tmp_path, names_file, options, expected):
    data = yolo_set(tmp_path / "a", ["cone", "cube"], names_file=names_file)
    yoloprep.build(data, tmp_path / "cache", img_size=32, **options)
    assert list(classes_of(tmp_path / "cache").values()) == [[name] if name else [] for name in expected]


def test_a_name_that_is_a_number_comes_before_the_number(tmp_path):
    yoloprep.build(yolo_set(tmp_path / "a", ["1", "5"]), tmp_path / "cache", img_size=32, remap="1=drop")
    assert classes_of(tmp_path / "cache") == {"a0": [], "a1": ["5"]}


def test_a_class_that_names_leaves_out_is_named(tmp_path):
    (finding,) = yoloprep.check(yolo_set(tmp_path / "a", ["cone", "cube"]), names="cone,ball")["details"]
    assert (finding["code"], finding["before"]) == ("class-unknown", "class 1 (cube)")


@pytest.mark.parametrize(
    ("second_names", "options", "message"),
    [
        (["cat", "dog"], {"names": "x,y,z"}, "none of the 2 in .*--remap 'cat=x'"),
        (["car", "bus"], {"names": "cat,dog"}, "none of the 2 in .*car, bus"),
        (["dog", "cat"], {"remap": "0=drop"}, "number their classes differently"),
        ([], {}, "numbers, with no names"),
    ],
)
def test_what_would_be_a_guess_is_asked(tmp_path, second_names, options, message):
    sources = [yolo_set(tmp_path / "a", ["cat", "dog"]), yolo_set(tmp_path / "b", second_names, used=[0])]
    with pytest.raises(yoloprep.YoloprepError, match=message):
        yoloprep.check(sources, **options)


def test_a_bare_val_is_numbered_as_its_train(tmp_path):
    val = yolo_set(tmp_path / "b", [], used=[1])
    yoloprep.build(yolo_set(tmp_path / "a", ["cat", "dog"]), tmp_path / "cache", val=val, img_size=32)
    assert classes_of(tmp_path / "cache", "val") == {"b1": ["dog"]}


def test_caches_join_by_name(tmp_path):
    for name, names in {"a": ["cat", "dog"], "b": ["bird", "cat"], "c": []}.items():
        yoloprep.build(yolo_set(tmp_path / name, names, used=[0, 1]), tmp_path / f"{name}-cache", img_size=32)
    dataset = yoloprep.ShardDataset([tmp_path / "a-cache", tmp_path / "b-cache"])
    assert dataset.names == ["cat", "dog", "bird"]
    assert [dataset[at].targets[0, 1].item() for at in range(4)] == [0, 1, 2, 0]
    with pytest.raises(yoloprep.YoloprepError, match="no names"):
        yoloprep.ShardDataset([tmp_path / "a-cache", tmp_path / "c-cache"])
