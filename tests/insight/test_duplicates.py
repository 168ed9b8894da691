from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import yoloprep
from tests.making import ROW, encoded, frame, noise, plain_files, write
from yoloprep.support.components import joined_roots
from yoloprep.verify import duplicates
from yoloprep.verify.duplicates import NO_TWIN, Hashes, Twins


def twins(source):
    found = [
        each
        for each in yoloprep.check(source, max_rejected=999)["details"]
        if each["code"].startswith(("dup", "split-leak"))
    ]
    return {
        (each["code"], *(each[key].removeprefix(f"{source.as_posix()}/images/") for key in ("file", "before")))
        for each in found
    }


def test_duplicates_and_leaks(tmp_path):
    smaller = encoded(noise(1, 48, 36), quality=80)
    copies = {
        "train/same.jpg": 0,
        "train/small.jpg": smaller,
        "val/a.jpg": 2,
        "val/b.jpg": 2,
        "test/c.jpg": smaller,
        "test/d.jpg": 9,
    }
    files = (
        plain_files(3, "train") | plain_files(1, "val", 9) | {f"images/{name}": data for name, data in copies.items()}
    )
    assert twins(write(tmp_path, files)) == {
        ("duplicate-exact", "train/same.jpg", "train/0.jpg"),
        ("duplicate-near", "train/small.jpg", "train/1.jpg"),
        ("duplicate-exact", "val/b.jpg", "val/a.jpg"),
        ("split-leak", "val/a.jpg", "train/2.jpg"),
        ("split-leak", "val/b.jpg", "train/2.jpg"),
        ("split-leak", "test/c.jpg", "train/small.jpg"),
    }


def test_blank_and_flat_images_are_no_twins(tmp_path):
    ramp, rng = Image.linear_gradient("L"), np.random.default_rng(0)
    flat = [Image.new("RGB", (64 + n, 48), (n, n, 9 * n)) for n in range(20)] + [
        ramp,
        ramp.point(lambda v: v // 2),
        ramp.rotate(90),
    ]
    flat += [Image.fromarray(rng.integers(0, 4, (90, 90), np.uint8)) for _ in range(9)]
    assert not twins(
        write(tmp_path, {f"images/{n}.jpg": encoded(image) for n, image in enumerate(flat)} | {"labels/0.txt": ROW})
    )


def test_planted_copies_of_real_photos_are_found_and_nothing_else(real_data, tmp_path):
    files = {}
    for n, path in enumerate(sorted(real_data.glob("coco128/images/*/*.jpg"))):
        image = Image.open(path)
        copy = image.resize(
            [round(side * (0.35, 0.5, 0.8, 1.5)[n % 4]) for side in image.size],
            (Image.LANCZOS, Image.BILINEAR, Image.NEAREST)[n % 3],
        )
        files |= {f"images/train/{n}.jpg": path.read_bytes(), f"images/val/{n}.jpg": encoded(copy, quality=60)}
    found = twins(write(tmp_path, files))
    assert len(found) >= 0.95 * 128 and found <= {("split-leak", f"val/{n}.jpg", f"train/{n}.jpg") for n in range(128)}


def test_shrunk_copies_of_large_photos_are_found(real_data, tmp_path):
    files = {}
    for number, path in enumerate(sorted(real_data.glob("phone-photos/**/*.jpg"))[::2]):
        copy = ImageOps.exif_transpose(Image.open(path))
        copy.thumbnail([(416, 640, 1280)[number % 3]] * 2, (Image.LANCZOS, Image.BILINEAR)[number % 2])
        files |= {
            f"images/train/{number}.jpg": path.read_bytes(),
            f"images/val/{number}.jpg": encoded(copy, quality=70),
        }
    assert len(twins(write(tmp_path, files))) >= 0.95 * len(files) / 2 > 10


def test_real_positions_on_one_chess_board_are_no_twins(real_data, tmp_path):
    yoloprep.build(real_data / "chess-fixed-camera", tmp_path / "cache", img_size=32)
    assert yoloprep.export(tmp_path / "cache", tmp_path / "out", drop_duplicates=True)["images"] >= 55


@pytest.mark.parametrize("img_size", [16, 640])
def test_one_small_object_tells_frames_apart_whatever_their_labels_say(tmp_path, img_size):
    frames = {
        "train/a": frame(40),
        "val/moved": frame(48),
        "val/recoloured": frame(40, colour="blue"),
        "val/gone": frame(-99),
        "val/copy": frame(40, quality=70),
    }
    files = {f"images/{name}.jpg": data for name, data in frames.items()} | {
        f"labels/{name}.txt": ROW for name in frames
    }
    result = yoloprep.check(write(tmp_path, files), img_size=img_size)
    assert [(each["code"], Path(each["file"]).stem) for each in result["details"]] == [("split-leak", "copy")]


def test_roboflows_copies_leak_within_one_set_alone(tmp_path):
    names = ["a/train/images/x_jpg.rf.01", "a/valid/images/x_jpg.rf.02", "a/valid/images/y_jpg.rf.03"]
    names += ["b/train/images/y_jpg.rf.04", "b/valid/images/z_jpg.rf.05"]
    files = {f"{name}.jpg": seed for seed, name in enumerate(names)}
    write(tmp_path, files | {f"{name.replace('images', 'labels')}.txt": ROW for name in names})
    (leak,) = yoloprep.check([tmp_path / "a", tmp_path / "b"])["details"]
    assert (leak["code"], leak["file"], leak["before"]) == (
        "split-leak",
        *(f"{tmp_path.as_posix()}/{names[at]}.jpg" for at in (1, 0)),
    )


def spots(places):
    """Twins among thumbnails of one scene, with a bright spot at each of these places."""
    scene = np.asarray(noise(0, 64, 96).convert("L")) // 2
    rows, columns = np.mgrid[:96, :64]
    thumbnails = [
        scene + (100 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 4)).astype(np.uint8) for x, y in places
    ]
    contents = np.array([b"%d" % number for number in range(len(places))], "S16")
    hashes = Hashes(contents, np.ones((len(places), 4), np.uint64), np.ones((len(places), 2), int))
    return Twins(hashes, lambda images: ((image, thumbnails[image]) for image in images))


def test_copies_are_found_in_a_crowd_with_few_comparisons():
    rng = np.random.default_rng(0)
    places = rng.permutation([(x, y) for x in range(4, 60) for y in range(4, 60)])
    crowd = spots([*places, *(places[:300] + 0.02)])
    with mock.patch.object(duplicates, "show_the_same", wraps=duplicates.show_the_same) as confirming:
        found = crowd.earlier(np.ones(len(places) + 300, bool))
    assert (found[: len(places)] == NO_TWIN).all()
    assert np.mean(found[len(places) :] == np.arange(300)) > 0.95
    assert confirming.call_count <= 2 * len(found)


@settings(max_examples=30)
@given(st.lists(st.floats(10, 11), min_size=1, max_size=60))
def test_an_image_is_dropped_only_for_its_own_twin_and_those_kept_are_none(places):
    chain = spots([(x, 20) for x in places])
    stand_ins = chain.stand_ins()
    is_kept = stand_ins == np.arange(len(places))
    assert is_kept[stand_ins].all()
    assert np.abs(np.subtract(places, np.take(places, stand_ins))).max() < 0.5
    assert (chain.earlier(is_kept) == NO_TWIN).all()


@pytest.mark.parametrize("loss", ["deleted", "damaged"])
def test_twins_are_found_again_when_the_thumbnails_are_lost(tmp_path, loss):
    data = write(tmp_path / "data", plain_files(3) | {"images/copy.jpg": encoded(noise(1), quality=90)})
    cache = tmp_path / "cache"
    findings = yoloprep.build(data, cache, img_size=64)["findings"]
    for path in cache.glob("memo/thumbnails-*"):
        path.unlink() if loss == "deleted" else path.write_bytes(bytes(path.stat().st_size))
    assert yoloprep.export(cache, tmp_path / "out", drop_duplicates=True)["dropped"] == {"train": 1}
    assert yoloprep.rebuild(cache)["findings"] == findings
    yoloprep.verify_cache(cache)
    yoloprep.rebuild(cache)
    assert not yoloprep.verify_cache(cache)["damaged"]
    assert yoloprep.rebuild(cache)["changes"]["decoded"] == 0


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_roots_are_those_of_the_connected_components(pairs):
    from scipy.sparse import coo_array, csgraph

    pairs = np.array(pairs, int).reshape(-1, 2)
    labels = csgraph.connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (20, 20)))[1]
    assert joined_roots(np.arange(20), pairs).tolist() == list(map(labels.tolist().index, labels))
