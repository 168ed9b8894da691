import numpy as np
import pytest

import yoloprep
from tests.making import samples_of


@pytest.mark.parametrize(
    ("source", "settings", "images", "boxes", "findings"),
    [
        ("coco128", {}, [128], 929, {"label-missing": 2, "label-orphan": 2}),
        ("coco128-seg", {}, [128], 929, {"label-missing": 2, "label-orphan": 2, "polygon-crossing": 18}),
        ("coco8-pose", {"kpt_shape": (17, 3)}, [4, 4], 21, {}),
        ("dota8", {}, [4, 4], 133, {"box-clipped": 17}),
        ("coco-json-128", {}, [128], 929, {"box-crowd": 10, "label-empty": 2, "polygon-crossing": 1}),
        ("voc-bccd", {}, [205, 87, 72], 4886, {"box-empty": 2, "split-leak": 1, "twins-disagree": 1}),
        ("keras-list-cats", {}, [100], 124, {"paths-reanchored": 1, "images-unlisted": 1, "labels-unread": 1}),
        (
            "roboflow-books",
            {},
            [86],
            87,
            {"label-empty": 2, "split-missing": 2, "images-unlisted": 1, "labels-unread": 39},
        ),
        ("pens/images", {}, [40], 44, {"duplicate-near": 1}),
        ("phone-photos", {}, [40], 194, {"label-alternative": 40, "label-on-turned-photo": 6}),
        ("keras-list-cats", {"label_format": "csv"}, [100], 124, {"images-unlisted": 1, "labels-passed-over": 1}),
        ("labelme-nuts", {}, [18], 165, {}),
        ("dota-devkit", {}, [2], 600, {"box-clipped": 1}),
        ("coco-keypoints-animals/atrw/test_atrw.json", {}, [2], 2, {}),
        ("coco-rle-panoptic", {}, [2], 47, {"box-crowd": 3, "paths-reanchored": 1}),
        ("large-aerial-cars", {}, [3], 110, {}),
        ("video-drones", {}, [628], 628, {}),
        ("thermal-hit-uav", {"channels": 1}, [42], 388, {"box-difficult": 2}),
        ("tiff4-urban-trees", {}, [12], 777, {}),
        ("chess-fixed-camera", {}, [58], 386, {}),
    ],
)
def test_known_counts(real_data, source, settings, images, boxes, findings):
    result = yoloprep.check(real_data / source, **settings)
    assert [split["images"] for split in result["splits"].values()] == images and result["ok"]
    assert sum(split["boxes"] for split in result["splits"].values()) == boxes and result["findings"] == findings


@pytest.mark.parametrize(
    ("source", "names", "message"),
    [
        ("coco8-pose", None, "--kpt-shape"),
        ("pens", None, "both be taken"),
        ("roboflow-books/books-training", "roboflow-books/data.yaml", "classes 0 to 5"),
    ],
)
def test_known_failures(real_data, tmp_path, source, names, message):
    with pytest.raises(yoloprep.YoloprepError, match=message):
        yoloprep.build(real_data / source, tmp_path, names=names and real_data / names)


@pytest.mark.parametrize(
    ("first", "second", "other_format", "shared"),
    [("phone-photos", "phone-photos", "voc", 40), ("coco128", "coco-json-128", "coco", 126)],
)
def test_two_formats_give_the_same_boxes(real_data, tmp_path, first, second, other_format, shared):
    labelled = []
    for source, label_format in ((first, "yolo"), (second, other_format)):
        yoloprep.build(real_data / source, tmp_path / label_format, img_size=32, label_format=label_format)
        samples = samples_of(tmp_path / label_format)
        labelled.append(
            {
                s["path"].rpartition("/")[2]: np.column_stack([s["classes"], s["boxes_xyxy"]])
                for s in samples
                if s["classes"]
            }
        )
    names = labelled[0].keys() & labelled[1].keys()
    assert len(names) >= shared - 2
    for name in names:
        distances = np.abs(labelled[0][name][:, None] - labelled[1][name]).max(2)
        assert distances.shape[0] == distances.shape[1] and distances.min(0).max() < 5e-4, name
