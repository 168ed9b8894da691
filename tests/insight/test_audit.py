import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloprep
from tests.conftest import ROOT
from tests.making import ROW, encoded, findings_of, noise, plain_files, samples_of, snapshot, write
from tests.tools import planting
from yoloprep.cli.main import main

NAMES = ["cat", "dog", "bird"]
IMAGES = 40


def rows_of(image):
    """Three small objects, far apart, which vary a little from image to image."""
    side = 0.1 + 0.002 * (image % 7)
    corners = [(0.1 + 0.3 * kind, 0.1 + 0.25 * ((image + kind) % 3)) for kind in range(3)]
    return np.array([(kind, x, y, x + side, y + side) for kind, (x, y) in enumerate(corners)])


def dataset(changes=()):
    files = {f"images/{image}.jpg": image for image in range(IMAGES)}
    labels = {f"labels/{image}.txt": planting.as_text(rows_of(image)) for image in range(IMAGES)}
    return files | labels | {"classes.txt": "\n".join(NAMES)} | dict(changes)


def with_row(image, row):
    return {f"labels/{image}.txt": planting.as_text(rows_of(image)) + row}


def built(root, files, **options):
    yoloprep.build(write(root / "data", files), root / "cache", img_size=64, **options)
    return root / "cache"


def first_suspects(result, count):
    return {(Path(each["path"]).stem, each["kind"]) for each in result["suspects"][:count]}


def test_the_labels_alone_show_these_faults_and_none_is_repaired(tmp_path):
    first_box = rows_of(1)[:1]
    changes = {
        **with_row(1, planting.as_text(first_box + np.array([0, 0.001, 0.001, 0.001, 0.001]))),
        **with_row(2, planting.as_text(rows_of(2)[:1] + np.array([1, 0, 0, 0, 0]))),
        **with_row(3, "0 0.5 0.5 1 1"),
        **with_row(4, "0 0.5 0.9 0.01 0.01"),
        **with_row(5, "0 0.5 0.9 0.5 0.02"),
        "images/twin.jpg": encoded(noise(6)),
        "labels/twin.txt": planting.as_text(rows_of(6)[:2]),
    }
    cache = built(tmp_path, dataset(changes))
    assert sum(len(sample["classes"]) for sample in samples_of(cache)) == 3 * IMAGES + 7
    assert {(Path(each["file"]).name, each["line"], each["code"]) for each in findings_of(cache)} == {
        ("1.txt", 4, "box-near-repeat"),
        ("2.txt", 4, "box-two-classes"),
        ("3.txt", 4, "box-whole-image"),
        ("twin.jpg", None, "duplicate-exact"),
        ("twin.jpg", None, "twins-disagree"),
    }
    before = snapshot(tmp_path)
    result = yoloprep.audit(cache)
    kinds = ["near-repeat", "two-classes", "whole-image", "odd-size", "odd-shape", "twins-disagree"]
    assert result["total"] == 6 and first_suspects(result, 6) == set(zip("123456", kinds, strict=True))
    scores = [each["score"] for each in result["suspects"]]
    assert scores == sorted(scores, reverse=True) and snapshot(tmp_path) == before
    twins = next(each for each in result["suspects"] if each["twin"])
    assert (twins["label"]["name"], twins["label"]["line"]) == ("bird", 3) and "3 boxes against 2" in twins["reason"]


def test_what_only_looks_like_a_fault_is_none(tmp_path):
    bars = "0 0.1 0.1 0.2 0.1 0.9 0.9 0.8 0.9\n0 0.9 0.1 0.8 0.1 0.1 0.9 0.2 0.9"
    road = "0 0 0 0.3 0 1 1 0.7 1"
    neighbours = "0 0.5 0.5 0.502 0.5 0.502 0.502 0.5 0.502\n0 0.501 0.5 0.503 0.5 0.503 0.502 0.501 0.502"
    files = {"train/images/a_jpg.rf.01.jpg": 0, "train/labels/a_jpg.rf.01.txt": bars}
    files |= {"valid/images/a_jpg.rf.02.jpg": 1, "valid/labels/a_jpg.rf.02.txt": road}  # an augmented copy
    files |= {"train/images/b.jpg": 2, "train/labels/b.txt": neighbours}
    files |= {"test/images/unlabelled.jpg": 2}
    cache = built(tmp_path, files, task="segment")
    assert yoloprep.info(cache)["findings"] == {"split-leak": 2, "label-missing": 1}
    assert not yoloprep.audit(cache)["suspects"]


def test_a_pile_of_boxes_costs_one_finding_each(tmp_path):
    rows = "".join(f"0 {0.5 + number * 1e-7} 0.5 0.2 0.2\n" for number in range(50_000))
    cache = built(tmp_path, plain_files(2) | {"labels/0.txt": rows})
    assert yoloprep.info(cache)["findings"] == {"box-near-repeat": 49_999}
    assert yoloprep.audit(cache, count=1)["kinds"]["near-repeat"]["suspects"] == 49_999


FAULTS = {("1", "missing"), ("2", "wrong-class"), ("3", "loose"), ("4", "on-nothing")}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    labels = {1: rows_of(1)[1:], 2: rows_of(2), 3: rows_of(3), 4: [*rows_of(4), (1, 0.4, 0.85, 0.5, 0.95)]}
    labels[2][0, 0] = 1
    labels[3][1, 3:] += 0.05
    changes = {f"labels/{image}.txt": planting.as_text(rows) for image, rows in labels.items()}
    return built(tmp_path_factory.mktemp("faulty"), dataset(changes))


def predicted():
    rng = np.random.default_rng(0)
    return [
        np.array([(kind, *planting.jittered(np.array(box), 0.02, rng), rng.uniform(0.8, 0.95)) for kind, *box in rows])
        for rows in map(rows_of, range(IMAGES))
    ]


def as_results(image_id=lambda image: image, category_id=lambda kind: kind + 1, scale=(64, 48, 64, 48), **keys):
    return [
        {
            "image_id": image_id(image),
            "category_id": category_id(int(kind)),
            "bbox": np.multiply([x1, y1, x2 - x1, y2 - y1], scale).tolist(),
            "score": score,
        }
        | {key: value.format(image) for key, value in keys.items()}
        for image, rows in enumerate(predicted())
        for kind, x1, y1, x2, y2, score in rows.tolist()
    ]


def as_json(results):
    return {"predictions.json": json.dumps(results)}


def as_texts(row_text, folder=""):
    return {
        f"{folder}{image}.txt": "".join(row_text(*row) + "\n" for row in rows) for image, rows in enumerate(predicted())
    }


def box_text(*row):
    return planting.as_text([row]).strip()


def with_corners(result):
    x, y, width, height = result.pop("bbox")
    return result | {"poly": [x, y, x + width, y, x + width, y + height, x, y + height]}


FORMS = {
    "a run's labels": as_texts(box_text, "labels/"),
    "track ids": as_texts(lambda *row: f"{box_text(*row)} 7"),
    "polygons": as_texts(lambda kind, x1, y1, x2, y2, score: f"{kind:.0f} {x1} {y1} {x2} {y1} {x1} {y2} {score}"),
    "classes from 1": as_json(as_results()),
    "classes from 0": as_json(as_results(category_id=int)),
    "classes by name": as_json(as_results(category_id=NAMES.__getitem__)),
    "ids as text": as_json(as_results(image_id="{:05}".format)),
    "file names": as_json(as_results(image_id=lambda image: image + 1, file_name="C:\\data\\{}.JPG")),
    "oriented boxes": as_json(list(map(with_corners, as_results()))),
    "UTF-16": {"predictions.json": json.dumps(as_results()).encode("utf-16")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_predictions_shows_the_planted_faults(faulty, tmp_path, form):
    result = yoloprep.audit(faulty, predictions=write(tmp_path, FORMS[form]))
    assert first_suspects(result, 4) == FAULTS and result["predictions"]["count"] == 3 * IMAGES
    assert all(each["score"] < 0.1 for each in result["suspects"][4:])
    wrong = next(each for each in result["suspects"] if each["kind"] == "wrong-class")
    assert (wrong["label"]["name"], wrong["label"]["line"], wrong["prediction"]["name"]) == ("dog", 1, "cat")
    assert wrong["label_path"].endswith("labels/2.txt")


def pose_text(kpt_shape, ending="{score:g}"):
    """As Ultralytics' save_txt: the box, each keypoint with its own confidence if it has one, and then the ending."""
    count, dimensions = kpt_shape

    def row_text(kind, x1, y1, x2, y2, score):
        points = np.linspace((x1, y1, 1), (x2, y2, 0.01), count)[:, :dimensions]
        numbers = " ".join(f"{value:g}" for value in points.ravel())
        return f"{box_text(kind, x1, y1, x2, y2)} {numbers} {ending.format(score=score)}"

    return row_text


def outline_text(kind, x1, y1, x2, y2, score):
    """Their lengths vary, and some are those of a pose's row."""
    points = [(x1, y1), (x2, y1), *np.linspace((x2, y2), (x1, y2), 15 + int(1000 * score) % 14)]
    return f"{kind:.0f} {' '.join(f'{value:g}' for value in np.ravel(points))} {score:g}"


@pytest.fixture(scope="module")
def caches_by_task(faulty, tmp_path_factory):
    """The same faults, also among poses of 17 keypoints."""
    labels = {
        f"labels/{path.name}": "".join(row + " 0 0 0" * 17 + "\n" for row in path.read_text().splitlines())
        for path in faulty.parent.glob("data/labels/*.txt")
    }
    return {"detect": faulty, "pose": built(tmp_path_factory.mktemp("poses"), dataset(labels), kpt_shape="17,3")}


LONG_ROWS = {
    "poses": ("pose", pose_text((17, 3))),
    "tracked poses": ("pose", pose_text((17, 3), "{score:g} 1")),
    "poses with no visibility": ("pose", pose_text((17, 2))),
    "poses of other keypoints": ("pose", pose_text((24, 3))),
    "outlines against poses": ("pose", outline_text),
    "poses against boxes": ("detect", pose_text((17, 3))),
    "tracked poses against boxes": ("detect", pose_text((12, 2), "{score:g} 7")),
}


@pytest.mark.parametrize("case", LONG_ROWS)
def test_poses_and_outlines_are_read_as_their_boxes_whatever_the_cache_holds(caches_by_task, tmp_path, case):
    task, row_text = LONG_ROWS[case]
    result = yoloprep.audit(caches_by_task[task], predictions=write(tmp_path / "long", as_texts(row_text)))
    of_boxes = yoloprep.audit(caches_by_task[task], predictions=write(tmp_path / "boxes", as_texts(box_text)))
    assert first_suspects(result, 4) == FAULTS and result["predictions"]["count"] == 3 * IMAGES
    scores = [each["score"] for each in result["suspects"]]
    assert scores == pytest.approx([each["score"] for each in of_boxes["suspects"]], abs=0.001)


@pytest.mark.parametrize("task", ["pose", "detect"])
def test_a_keypoints_confidence_is_not_taken_for_the_objects(caches_by_task, tmp_path, task):
    with pytest.raises(yoloprep.YoloprepError, match=r"0\.txt:1 is not a prediction.*save_conf"):
        yoloprep.audit(caches_by_task[task], predictions=write(tmp_path, as_texts(pose_text((17, 3), ending=""))))


def test_a_model_with_classes_of_its_own(faulty, tmp_path):
    results = as_results(category_id=[3, 0, 2].__getitem__)
    path = write(tmp_path, as_json(results))
    result = yoloprep.audit(faulty, predictions=path, names="dog,cow,owl,cat")
    assert first_suspects(result, 4) == FAULTS and len(result["suspects"]) == 4  # no bird is a box on nothing
    assert result["predictions"]["left_out"] == {"of a class that the cache lacks": IMAGES}


def test_source_ids_are_told_from_numeric_names_and_crowds_are_no_missing_labels(tmp_path):
    truth = as_results(image_id=lambda image: (image + 1) % IMAGES, category_id=[7, 9, 20].__getitem__)
    annotations = [each | {"id": number + 100} for number, each in enumerate(truth)][1:]
    annotations[5]["iscrowd"] = 1
    annotations[10]["category_id"] = 7
    document = {
        "images": [{"id": (image + 1) % IMAGES, "file_name": f"{image}.jpg"} for image in range(IMAGES)],
        "categories": [{"id": id, "name": name} for id, name in zip([7, 9, 20], NAMES, strict=True)],
        "annotations": annotations,
    }
    cache = built(tmp_path, {f"{image}.jpg": image for image in range(IMAGES)} | {"coco.json": json.dumps(document)})
    result = yoloprep.audit(cache, predictions=write(tmp_path / "run", as_json(truth)))
    assert first_suspects(result, 9) == {("0", "missing"), ("3", "wrong-class")}
    assert [each["label"]["id"] for each in result["suspects"] if each["label"]] == ["111"]


def test_images_that_the_model_never_saw_have_no_boxes_on_nothing(faulty, tmp_path, capsys):
    half = {name: text for name, text in as_texts(box_text).items() if int(name[:-4]) < IMAGES / 2}
    assert (
        main(["audit", str(faulty), "--predictions", str(write(tmp_path, half | {"stray.txt": "0 .5 .5 .1 .1 .9"}))])
        == 0
    )
    printed = capsys.readouterr().out
    assert printed.startswith("4 suspects among 120 boxes in 40 images") and "labels/2.txt:1" in printed
    assert "20 images had none" in printed and "1 prediction of an image that the cache lacks" in printed


def test_splits_with_the_same_names(tmp_path):
    files = {name.replace("/", "/val/"): content for name, content in dataset(with_row(4, ROW)).items()}
    cache = built(
        tmp_path, files | plain_files(IMAGES, "train") | {f"images/train/{n}.jpg": 100 + n for n in range(IMAGES)}
    )
    predictions = write(tmp_path / "run", as_texts(box_text))
    (suspect,) = yoloprep.audit(cache, split="val", predictions=predictions)["suspects"]
    assert suspect["path"].endswith("val/4.jpg")
    with pytest.raises(yoloprep.YoloprepError, match="Pass --split val"):
        yoloprep.audit(cache, split="train", predictions=predictions)


def test_tiles_go_by_the_names_that_an_export_gives_them(tmp_path):
    files = {f"images/{n}.jpg": encoded(noise(n, 128, 64)) for n in range(2)}
    cache = built(
        tmp_path, files | {f"labels/{n}.txt": "0 0.25 0.5 0.2 0.4" for n in range(2)}, tile=64, tile_overlap=0
    )
    seen = "0 0.5 0.5 0.4 0.4 0.95"
    predictions = write(tmp_path / "run", {"0__0_0.txt": seen, "1__0_0.txt": seen, "1__64_0.txt": seen})
    (suspect,) = yoloprep.audit(cache, tmp_path / "audit.html", predictions=predictions)["suspects"]
    assert (suspect["kind"], suspect["crop"][:2]) == ("missing", [64, 0])


MISFITS = {
    "other images": (as_json(as_results(image_id="photo{}".format)), "does not match the cache's images.*photo0"),
    "normalised": (as_json(as_results(scale=1)), "does not fit the cache's labels.*pixels"),
    "more classes": (as_json(as_results(category_id=lambda kind: 30 * kind)), "has the classes 60, 30, 0.*--names"),
    "another order": (as_json(as_results(category_id=[1, 2, 0].__getitem__)), "another order.*--names"),
    "labels": (as_json({"images": [], "annotations": []}), "is not COCO results"),
    "no score": (as_json([{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}]), "is not COCO results.*score"),
    "no box": (as_json([{"image_id": 1, "category_id": 1, "score": 1}]), "has no bbox"),
    "cut off": ({"predictions.json": json.dumps(as_results())[:999]}, "is not COCO results"),
    "empty": (as_json([]), "holds no predictions"),
    "no text": ({"1.jpg": 1}, "holds no predictions.*save_txt"),
    "no confidence": ({"1.txt": ROW}, r"1\.txt:1 is not a prediction.*save_conf"),
    "a polygon with none": ({"1.txt": "0 .1 .1 .5 .1 .5 .5 .1 .5"}, "save_conf"),
    "words": ({"1.txt": "0 .5 .5 .1 .1 .9\ncat 0.9 1 2 3 4"}, r"1\.txt:2 is not a prediction"),
}


@pytest.mark.parametrize("case", MISFITS)
def test_predictions_that_do_not_fit_get_a_message(faulty, tmp_path, case):
    files, message = MISFITS[case]
    with pytest.raises(yoloprep.YoloprepError, match=message):
        yoloprep.audit(faulty, predictions=write(tmp_path, files))


@pytest.mark.filterwarnings("error")
def test_any_predictions_give_suspects_or_a_message(faulty, tmp_path):
    numbers = st.sampled_from([0, 1, 2, 0.5, 0.15, 0.1, -1, 1e30, 1e300, 1e-30])
    ids = st.sampled_from([0, 1, 2, "1", "", 10**30, -1])
    result = st.fixed_dictionaries(
        {"image_id": ids, "category_id": ids, "bbox": st.lists(numbers, min_size=4, max_size=4), "score": numbers}
    )
    rows = st.lists(st.lists(numbers, min_size=5, max_size=9).map(lambda row: " ".join(map(str, row))), max_size=3)

    @given(st.lists(result, max_size=3).map(as_json) | rows.map(lambda rows: {"1.txt": "\n".join(rows)}))
    def audit_any(files):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        try:
            json.dumps(yoloprep.audit(faulty, predictions=write(tmp_path / "run", files)), allow_nan=False)
        except yoloprep.YoloprepError as error:
            assert "run" in str(error)

    audit_any()


def test_a_cache_of_format_1_and_one_with_no_boxes(tmp_path):
    cache = shutil.copytree(ROOT / "tests/cache/format-1-shapes/cache", tmp_path / "old")
    assert yoloprep.audit(cache, tmp_path / "audit.html")["boxes"] == 11
    yoloprep.build([], tmp_path / "bare", test=write(tmp_path / "data", {"0.jpg": 0}), names="cat")
    predictions = write(tmp_path / "run", {"0.txt": "0 .5 .5 .1 .1 .9"})
    result = yoloprep.audit(tmp_path / "bare", tmp_path / "audit.html", predictions=predictions)
    assert (result["total"], result["predictions"]["left_out"]) == (0, {"in a split that has no labels": 1})
    assert "0 boxes" in Path(yoloprep.report(tmp_path / "bare", tmp_path / "report.html")).read_text("utf-8")


def test_it_beats_the_plain_rule_on_real_labels(real_data, tmp_path):
    yoloprep.build(real_data / "voc-bccd", tmp_path / "clean", img_size=32)
    ours = plain = 0
    for seed in range(2):
        planted = planting.plant(tmp_path / "clean", tmp_path / str(seed), seed)
        predictions = planting.simulated_predictions(planted, seed)
        folder = planting.write_predictions(tmp_path / f"{seed}/run", predictions)
        ours += planting.found_among_the_first(planted, planting.audit_ranking(planted, folder))
        plain += planting.found_among_the_first(planted, planting.plain_ranking(planted, predictions))
    assert ours > plain > 40
