import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import yoloprep
from tests.making import ROW, encoded, noise, plain_files, write
from yoloprep.verify.duplicates import Hashes, Twins, find_twins


def twins(source):
    found = [
        each
        for each in yoloprep.check(source, max_rejected=999)["details"]
        if each["code"].startswith(("dup", "split-leak"))
    ]
    return {
        (each["code"], *(each[key].removeprefix(f"{source}/images/") for key in ("file", "before"))) for each in found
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


def test_a_crowd_of_look_alikes_gives_pairs_in_proportion():
    rng, count = np.random.default_rng(0), 20_000
    pictures = np.tile(rng.integers(1, 2**63, 4, np.uint64), (count, 1))
    pictures[count // 2 :, 3] ^= np.arange(count // 2, dtype=np.uint64)
    twins = find_twins(Hashes(np.frombuffer(rng.bytes(16 * count), "S16"), pictures, np.zeros((count, 8))))
    assert len(twins.near) < 100 * count and not twins.families().any()


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_families_are_the_connected_components(pairs):
    from scipy.sparse import coo_array, csgraph

    pairs = np.array(pairs, int).reshape(-1, 2)
    labels = csgraph.connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (20, 20)))[1]
    assert Twins(np.arange(20), np.arange(20), pairs).families().tolist() == list(map(labels.tolist().index, labels))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1), st.booleans()), min_size=1, max_size=12))
def test_every_image_with_an_earlier_twin_gets_a_true_one(images):
    """Pictures lie on a line, 20 bits apart, so only neighbours are near. Each comes in two files."""
    bits = np.array([[1] * 128 + [at < 20 * place for at in range(128)] for place, _, _ in images], np.uint8)
    contents = np.array([b"%d %d" % image[:2] for image in images], "S16")
    twins = find_twins(Hashes(contents, np.packbits(bits, axis=1).view(np.uint64), np.zeros((len(images), 8))))
    for at, twin in enumerate(twins.earlier(np.array([image[2] for image in images]))):
        near = [n for n, other in enumerate(images[:at]) if other[2] and abs(other[0] - images[at][0]) <= 1]
        assert twin in ([n for n in near if images[n][:2] == images[at][:2]] or near or [-1])


def test_a_fixed_cameras_frames_are_twins_only_with_their_small_objects_alike(tmp_path):
    def frame(name, kind, x, quality=95):
        image = noise(0, 320, 240)
        image.paste("red", (x, 100, x + 8, 108))
        row = f"{kind} {(x + 4) / 320} {104 / 240} {8 / 320} {8 / 240}"
        return {f"images/{name}.jpg": encoded(image, quality=quality), f"labels/{name}.txt": row}

    files = frame("train/a", 0, 40) | frame("val/moved", 0, 60) | frame("val/other", 1, 40, 90)
    result = yoloprep.check(write(tmp_path, files | frame("val/copy", 0, 41, 70)))
    assert [(each["code"], each["file"].rpartition("/")[2]) for each in result["details"]] == [
        ("split-leak", "copy.jpg")
    ]
