"""Folders as people have them: what is read, what is asked, and what is said of the rest."""

import json
import os
import re

import numpy as np
import pytest
from PIL import Image

import yoloprep
from tests.formats.writers import NAMES, WRITERS, images_of, random_dataset
from tests.making import ROW, encoded, findings_of, manifest_of, pixels_of, plain_files, relative, samples_of, write
from tests.systems import IS_CASE_BLIND
from tests.verify.test_bands import tiff
from yoloprep.cli.main import main
from yoloprep.findings import CAUSES

TWO_SPLITS = plain_files(3, "train") | plain_files(2, "val", 3)
CLASSES = {"classes.txt": "\n".join(NAMES)}


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def renamed(files, old, new):
    return {re.sub(old, new, name): content for name, content in files.items()}


def in_format(name, first=0, count=3):
    dataset = {f"p{first + at}.jpg": things for at, things in enumerate(random_dataset(0, count, fewest=1).values())}
    return images_of(dataset, first) | WRITERS[name].write(dataset)


@pytest.fixture
def check(tmp_path):
    """The summary, with `counts` of images by split, and `warned`, the files that warnings name by code."""

    def run(files, source=".", **options):
        root = write(tmp_path / "data", files)
        info = yoloprep.check(root / source, **options)
        warned = {}
        for finding in info["details"]:
            if finding["severity"] != "note":
                warned.setdefault(finding["code"], []).append(relative(finding["file"], root))
        assert not any(split["backgrounds"] for split in info["splits"].values()) or run.has_backgrounds
        return info | {"counts": {name: split["images"] for name, split in info["splits"].items()}, "warned": warned}

    run.has_backgrounds = False
    return run


@pytest.mark.parametrize("other", ["voc", "labelme"])
def test_mixed_label_files_are_all_read_or_the_build_asks(check, other):
    files = renamed(in_format("yolo", count=2) | in_format(other, first=2), r"^\w+/", "")
    with pytest.raises(yoloprep.YoloprepError, match=r"p1\.txt.*p4\.(xml|json).*--names"):
        check(files)
    result = check(CLASSES, strict=True)
    assert (result["ok"], result["origin"]["formats"]) == (True, {other: 3, "yolo": 2})


def test_a_second_label_of_an_image_is_a_warning_until_the_user_chooses(check):
    files = in_format("yolo") | in_format("voc") | CLASSES | {"labels/p0.txt": ""}
    result = check(files)
    assert result["warned"] == {"label-alternative": ["labels/p0.txt", "Annotations/p1.xml", "Annotations/p2.xml"]}
    assert check({}, label_format="voc", strict=True)["ok"]


def test_an_image_is_not_background_while_its_label_lies_unread(check):
    files = plain_files(9) | {"data.yaml": "train: images"}
    files["old/deep/4.txt"] = files.pop("labels/4.txt")
    files["labels/5.json"] = '{"objects": [{"classTitle": "cat", "points": {"exterior": [[1, 2], [8, 9]]}}]}'
    del files["labels/5.txt"]
    for source in (".", "data.yaml", "images"):
        assert check(files, source)["warned"] == {"label-unread": ["old/deep/4.txt", "labels/5.json"]}


def test_a_namesakes_label_and_a_models_output_leave_a_background_alone(check):
    check.has_backgrounds = True
    files = plain_files(3, "train") | {
        "images/train/7.jpg": 7,
        "images/train/8.jpg": 8,
        "data.yaml": "train: images/train",
    }
    files |= {"images/extra/7.jpg": 9, "labels/extra/7.txt": ROW, "runs/predict/8.txt": ROW, "captions/8.txt": "A cat."}
    assert check(files, "data.yaml")["warned"] == {}
    assert check({})["warned"] == {"labels-unread": ["labels/extra/7.txt", "runs/predict/8.txt"]}


@pytest.mark.parametrize(
    "files",
    [
        {"_annotations.createml.json": '[{"image": "a.jpg", "annotations": [{"coordinates": {"x": 1}}]}]'},
        {"gt/gt.txt": "1,1,10,20,30,40,1,1,1"},
        {"train.tfrecord": b"\x00\x01"},
        {"a.mat": b"MATLAB"},
        {"wider_gt.txt": "a.jpg\n1\n449 330 122 149 0 0 0 0 0 0"},
    ],
)
def test_a_format_that_is_not_read_is_named(check, files):
    check.has_backgrounds = True
    result = check({"a.jpg": 0} | files)
    assert not result["ok"]
    assert next(iter(files)) in result["failure"]


def test_a_voc_folder_beside_its_split_copy(check):
    files = below("VOC2007", renamed(in_format("voc", count=5), "images", "JPEGImages")) | CLASSES
    for name, content in in_format("yolo", count=5).items():
        files[name.replace("/", "/val/" if "p4" in name else "/train/")] = content
    result = check(files)
    assert (result["counts"], list(result["warned"])) == ({"train": 4, "val": 1}, ["labels-unread"])

    with pytest.raises(yoloprep.YoloprepError, match="--label-format voc or yolo"):
        check({"VOC2007/ImageSets/Main/train.txt": "p0\np1\np2", "VOC2007/ImageSets/Main/val.txt": "p3\np4"})
    assert check({}, label_format="voc", strict=True)["counts"] == {"train": 3, "val": 2}
    assert check({}, label_format="yolo", strict=True)["counts"] == {"train": 4, "val": 1}


def test_two_exports_are_a_question_and_two_cameras_are_one_set(check):
    cameras = below("a", TWO_SPLITS) | below(
        "b", {name: own + 50 if ".jpg" in name else own for name, own in TWO_SPLITS.items()}
    )
    assert check(cameras)["counts"] == {"train": 6, "val": 4}
    with pytest.raises(yoloprep.YoloprepError, match=r"/a .* and .*/b .*copies"):
        check(below("b", TWO_SPLITS))


def test_two_files_of_one_format_are_joined_unless_they_label_the_same_images(check):
    first, second = (renamed(in_format("csv", first), "_annotations", f"batch{first}") for first in (0, 3))
    assert check(first | second)["counts"] == {"train": 6}
    with pytest.raises(yoloprep.YoloprepError, match=r"batch0\.csv.*final\.csv.*the same images"):
        check({"final.csv": first["batch0.csv"]})


@pytest.mark.parametrize(
    ("train", "val"), [("yolo", "yolo"), ("visdrone", "visdrone"), ("coco", "voc"), ("via", "via")]
)
@pytest.mark.parametrize("pattern", ["{}", "Drone-DET-{}", "{}_set_1"])
def test_split_folders_in_any_format(check, pattern, train, val):
    files = below(pattern.format("train"), in_format(train)) | below(pattern.format("val"), in_format(val, 3, 2))
    result = check(files, names=NAMES)
    assert (result["counts"], result["warned"]) == ({"train": 3, "val": 2}, {})


def test_a_word_in_a_lone_folders_name_is_no_split(check):
    assert check(below("test_tubes", plain_files(2)) | below("beakers", plain_files(2, first=2)))["counts"] == {
        "train": 4
    }


def test_image_sets_beside_any_folder_of_images(check):
    files = in_format("voc") | {"ImageSets/Main/trainval.txt": "p0\np1\np2", "ImageSets/Main/val.txt": "p2"}
    assert check(files)["counts"] == {"train": 2, "val": 1}


def test_cvats_default_subset_is_named(check):
    files = {}
    for first, subset in ((0, "Train"), (3, "Validation"), (6, "default")):
        files |= renamed(in_format("coco", first), "default", subset)
    result = check(files)
    assert result["counts"] == {"train": 3, "val": 3}
    assert result["warned"] == {"labels-unread": ["annotations/instances_default.json"]}


def test_screenshots_are_left_out_and_backgrounds_are_kept(check):
    check.has_backgrounds = True
    result = check(below("set", plain_files(3)) | {"Screenshots/a.png": 7, "demo.jpg": 8, "negatives/b.jpg": 9})
    assert (result["counts"], result["warned"]) == ({"train": 4}, {"folder-unlabelled": [".", "Screenshots"]})


@pytest.mark.parametrize(
    "clutter",
    [
        {"mkdocs.yml": "site_name: Parts\nnav:\n  - Train: train.md\nvalidation:\n  nav:\n    omitted_files: info"},
        {"tasks.yaml": "train:\n- run: a\n- run: b"},
        {"config.yaml": "train:\n  epochs: 3\n  batch: 8"},
        {
            "cfg/old.data": "classes = 80\ntrain = /gone/trainvalno5k.txt\nnames = coco.names",
            "cfg/coco.names": "person",
        },
        {"yolov5/data/coco8.yaml": "path: ../datasets/coco8\ntrain: images/train\nnames: [person]\ndownload: x"},
        {"src/coco_classes.txt": "person", "src/voc_classes.txt": "aeroplane", "package.json": '{"version": "1"}'},
    ],
)
def test_a_code_folder_neither_blocks_a_dataset_nor_names_its_classes(check, clutter):
    result = check(below("set", TWO_SPLITS) | clutter)
    assert (result["counts"], result["names"]) == ({"train": 3, "val": 2}, ["class0"])
    assert result["warned"].keys() <= {"description-stale"}
    assert check({"set/data_classes.txt": "cat"})["names"] == ["cat"]


@pytest.mark.parametrize("names", [{"data.yaml": "names:\n- cat\nnc: 1"}, {"labels/labels.txt": "cat"}])
def test_names_alone(check, names):
    result = check(TWO_SPLITS | names, strict=True)
    assert (result["ok"], result["names"], result["counts"]) == (True, ["cat"], {"train": 3, "val": 2})
    assert result["origin"]["names_from"].endswith(next(iter(names)))


@pytest.mark.parametrize(("images", "labels"), [("images", "annots"), ("photos", "boxes"), ("cats", "cats_xml")])
def test_labels_in_a_folder_of_any_name(check, images, labels):
    files = renamed(renamed(in_format("voc"), "images", images), "Annotations", labels)
    assert check(files, strict=True)["counts"] == {"train": 3}
    with pytest.raises(yoloprep.YoloprepError, match="Choose one with --labels"):
        check(renamed(files, labels, "again"))


def test_a_test_list_that_was_never_downloaded_is_a_missing_split(check):
    lists = {"test.txt": "\n".join(f"./images/test/{n}.jpg" for n in range(50, 70))}
    result = check(TWO_SPLITS | lists | {"coco.yaml": "train: images/train\nval: images/val\ntest: test.txt"})
    assert (result["ok"], list(result["counts"]), list(result["warned"])) == (True, ["train", "val"], ["split-missing"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cfg/obj.data": "train = cfg/train.txt", "cfg/train.txt": ""}, r"train\.txt.* is empty"),
        ({f"labels/{n}.txt": "0 .1 .1 .3 .1 .3 .3 .1 .3" + " .2 .2 2" * 4 for n in range(9)}, "corners with keypoints"),
        (
            {f"labels/{n}.txt": ROW.strip() + " .5 .5 2" * 4 for n in range(9)}
            | {"data.yaml": "train: images\nkpt_shape: [17, 3]"},
            "kpt_shape is 17,3 -> 4,3",
        ),
    ],
)
def test_refusals_name_the_cause(tmp_path, files, message):
    with pytest.raises(yoloprep.YoloprepError, match=message):
        yoloprep.build(write(tmp_path / "data", plain_files(9) | files), tmp_path / "cache")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("row", "units"), [("0 0.25 0.25 0.25 0.25", "normalized"), ("0 16 12 16 12", "pixels")])
def test_labels_drawn_on_the_stored_pixels(tmp_path, orientation, row, units):
    image = Image.new("RGB", (64, 48))
    image.paste("white", (8, 6, 24, 18))
    exif = Image.Exif()
    exif[0x112] = orientation
    data = write(tmp_path / "data", {"a.png": encoded(image, "PNG", exif=exif), "a.txt": row})
    assert ("label-on-turned-photo" in yoloprep.check(data, label_units=units)["findings"]) == (orientation != 1)
    info = yoloprep.build(data, tmp_path / "cache", img_size=64, label_units=units, labels_drawn_on="stored")
    (sample,) = samples_of(tmp_path / "cache")
    ys, xs = np.nonzero(pixels_of(sample)[..., 0])
    painted = np.divide([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], [sample["width"], sample["height"]] * 2)
    assert (sample["boxes_xyxy"], info["findings"]) == ([pytest.approx(painted)], {})


def test_the_summary_begins_with_what_was_read(tmp_path, capsys):
    data = write(tmp_path, TWO_SPLITS | {"data.yaml": "train: images/train\nval: images/val\nnames: [cat]"})
    assert main(["check", str(data)]) == 0
    assert capsys.readouterr().out.splitlines()[:3] == [
        "Labels: yolo for 5 images",
        f"Splits: train, val from {data.as_posix()}/data.yaml",
        f"Names:  from {data.as_posix()}/data.yaml",
    ]


def test_advice_asks_for_nothing_that_was_given_and_ends_no_error_with_nothing(check):
    complex_values = tiff(np.ones((48, 64), np.complex64))
    advice = check(plain_files(9) | {"labels/0.txt": "5" + ROW[1:], "images/f.tif": complex_values}, names=["cat"])[
        "advice"
    ]
    assert advice["class-unknown"].startswith("Add it to --names")
    assert "floating-point" in advice["image-value-type"]
    assert not any("Nothing" in cause.remedy for cause in CAUSES.values())


@pytest.mark.parametrize("seed", range(40))
def test_every_object_is_in_the_cache_or_a_warning_covers_it(tmp_path, seed):
    """Each image's label file is written in any format, and may be left, deleted, renamed or put anywhere."""
    rng = np.random.default_rng(seed)
    dataset = random_dataset(seed, 12, fewest=1)
    files = images_of(dataset) | CLASSES | ({"data.yaml": "train: images"} if seed % 2 else {})
    usual = rng.choice(["yolo", "voc", "labelme", "dota", "kitti"])
    label_of = {}
    for image, things in dataset.items():
        name = usual if rng.random() < 0.7 else rng.choice(list(WRITERS))
        ((path, text),) = WRITERS[name].write({image: things}).items()
        folder, name = os.path.split(path)
        name = name if name.startswith(image[:-4]) else f"of-{image[:-4]}-{name}"
        fate = rng.integers(10)
        folder = rng.choice(["", "images", "labels", "labels/old", "other", "a/b/c"]) if fate < 3 else folder
        if fate != 3:
            label_of[image] = os.path.join(folder, f"Copy of {name}" if fate == 4 else name)
            files[label_of[image]] = text
    data = write(tmp_path / "data", files)
    try:
        yoloprep.build(data, tmp_path / "cache", img_size=16, max_rejected="100%")
    except yoloprep.YoloprepError as error:
        assert data.as_posix() in str(error)
        return
    stored = {os.path.basename(sample["path"]): sample for sample in samples_of(tmp_path / "cache")}
    spelled = str.lower if IS_CASE_BLIND else str
    warned = {spelled(each["file"]) for each in findings_of(tmp_path / "cache") if each["severity"] != "note"}
    names = manifest_of(tmp_path / "cache")["names"]
    for image, path in label_of.items():
        classes = [names[each] for each in stored[image]["classes"]] if image in stored else None
        assert classes == [thing.name for thing in dataset[image]] or spelled((data / path).as_posix()) in warned, (
            json.dumps(label_of)
        )
        assert classes != [] or os.path.basename(path).startswith(("Copy", "of-"))


def test_a_val_whose_annotation_file_is_empty_is_a_missing_split(check):
    files = below("train", in_format("csv")) | below("valid", in_format("csv", 3)) | {"valid/_annotations.csv": ""}
    assert check(files)["warned"] == {"split-missing": ["valid/images"]}


def test_a_file_of_many_images_counts_against_just_the_backgrounds_that_it_has_objects_for(check):
    check.has_backgrounds = True
    dataset = random_dataset(0, 9, fewest=1) | {"p8.jpg": []}
    files = images_of(dataset) | WRITERS["coco"].write(dataset) | {"data.yaml": "train: images"}
    files |= WRITERS["yolo"].write({name: things for name, things in dataset.items() if name < "p7"})
    result = check(files, "data.yaml")
    assert result["warned"] == {"label-unread": ["annotations/instances_default.json"]}
    assert (result["splits"]["train"]["rejected"], result["splits"]["train"]["backgrounds"]) == (1, 1)


def test_one_label_among_many_captions(check):
    files = plain_files(40) | {f"text/{number}.txt": "A cat." for number in range(40)} | {"text/17.txt": ROW}
    del files["labels/17.txt"]
    assert check(files)["warned"] == {"label-unread": ["text/17.txt"]}


def test_kitti_as_it_is_unpacked(check):
    check.has_backgrounds = True
    files = below("training", renamed(in_format("kitti"), "images", "image_2")) | {"testing/image_2/p0.jpg": 7}
    files |= {f"{top}/calib/p0.txt": "P0: " + "7.07e+02 " * 12 for top in ("training", "testing")}
    result = check(files)
    assert (result["counts"], result["warned"]) == ({"train": 3, "test": 1}, {})
    result = check(below("ImageSets", {"train.txt": "p0\np1", "val.txt": "p2", "test.txt": "p0"}))
    assert (result["counts"], result["warned"]) == ({"train": 2, "val": 1}, {})


def test_a_val_list_that_is_not_used_is_named(check):
    assert check(plain_files(3) | {"val.txt": "images/0.jpg"})["warned"] == {"split-missing": ["val.txt"]}


def test_label_studios_coco_export_is_no_models_result(check):
    assert check(renamed(in_format("coco"), ".*json", "result.json"), strict=True)["counts"] == {"train": 3}


def test_split_folders_beside_a_folder_of_labels(check):
    assert check(renamed(TWO_SPLITS, "^images/", ""), strict=True)["counts"] == {"train": 3, "val": 2}


def test_a_question_names_places_that_work_as_sources(check):
    export = below("train", in_format("csv")) | below("valid", in_format("csv", 3))
    with pytest.raises(yoloprep.YoloprepError, match=r"/v1 \(CSV\) and .*/v2 \(CSV\)"):
        check(below("v1", export) | below("v2", export))
    assert check({}, "v2")["counts"] == {"train": 3, "val": 3}


def test_an_unread_label_that_is_named_like_a_licence_is_still_a_label(check):
    files = plain_files(9) | {"images/license_1.jpg": 20, "old/deep/license_1.txt": ROW, "LICENSE.txt": "1 2 3 4 5"}
    assert check(files)["warned"] == {"label-unread": ["old/deep/license_1.txt"]}
