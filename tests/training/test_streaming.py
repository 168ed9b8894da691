"""Encoded shards, the windowed order, and buckets."""

import logging
import os
import shutil
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import simplejpeg
from PIL import Image

import yoloprep
from tests.making import (
    ROW,
    capped,
    encoded,
    manifest_of,
    noise,
    pixels_of,
    plain_files,
    run_python,
    same_batches,
    samples_of,
    write,
)
from tests.systems import not_on_windows
from tests.training.test_order import ranks, samples
from yoloprep import Augment, YoloprepError, create_dataloader
from yoloprep.building import planning
from yoloprep.storage.locks import LockableFile
from yoloprep.training import budgets

SMALL_POOL = 3 * 64 * 48 * 100  # bytes: a hundred images
WINDOWED = {"augment": Augment(), "memory_budget": SMALL_POOL}


def sorted_by_class(first, count, classes):
    labels = {
        f"labels/{n:05}.txt": f"{classes[(n - first) * len(classes) // count]}{ROW[1:]}"
        for n in range(first, first + count)
    }
    return labels | {
        f"images/{n:05}.jpg": encoded(noise(n, *[(64, 48), (48, 64)][n % 2])) for n in range(first, first + count)
    }


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """1,600 images in 100 shards. The first build had classes 0 to 2 in order, and each later one added a class."""
    root = tmp_path_factory.mktemp("grown")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "SHARD_IMAGES", 16)
        for first, count, classes in ((0, 960, [0, 1, 2]), (960, 320, [3]), (1280, 256, [4]), (1536, 64, [5])):
            yoloprep.build(
                write(root / "data", sorted_by_class(first, count, classes)),
                root / "cache",
                img_size=64,
                pixels="jpeg",
                workers=2,
            )
    return root / "cache"


def paths(*loaders):
    return Counter(path for loader in loaders for batch in loader for path in batch.paths)


def test_a_jpeg_keeps_its_bytes_unless_its_pixels_change(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    kept = {"a.jpg": encoded(noise()), "b.jpg": encoded(noise().convert("L"))}
    changed = {
        "c.jpg": encoded(noise(0, 128, 96)),
        "d.jpg": encoded(noise(), exif=exif),
        "e.png": encoded(noise(), "PNG"),
        "f.jpg": encoded(noise().convert("CMYK")),
    }
    data = write(tmp_path / "data", kept | changed | {"a.txt": ROW})
    for pixels in ("npy", "jpeg"):
        yoloprep.build(data, tmp_path / pixels, img_size=64, pixels=pixels)
    for raw, stored, sample in zip(
        samples_of(tmp_path / "npy"),
        samples_of(tmp_path / "jpeg"),
        yoloprep.ShardDataset(tmp_path / "jpeg"),
        strict=True,
    ):
        error = np.abs(pixels_of(raw).astype(int) - pixels_of(stored)).mean()
        assert (stored["jpeg"], error) == (kept[name], 0) if (name := Path(raw["path"]).name) in kept else 0 < error < 2
        assert np.array_equal(sample.image.permute(1, 2, 0)[8:56], pixels_of(stored))
    assert (
        yoloprep.build(data, tmp_path / "jpeg", img_size=64, pixels="jpeg", jpeg_quality=50)["changes"]["decoded"] == 4
    )
    assert yoloprep.build(data, tmp_path / "jpeg", img_size=64)["changes"]["decoded"] == 6


def test_encoded_raw_and_mixed_caches_give_the_same_batches_in_the_same_order(tmp_path):
    data = write(tmp_path / "data", plain_files(20))
    npy, jpeg = (tmp_path / pixels for pixels in ("npy", "jpeg"))
    for cache in (npy, jpeg):
        yoloprep.build(data, cache, img_size=64, pixels=cache.name)
    for one, other in ((npy, jpeg), ([npy, npy], [npy, jpeg])):
        assert same_batches(
            *(create_dataloader(each, augment=Augment(mixup=0.5), order="global") for each in (one, other))
        )


def test_encoded_shards_are_compacted_and_mended(tmp_path):
    data = write(tmp_path / "data", plain_files(40))
    yoloprep.build(data, cache := tmp_path / "cache", img_size=64, pixels="jpeg", workers=2)
    index = pq.read_table(cache / manifest_of(cache)["splits"]["train"]["index"][0])
    for path in index.sort_by("shard")["path"].to_pylist()[2:-3]:  # some of each shard stay
        os.unlink(path)
    yoloprep.build(data, cache, img_size=64, pixels="jpeg")
    before = list(create_dataloader(cache, workers=0))
    assert yoloprep.clean(cache)["compacted_shards"] == 2 and same_batches(create_dataloader(cache), before)
    shard = max(cache.glob("shards/*"), key=lambda path: path.stat().st_mtime_ns)
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(YoloprepError, match="is damaged"):
        list(create_dataloader(cache))
    assert (
        yoloprep.verify_cache(cache)["damaged"]
        and yoloprep.build(data, cache, img_size=64, pixels="jpeg")["changes"]["decoded"] == 5
    )


@pytest.mark.parametrize("rect", [False, True])
def test_each_image_is_the_main_tile_once_and_decoded_about_once(grown, monkeypatch, rect):
    decoded_into = []
    decode = simplejpeg.decode_jpeg

    def watched(data, buffer, **options):
        decoded_into.append(weakref.ref(buffer.base))
        return decode(data, buffer=buffer, **options)

    monkeypatch.setattr(simplejpeg, "decode_jpeg", watched)
    loader = create_dataloader(grown, batch_size=8, rect=rect, stride=16, workers=2, **WINDOWED)
    first = list(loader)
    assert list(paths(first).values()) == [1] * 1600
    assert 1600 <= len(decoded_into) < 1.02 * 1600
    assert sum(memory() is not None for memory in decoded_into) <= 100
    assert same_batches(
        first, create_dataloader(grown, batch_size=8, rect=rect, stride=16, workers=0, **WINDOWED)
    ) and not same_batches(first, loader)
    assert loader.padding()["padding"] < (0.15 if rect else 0.26)


def test_batches_are_as_mixed_as_under_a_global_shuffle(grown):
    """The measure is the mean number of classes in a batch."""

    def mixing(order):
        loader = create_dataloader(grown, shuffle=True, order=order)
        return np.mean([len(batch.targets[:, 1].unique()) for _ in range(3) for batch in loader])

    assert mixing("window") > 0.96 * mixing("global")


@pytest.mark.parametrize("options", [{}, {"rect": True}, {"image_weights": True}, {"repeat_threshold": 0.5}])
def test_ranks_share_an_epoch_and_its_shards_and_resume(grown, options):
    options |= WINDOWED
    whole, loaders = paths(*ranks(grown, 1, 16, **options)), ranks(grown, 3, 16, **options)
    runs = list(map(iter, loaders))
    begun = [[next(run) for _ in range(7)] for run in runs]
    state, rest = loaders[0].state_dict(), list(map(list, runs))
    assert paths(*begun, *rest) == whole and {7 + len(each) for each in rest} == set(map(len, loaders))
    shard_of = dict(zip(loaders[0].dataset.catalog.paths, loaders[0].dataset.catalog.shards, strict=True))
    assert sum(len({shard_of[path] for path in paths(*each)}) for each in zip(begun, rest, strict=True)) <= 102

    options["memory_budget"] *= 3  # the state's window is what counts
    same, fewer = ranks(grown, 3, 16, **options), ranks(grown, 2, 16, **options)
    for loader in same + fewer:
        loader.load_state_dict(state)
    assert all(map(same_batches, same, rest)) and paths(*fewer) == paths(*rest)


def test_a_raw_cache_larger_than_memory_is_windowed_and_says_so(painted_cache, monkeypatch, caplog):
    expected = samples(create_dataloader(painted_cache))
    monkeypatch.setattr(budgets, "usable_memory", lambda: 10**6)
    with caplog.at_level(logging.INFO, "yoloprep"):
        loader = create_dataloader(painted_cache, shuffle=True)
    assert "larger than memory" in caplog.text and loader.state_dict()["window"] and samples(loader) == expected


@pytest.fixture
def remote(s3, grown, tmp_path):
    """Gives loaders over a copy of the cache in the bucket, which share one folder."""
    shutil.copytree(grown, s3.bucket / "cache")
    s3.shard_bytes = sum(path.stat().st_size for path in grown.glob("shards/*"))
    s3.downloads = lambda: [key for method, key in s3.requests if method == "GET" and "/shards/" in key]
    return lambda **options: create_dataloader("s3://bin/cache", download_dir=tmp_path / "shards", **options)


def test_what_fits_is_downloaded_once_for_all_ranks_and_epochs(s3, remote, grown):
    loaders = [remote(rank=rank, world_size=2, **WINDOWED) for rank in range(2)]
    for _ in range(2):
        assert sum(len(batch.paths) for batches in zip(*loaders, strict=True) for batch in batches) == 1600
    assert len(s3.downloads()) == 100 and same_batches(remote(**WINDOWED), create_dataloader(grown, **WINDOWED))


@pytest.mark.parametrize("options", [WINDOWED, WINDOWED | {"rect": True}, {"rect": True}])
def test_a_cache_five_times_the_budget_streams_within_it(s3, remote, tmp_path, options):
    budget, seen = s3.shard_bytes // 5, Counter()
    for batch in remote(disk_budget=budget, batch_size=4, workers=2, **options):
        seen.update(batch.paths)
        with LockableFile(f"{tmp_path}/shards/yoloprep.lock") as lock:
            lock.wait_for_lock(shared=True)
            assert sum(path.stat().st_size for path in tmp_path.glob("shards/*")) <= budget
    assert list(seen.values()) == [1] * 1600 and len(s3.downloads()) <= 110


def test_too_small_a_budget_is_refused_with_the_size_needed(s3, remote):
    for name, value in (("disk_budget", "50kB"), ("memory_budget", 1000)):
        with pytest.raises(YoloprepError, match=rf"{name} is .*needs at least (\d+ kB)") as refusal:
            remote(**{name: value})
        remote(**{name: str(refusal.value).partition("least ")[2].partition(". ")[0]})
    assert not s3.downloads()


def test_bad_downloads_and_leftovers_do_no_harm(s3, remote, grown, tmp_path):
    names = [path.name for path in grown.glob("shards/*")]
    write(tmp_path / "shards", {f"{names[0]}.part": "half", f"{'0' * 32}.npy.part": "half", "mine.txt": "x"})
    faults = {f"bin/cache/shards/{name}": ["corrupt", 503, "drop"] for name in names[:5]}
    s3.fault = lambda method, key: faults[key].pop() if method == "GET" and faults.get(key) else None
    assert same_batches(remote(), create_dataloader(grown)) and not any(faults.values())
    assert not list(tmp_path.glob("shards/*.part")) and (tmp_path / "shards/mine.txt").exists()

    shutil.rmtree(tmp_path / "shards")
    s3.fault = lambda method, key: "corrupt" if method == "GET" and key.endswith(names[0]) else None
    with pytest.raises(YoloprepError, match="checksum is wrong"):
        list(remote())


@not_on_windows("Windows has no such limit")
def test_more_shards_than_file_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "SHARD_IMAGES", 1)
    yoloprep.build(write(tmp_path / "data", plain_files(150)), tmp_path / "cache", img_size=16)
    script = (
        "import sys, yoloprep; print(len(list(yoloprep.create_dataloader(sys.argv[1], augment=yoloprep.Augment()))))"
    )
    done = run_python("-c", script, tmp_path / "cache", preexec_fn=capped(NOFILE=64))
    assert done.stdout == "10\n", done.stderr
