import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloprep
from tests.making import ROW, findings_of, plain_files, relative, samples_of, write
from tests.systems import IS_WINDOWS, needs_any_file_name
from yoloprep.errors import DataError
from yoloprep.settings import Settings, paths_of
from yoloprep.sources.opening import open_dataset
from yoloprep.storage.tree import FileTree

TWO_SPLITS = plain_files(2, "train") | plain_files(1, "val", 2)
TRAIN, VAL = ["images/train/0.jpg", "images/train/1.jpg"], ["images/val/2.jpg"]
ODD_NAMES = ["a b", "[1]", "50%20", "st(r" if IS_WINDOWS else "st*r", "数据", "a.b", "o'clock", "#1"]


@pytest.fixture
def read(tmp_path):
    """Gives {split: image paths}. The dataset is left in `read.dataset`."""

    def run(files, source=".", **settings):
        root = write(tmp_path / "data", files)
        paths = {key: root / value for key, value in settings.items() if key in ("train", "val", "labels", "images")}
        run.dataset = open_dataset(
            FileTree(),
            paths_of(source and Path(os.path.abspath(root / source)).as_posix()),
            Settings(**settings | paths).normalised(),
        )
        run.codes = [finding.code for finding in run.dataset.findings]
        run.labels = [each.label and relative(each.label, root) for each in run.dataset.splits["train"]]
        return {name: [relative(each.image, root) for each in part] for name, part in run.dataset.splits.items()}

    return run


@pytest.mark.parametrize(
    "text",
    [
        "train: images/train\nval: images/val\n",
        "train: [images/train/]\nvalid: ./images/val\ntest:\n",
        "path: images\ntrain: train\nvalidation: val\ndownload: touch /tmp/never\n",
        "path: ../datasets/elsewhere\ntrain: images/train\nval: images/val\n",
        "train: lists/a.txt\nval:\n\t- lists/b.txt\n",
        "train: /content/set/images/train\nval: F:\\set\\Images\\val\n",
        'train: "C:\\new\\images\\train"\nval: "C:\\\\new\\\\lists\\\\b.txt"\n',
        "train: ../images/train\nval: ../images/val\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_data_yaml(read, text, encoding):
    lists = {"lists/a.txt": "../images/train/0.jpg\n./images/train/1.jpg", "lists/b.txt": VAL[0]}
    yaml = (text + "names: [行人, no, 007]").replace("\n", "\r\n").encode(encoding)
    assert read(TWO_SPLITS | lists | {"data.yaml": yaml}) == {"train": TRAIN, "val": VAL}
    assert read.dataset.names == ["行人", "no", "007"]
    assert ("names-encoding" in read.codes) == (encoding == "gbk")
    assert set(read.codes) - {"paths-reanchored", "names-encoding"} == (
        {"path-missing"} if "elsewhere" in text else set()
    )


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("names:\n  1: b\n  0: a", ["a", "b"]),
        ("nc: 2", ["class0", "class1"]),
        ("names: {1: b}", ["class0", "b"]),
        ("nc: 1\nnames: a", ["a"]),
    ],
)
def test_names_in_yaml(read, text, names):
    read(TWO_SPLITS | {"data.yaml": "train: images/train\n" + text})
    assert read.dataset.names == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("val: images/val", "has no train entry"),
        ("train: nowhere", r"train is nowhere, which was not found: tried .*/data/nowhere"),
        ("train: images/train\nnc: 3\nnames: [a]", "nc: 3, but has 1 names"),
        ("train: images/train\nnames: [a", r"data.yaml:\d is not valid YAML"),
        ("train:images/train", "a space after each colon"),
        ("train: images/train\nnames: {99999999999: a}", "names must map class numbers"),
        ("train: images/train\nkpt_shape: [17]", "kpt_shape must be"),
        ("train: /a/images/train\nval: /b/images/train", "would both be taken to mean"),
    ],
)
def test_a_wrong_yaml_is_explained(read, text, message):
    with pytest.raises(DataError, match=message):
        read(TWO_SPLITS | {"data.yaml": text}, "data.yaml")


def test_roboflow_paths_mean_its_own_folder_and_a_missing_val_is_a_warning(read):
    files = {
        "train/images/0.jpg": 0,
        "train/labels/0.txt": ROW,
        "../train/images/other.jpg": 1,
        "extra/images/1.jpg": 1,
    }
    yaml = "train: ../train/images\nval: ../valid/images\nroboflow: {version: 1}"
    assert read(files | {"data.yaml": yaml}) == {"train": ["train/images/0.jpg"]}
    assert read.codes == ["split-missing", "images-unlisted"]


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/a.b.JPG", "labels/a.b.txt"),
        ("images/x/images/y/a.jpg", "images/x/labels/y/a.txt"),
        ("images/a.jpg", "images/a.txt"),
        ("deep/er/a.png", "deep/er/a.TXT"),
        ("JPEGImages/a.jpg", "labels/a.txt"),
        ("Images/IMG.jpg", "Labels/img.txt"),
    ],
)
def test_where_a_label_is_found(read, image, label):
    clutter = {
        ".hidden.jpg": 0,
        "__MACOSX/b.jpg": 0,
        "images/._a.jpg": 0,
        "README.txt": "",
        f"{os.path.dirname(label)}/classes.txt": "cat\r\ndog\r\n",
    }
    assert read({image: 0, label: ROW} | clutter) == {"train": [image]}
    assert (read.labels, read.dataset.names, read.codes) == ([label], ["cat", "dog"], [])


def test_split_folders_in_either_layout(read):
    files = {"train/images/a.jpg": 0, "valid/images/b.jpg": 0, "images/test2017/c.jpg": 0}
    assert read(files) == {
        "train": ["train/images/a.jpg"],
        "val": ["valid/images/b.jpg"],
        "test": ["images/test2017/c.jpg"],
    }


def test_a_folder_of_trains_is_not_a_split_and_links_do_not_loop(read, tmp_path):
    write(tmp_path / "data", {"bus/a.jpg": 0, "train/b.jpg": 0})
    (tmp_path / "data/bus/again").symlink_to(tmp_path / "data")
    assert read({}) == {"train": ["bus/a.jpg", "train/b.jpg"]}


def test_splits_and_labels_given_as_options(read):
    files = {"a/0.jpg": 0, "b/0.jpg": 1, "b.txt": "b/0.jpg", "marks/a/0.txt": ROW, "marks/b/0.txt": ROW}
    assert read(files, None, train="a", val="b.txt", labels="marks") == {"train": ["a/0.jpg"], "val": ["b/0.jpg"]}
    assert read.labels == ["marks/a/0.txt"] and read.dataset.splits["val"][0].label.endswith("marks/b/0.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize(
    "line", ["images/{}.jpg", '"./images/{}.jpg"  ', "F:\\数据\\images\\{}.jpg", "/Users/x/set/images/{}.JPG"]
)
def test_image_lists(read, encoding, line):
    text = "\r\n\r\n".join([line.format(name) for name in ODD_NAMES] + ["images/.DS_Store"])
    images = sorted(f"images/{name}.jpg" for name in ODD_NAMES)
    assert read(dict.fromkeys(images, 0) | {"list.txt": text.encode(encoding)}, "list.txt") == {"train": images}
    assert read.codes == ["paths-reanchored"] * (line[0] in "F/")


def test_the_longest_tail_wins_and_a_worse_match_is_another_image(read):
    files = {
        "x/train/a.jpg": 0,
        "x/val/a.jpg": 0,
        "x/val/b.jpg": 0,
        "list.txt": "/content/train/a.jpg\n/content/train/b.jpg",
    }
    read(files, "list.txt")
    missing, found = read.dataset.splits["train"]
    drive = Path(found.image).drive
    assert (
        found.image.endswith("x/train/a.jpg")
        and f"tried {drive}/content/train/b.jpg, and by name below" in missing.places_tried
    )
    with pytest.raises(DataError, match="match it equally well"):
        read({"list.txt": "/content/a.jpg"}, "list.txt")


def test_a_deleted_image_is_not_replaced_by_its_namesake(read):
    read(TWO_SPLITS | {"list.txt": "images/train/0.jpg\nimages/train/2.jpg"}, "list.txt")
    assert read.dataset.splits["train"][1].places_tried


def test_repeats_and_shared_labels_are_reported(read):
    files = {"a.jpg": 0, "a.png": 1, "a.txt": ROW, "train.txt": "a.jpg\n./a.jpg\na.png"}
    assert read(files) == {"train": ["a.jpg", "a.png"]} and read.codes == ["image-duplicate", "label-shared"]


def test_darknet_as_cvat_exports_it(read):
    files = {
        "obj.data": "classes = 2  # cats and dogs\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n",
        "obj.names": "cat\ndog",
        "train.txt": "data/obj_train_data/a.jpg\n",
        "obj_train_data/a.jpg": 0,
        "obj_train_data/a.txt": ROW,
    }
    assert read(files) == read({}, "obj.data") == {"train": ["obj_train_data/a.jpg"]}
    assert (read.dataset.names, read.labels) == (["cat", "dog"], ["obj_train_data/a.txt"])


def built(tmp_path, files, source=".", split="train", **settings):
    info = yoloprep.build(write(tmp_path / "data", files) / source, tmp_path / "cache", img_size=32, **settings)
    return info, [(each["classes"], each["boxes_xyxy"]) for each in samples_of(tmp_path / "cache", split)]


def test_a_box_list(tmp_path):
    lines = ["my cat.jpg 0,0,32,24,1 16,12,32,48,0", "none.jpg", "my cat.jpg 32,24,64,48,0", "bad.jpg 1,2,3,0"]
    text = "".join(f"/old/{line}\r\n" for line in lines)
    info, labels = built(
        tmp_path, {"my cat.jpg": 0, "none.jpg": 1, "bad.jpg": 2, "train.txt": text, "_classes.txt": "a\nb"}
    )
    assert labels == [([1, 0, 0], [[0, 0, 0.5, 0.5], [0.25, 0.25, 0.5, 1], [0.5, 0.5, 1, 1]]), ([], [])]
    assert info["names"] == ["a", "b"] and info["examples"]["label-malformed"]["line"] == 4


def coco(file_name):
    annotations = [
        {"image_id": 7, "category_id": 90, "bbox": [16, 12, 32, 12], "iscrowd": 0.0, "area": float("nan")},
        {"image_id": "7", "category_id": 2, "bbox": [0, 0, 9, 9], "iscrowd": 1, "segmentation": {"counts": "x"}},
    ]
    categories = [{"id": 90, "name": "行人"}, {"id": 2, "name": "cat"}]
    document = {
        "images": [{"id": 7, "file_name": file_name, "width": 64, "height": 48}],
        "annotations": annotations,
        "categories": categories,
    }
    return json.dumps(document, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_coco_json(tmp_path, encoding):
    files = {f"annotations/instances_{split}2017.json": coco("a.jpg").encode(encoding) for split in ("train", "val")}
    info, labels = built(tmp_path, files | {"train2017/a.jpg": 0, "val2017/a.jpg": 1}, split="val")
    assert labels == [([1], [[0.25, 0.25, 0.75, 0.5]])] and samples_of(tmp_path / "cache", "val")[0]["path"].endswith(
        "val2017/a.jpg"
    )
    assert bool(info["findings"].pop("names-encoding", 0)) == (encoding == "gbk")
    assert (info["names"], info["findings"]) == (["cat", "行人"], {"box-crowd": 2, "class-emptied": 1})


def test_coco_images_elsewhere_need_the_option(read):
    files = {"json/set.json": coco("a.jpg"), "photos/deep/a.jpg": 0}
    with pytest.raises(DataError, match="--images"):
        read(files, "json/set.json")
    assert read({}, "json/set.json", images="photos") == {"train": ["photos/deep/a.jpg"]}
    with pytest.raises(DataError, match=r"set\.json is not COCO JSON"):
        read({"json/set.json": coco("a.jpg")[:-9]}, "json/set.json")


@pytest.mark.parametrize(
    ("encoding", "declared"),
    [("utf-8-sig", ""), ("utf-16", "utf-16"), ("gbk", ""), ("gbk", "gb2312"), ("utf-16", "utf-8")],
)
def test_pascal_voc(tmp_path, encoding, declared):
    box = "<bndbox><xmin>16</xmin><ymin>12,0</ymin><xmax>48.0</xmax><ymax> 24 </ymax></bndbox>"
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    xml = f'<?xml version="1.0" encoding="{declared}"?>' * bool(declared) + (
        f"<annotation><object>{part}<name>行人</name>{box}</object>"
        f"<object><name>cat</name><difficult>1</difficult>{box}</object></annotation>"
    )
    files = {f"VOC/JPEGImages/{name}.jpg": 0 for name in "ab"} | {
        f"VOC/Annotations/{name}.xml": xml.encode(encoding) for name in "ab"
    }
    sets = {"train.txt": "a\r\nlost\r\n", "val.txt": "b", "trainval.txt": "a\nb", "cat_train.txt": "a -1"}
    info, labels = built(tmp_path, files | {f"VOC/ImageSets/Main/{name}": text for name, text in sets.items()})
    assert labels == [([0], [[0.25, 0.25, 0.75, 0.5]])] and list(info["splits"]) == ["train", "val"]
    assert bool(info["findings"].pop("names-encoding", 0)) == (encoding == "gbk")
    assert (info["names"], info["findings"]) == (
        ["行人"],
        {"box-difficult": 2, "class-emptied": 1, "image-missing": 1, "split-leak": 1},
    )


@needs_any_file_name
def test_file_names_that_are_not_unicode(tmp_path):
    stem = os.fsdecode("数据".encode("gbk"))
    info, labels = built(tmp_path, {f"{stem}.jpg": 0, f"{stem}.txt": ROW * 2})
    assert (
        len(labels) == info["splits"]["train"]["boxes"] == 1 and "\\xca" in findings_of(tmp_path / "cache")[0]["file"]
    )


def test_any_list_gives_references_or_a_message(tmp_path):
    root = write(tmp_path, plain_files(2))
    pieces = st.sampled_from(
        ["images", "/", "\\", "0.jpg", "..", " ", "\n", "1,2,3,4,0", '"', "\0", "C:", "~", "é", "x" * 300]
    )

    @given(st.binary() | st.lists(pieces).map(lambda parts: "".join(parts).encode()))
    def read_any(data):
        (root / "list.txt").write_bytes(data)
        try:
            references = open_dataset(FileTree(), [(root / "list.txt").as_posix()], Settings()).splits["train"]
        except DataError as error:
            assert root.as_posix() in str(error)
        else:
            assert all(bool(each.places_tried) != os.path.isfile(each.image) for each in references)

    read_any()


def test_a_box_lists_lines_for_one_image_are_joined_however_its_path_is_spelt(tmp_path):
    lines = "a.jpg 16,12,48,24,0\nb.jpg 1,1,9,9,0\n./a.jpg 0,0,32,24,1"
    info, labels = built(tmp_path, {"a.jpg": 0, "b.jpg": 1, "train.txt": lines})
    assert labels[0] == ([0, 1], [[0.25, 0.25, 0.75, 0.5], [0, 0, 0.5, 0.5]])
    assert not info["findings"]
