"""What the drawing tools have beyond boxes and polygons."""

import base64
import json

import numpy as np
import pytest
from PIL import Image

import yoloprep
from tests.making import encoded, samples_of, write
from yoloprep.geometry.masks import Mask

SIZE = [64, 48]
PATCH = np.array([[1, 1, 0], [0, 1, 1]], bool)


@pytest.fixture
def build(tmp_path):
    """Gives the summary and the first sample, with its boxes in pixels."""

    def run(files, **options):
        data = write(tmp_path / "data", {"a.jpg": 0} | files)
        info = yoloprep.build(data, tmp_path / "cache", img_size=32, **options)
        sample = samples_of(tmp_path / "cache")[0]
        return info, sample | {"boxes": np.multiply(sample["boxes_xyxy"], SIZE * 2).round(2).tolist()}

    return run


def keypoints_of(sample, at=0):
    return (np.reshape(sample["keypoints"][at], (-1, 3)) * [*SIZE, 1]).round(2).tolist()


def assert_is_the_patch(sample):
    expected = np.zeros(SIZE[::-1], bool)
    expected[5:7, 10:13] = PATCH
    assert np.array_equal(Mask(**sample["masks"][0]).pixels(), expected)
    assert sample["boxes"] == [[10, 5, 13, 7]]


def labelme(*shapes):
    keys = ("shape_type", "label", "points", "group_id", "mask")
    document = {"shapes": [dict(zip(keys, each, strict=False)) for each in shapes], "imageWidth": 64, "imageHeight": 48}
    return {"a.json": json.dumps(document)}


def test_labelme_groups_circles_and_lines(build):
    info, sample = build(
        labelme(
            ("polygon", "sofa", [[2, 2], [10, 2], [10, 9]], 4),
            ("circle", "ball", [[30, 20], [33, 24]]),
            ("polygon", "sofa", [[20, 2], [28, 2], [28, 12]], 4),
            ("line", "rope", [[1, 1], [9, 9]]),
        )
    )
    assert sample["boxes"] == [[2, 2, 28, 12], [25, 15, 35, 25]]
    assert [len(parts) for parts in sample["polygon_parts"]] == [2, 1]
    assert (info["names"], info["findings"], info["task"]) == (["ball", "sofa"], {"shape-left-out": 1}, "segment")


def test_labelme_points_go_to_their_group_or_to_the_box_that_holds_them(build):
    info, sample = build(
        labelme(
            ("point", "p10", [[50, 40]], 1),
            ("rectangle", "cat", [[20, 20], [2, 2]], 1),
            ("rectangle", "cat", [[30, 2], [40, 20]]),
            ("point", "p2", [[35, 10]]),
            ("point", "p2", [[60, 45]]),
        )
    )
    assert [keypoints_of(sample, at) for at in (0, 1)] == [[[0, 0, 0], [50, 40, 2]], [[35, 10, 2], [0, 0, 0]]]
    assert (info["task"], info["settings"]["kpt_shape"]) == ("pose", [2, 3])
    assert info["findings"] == {"keypoint-far": 1, "shape-left-out": 1}


def test_a_labelme_mask(build):
    picture = base64.b64encode(encoded(Image.fromarray(PATCH.astype(np.uint8)), "PNG")).decode()
    assert_is_the_patch(build(labelme(("mask", "cat", [[10, 5], [12, 6]], None, picture)))[1])


def cvat(shapes, meta=""):
    image = f'<image id="0" name="a.jpg" width="64" height="48">{shapes}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version>{meta}{image}</annotations>"}


def test_a_cvat_mask(build):
    assert_is_the_patch(build(cvat('<mask label="cat" rle="0, 2, 2, 2" left="10" top="5" width="3" height="2"/>'))[1])


def test_a_cvat_skeleton_keeps_the_tasks_order(build):
    labels = "<label><name>cat</name><type>skeleton</type></label><label><name>day</name><type>tag</type></label>"
    labels += "".join(f"<label><name>{name}</name><parent>cat</parent></label>" for name in ("tail", "nose", "ear"))
    points = '<points label="nose" occluded="1" points="30,20"/><points label="tail" points="10,8"/>'
    points += '<points label="ear" outside="1" points="60,40"/>'
    shapes = f'<tag label="day"/><skeleton label="cat">{points}</skeleton>'
    info, sample = build(cvat(shapes, f"<meta><job><labels>{labels}</labels></job></meta>"))
    assert keypoints_of(sample) == [[10, 8, 2], [30, 20, 1], [0, 0, 0]]
    assert (info["names"], sample["boxes"], info["findings"]) == (["cat"], [[10, 8, 30, 20]], {})


def test_a_cvat_ellipse_turns_in_degrees(build):
    assert build(cvat('<ellipse label="cat" cx="30" cy="20" rx="10" ry="4" rotation="90"/>'))[1]["boxes"] == [
        [26, 10, 34, 30]
    ]


def test_a_cvat_projects_subsets_are_its_splits(build):
    box = '<box label="cat" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    subsets = {"a.jpg": "Train", "b.jpg": "Validation", "c.jpg": "default"}
    images = "".join(f'<image name="{name}" subset="{subset}">{box}</image>' for name, subset in subsets.items())
    info, _ = build({"b.jpg": 1, "c.jpg": 2, "annotations.xml": f"<annotations><version/>{images}</annotations>"})
    assert [split["images"] for split in info["splits"].values()] == [1, 1]
    assert "subset default" in info["examples"]["labels-unread"]["before"]


def test_cvats_tracks_need_their_video(build):
    with pytest.raises(yoloprep.YoloprepError, match=r"annotations\.xml.*beside its video"):
        build({"annotations.xml": '<annotations><version>1.1</version><track id="0" label="cat"/></annotations>'})


def via(*regions):
    drawn = {str(at): {"shape_attributes": shape, "region_attributes": own} for at, (shape, own) in enumerate(regions)}
    return {
        "via.json": json.dumps(
            {"_via_settings": {}, "_via_img_metadata": {"a": {"filename": "a.jpg", "regions": drawn}}}
        )
    }


def test_a_via_project_without_attributes_has_one_class(build):
    info, sample = build(via(({"name": "ellipse", "cx": 30, "cy": 20, "rx": 10, "ry": 4, "theta": np.pi / 2}, {})))
    assert (info["names"], sample["boxes"]) == (["object"], [[26, 10, 34, 30]])


def test_vias_class_is_the_attribute_that_says_so_or_a_question(build):
    box = {"name": "rect", "x": 1, "y": 1, "width": 9, "height": 9}
    assert build(via((box, {"blurry": "no", "Type": {"cat": True, "dog": False}})))[0]["names"] == ["cat"]
    with pytest.raises(yoloprep.YoloprepError, match="any of blurry, pet could be the class"):
        build(via((box, {"blurry": "no", "pet": "cat"})))


def task(*values, image="/data/local-files/?d=set%2Fa.jpg", **annotation):
    results = [{"original_width": 64, "original_height": 48, **each} for each in values]
    return {"data": {"image": image}, "annotations": [{"result": results, **annotation}]}


def test_a_label_studio_brush(build):
    """Words of 8 bits, and lengths of 16. The patch's first row is written as different words, and the rest as runs."""

    def run(value, length):
        return f"100{length - 1:016b}{value:08b}"

    before = 4 * (5 * 64 + 10)
    bits = f"{4 * 64 * 48:032b}{7:05b}{'1111' * 4}" + run(0, before) + f"000{7:016b}" + "00000001" * 8
    bits += run(0, 4 * 63) + run(255, 8) + run(0, 4 * 64 * 48 - before - 4 * 67)
    packed = np.packbits(list(map(int, bits))).tolist()
    assert_is_the_patch(
        build({"tasks.json": json.dumps([task({"value": {"rle": packed, "brushlabels": ["cat"]}})])})[1]
    )


def test_label_studios_regions_of_two_results_its_keypoints_and_its_skipped_tasks(build):
    box = {"x": 25, "y": 25, "width": 50, "height": 25}
    point = {"parentID": "r", "value": {"x": 50, "y": 75, "width": 0.3, "keypointlabels": ["paw"]}}
    done = task({"id": "r", "value": box}, {"id": "r", "value": box | {"labels": ["cat"]}}, point)
    info, sample = build({"b.jpg": 1, "tasks.json": json.dumps([done, task(image="b.jpg", was_cancelled=True)])})
    assert (sample["boxes"], keypoints_of(sample)) == ([[16, 12, 48, 24]], [[32, 36, 2]])
    assert (info["splits"]["train"]["images"], info["findings"]["image-unfinished"]) == (1, 1)


def test_label_studios_json_min(build):
    value = {
        "x": 25,
        "y": 25,
        "width": 50,
        "height": 25,
        "rectanglelabels": ["cat"],
        "original_width": 64,
        "original_height": 48,
    }
    assert build({"min.json": json.dumps([{"image": "s3://b/a.jpg", "label": [value]}])})[1]["boxes"] == [
        [16, 12, 48, 24]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffXMax;Class;YMin;FileName;XMin;YMax\r\n48,0;cat;12;a.jpg;16;24\r\n;;;;;\r\n",
        "Export of Monday\n\nsep=\t\nimage\txmin\tymin\txmax\tymax\tlabel\n a.jpg \t16\t12\t48\t24\tcat",
        '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",16,12,"48,0",24,"cat"',
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\ncat,16,12,32,12,a.jpg,64,48",
        "a.jpg,16,12,48,24,cat",
    ],
)
def test_a_csv_as_spreadsheets_and_tools_save_it(build, text):
    info, sample = build({"boxes.csv": text}, strict=True)
    assert (info["names"], sample["boxes"]) == (["cat"], [[16, 12, 48, 24]])


def test_regions_to_ignore_are_left_out_with_a_note(build):
    info, sample = build({"a.txt": "1,1,9,9,0,0,0,0\n16,12,32,12,1,4,0,1,\n"})
    assert (info["names"][sample["classes"][0]], info["findings"]) == ("car", {"box-ignored": 1})
    info, sample = build({"a.txt": f"DontCare -1 -1 -10 1 1 9 9{' -1' * 7}\nCar 0 0 0 16 12 48 24{' 1' * 7}"})
    assert (info["names"], sample["boxes"], info["findings"]) == (["Car"], [[16, 12, 48, 24]], {"box-ignored": 1})


@pytest.mark.parametrize(
    ("classes", "names", "findings"),
    [
        (["10", "2"], ["2", "10"], {}),
        (["A", "0", "a"], ["0", "A", "a"], {}),
        (["nut", "Nut."], ["Nut.", "nut"], {"class-lookalike": 1}),
    ],
)
def test_a_csvs_classes_are_names(build, classes, names, findings):
    rows = "".join(f"a.jpg,{name},1,1,{9 + 9 * at},9\n" for at, name in enumerate(classes))
    info, sample = build({"boxes.csv": f"filename,class,xmin,ymin,xmax,ymax\n{rows}Total,,3,3,27,27"})
    assert (info["names"], info["findings"]) == (names, findings)
    assert [names[each] for each in sample["classes"]] == classes


def test_an_empty_labelme_file_is_a_failed_save(build):
    info, _ = build(labelme(("rectangle", "cat", [[20, 20], [2, 2]])) | {"b.jpg": 1, "b.json": ""})
    assert info["findings"] == {"label-malformed": 1}


def test_roboflows_polygon_in_voc(build):
    box = "<bndbox><xmin>16</xmin><xmax>48</xmax><ymin>12</ymin><ymax>24</ymax></bndbox>"
    polygon = "<polygon><x1>16</x1><y1>12</y1><x2>48</x2><y2>12</y2><x3>32</x3><y3>24</y3></polygon>"
    info, sample = build({"a.xml": f"<annotation><object><name>cat</name>{box}{polygon}</object></annotation>"})
    assert (info["task"], sample["polygons"]) == ("segment", [[0.25, 0.25, 0.75, 0.25, 0.5, 0.5]])


def test_points_that_have_only_their_order_are_one_object(build):
    _, sample = build(cvat('<points label="cat" points="30,20;10,8"/>'))
    assert (sample["boxes"], keypoints_of(sample)) == ([[10, 8, 30, 20]], [[30, 20, 2], [10, 8, 2]])
