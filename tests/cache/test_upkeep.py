import json
import os
import re
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import yoloprep
from tests.conftest import ROOT
from tests.making import manifest_of, plain_files, same_batches, samples_of, snapshot, write
from yoloprep.building import planning
from yoloprep.cli.main import main


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Twelve images in three shards. Gives the source, the cache, and a function that builds again."""
    monkeypatch.setattr(planning, "SHARD_IMAGES", 4)
    data, cache = write(tmp_path / "data", plain_files(12)), tmp_path / "cache"

    def build(files=None, **settings):
        return yoloprep.build(write(data, files or {}), cache, **{"img_size": 64, "workers": 1} | settings)

    build()
    return data, cache, build


def shard_bytes(cache):
    return sum(path.stat().st_size - 128 for path in cache.glob("shards/*.npy"))


def test_a_loader_keeps_its_version_through_a_build_and_a_clean(project):
    _, cache, build = project
    loader = yoloprep.create_dataloader(cache, batch_size=4)
    before, old_files = list(loader), set(cache.glob("shards/*"))
    assert build({f"images/{n}.jpg": 50 + n for n in range(12)})["reclaimable_bytes"] > 12 * 64 * 48 * 3
    assert yoloprep.clean(cache)["held_bytes"] > 12 * 64 * 48 * 3 and old_files < set(cache.glob("shards/*"))
    assert same_batches(loader, before) and not same_batches(yoloprep.create_dataloader(cache, batch_size=4), before)
    loader.close()
    del loader
    assert yoloprep.clean(cache)["held_bytes"] == 0 and not old_files & set(cache.glob("shards/*"))


def test_clean_compacts_and_touches_only_our_files(project):
    data, cache, build = project
    shards = pq.read_table(cache / manifest_of(cache)["splits"]["train"]["index"][0])["shard"].to_pylist()
    kept = 0, next(number for number in (1, 10, 11, 2, 3) if shards[(0, 1, 10, 11, 2, 3).index(number)] != shards[0])
    for number in set(range(12)).difference(kept):
        (data / f"images/{number}.jpg").unlink()
    promised = build({"labels/0.txt": "broken"})["reclaimable_bytes"]
    theirs = snapshot(write(cache, {"notes.txt": "x", "shards/mine.npy": "x", "index/mine.parquet": "x"}))
    theirs = {path: value for path, value in theirs.items() if path.stem in ("notes", "mine")}
    before, result = samples_of(cache), yoloprep.clean(cache)
    assert theirs.items() < snapshot(cache).items() and result["freed_bytes"] == pytest.approx(promised, rel=0.2)
    (cache / "shards/mine.npy").unlink()
    assert (
        samples_of(cache) == before
        and shard_bytes(cache) == 2 * 64 * 48 * 3
        and not yoloprep.verify_cache(cache)["damaged"]
    )
    assert yoloprep.clean(cache)["freed_bytes"] == 0

    (data / "images/0.jpg").rename(data / "images/new.jpg")  # the compacted shard is still known by content
    assert build()["changes"]["decoded"] == 0 and len(samples_of(cache)) == 2


def flip_a_bit(path, at=200):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("pattern", "harm", "decoded"),
    [
        ("shards/*", flip_a_bit, 4),
        ("shards/*", lambda path: flip_a_bit(path, 20), 4),
        ("shards/*", lambda path: os.truncate(path, 999), 4),
        ("shards/*", os.unlink, 4),
        ("index/train-*", flip_a_bit, 0),
        ("memo/part-*", flip_a_bit, 0),
    ],
)
def test_verify_finds_damage_and_the_next_build_mends_just_that(project, capsys, pattern, harm, decoded):
    _, cache, build = project
    before, victim = samples_of(cache), next(cache.glob(pattern))
    assert main(["verify", str(cache)]) == 0
    harm(victim)
    assert main(["verify", str(cache)]) == 1 and victim.name in capsys.readouterr().out
    assert not build(dry_run=True)["current"] or "memo" in pattern
    assert build()["changes"]["decoded"] == decoded and samples_of(cache) == before
    assert main(["verify", str(cache)]) == 0 and build()["changes"]["decoded"] == 0


def test_clean_does_without_a_damaged_memo(project):
    data, cache, build = project
    for number in range(1, 12):
        (data / f"images/{number}.jpg").unlink()
    build()
    before = samples_of(cache)
    flip_a_bit(cache / manifest_of(cache)["memo"][0]["file"])
    assert yoloprep.clean(cache)["compacted_shards"] == 1 and samples_of(cache) == before
    assert build()["changes"]["decoded"] == 0 and not yoloprep.verify_cache(cache)["damaged"]


def test_a_lost_manifest_costs_no_decoding(project):
    _, cache, build = project
    (cache / "manifest.json").write_text("{")
    assert build()["changes"]["decoded"] == 0


@pytest.mark.parametrize(
    ("harm", "message"), [(os.unlink, "it is missing"), (lambda path: os.truncate(path, 0), "has 0 bytes")]
)
def test_a_missing_or_truncated_shard_is_an_error_on_opening(project, harm, message):
    harm(victim := next(project[1].glob("shards/*")))
    with pytest.raises(yoloprep.YoloprepError, match=f"{victim.name} is damaged: .*{message}.*build again"):
        yoloprep.ShardDataset(project[1])


def test_a_newer_format_is_neither_read_nor_overwritten(project):
    _, cache, build = project
    (cache / "manifest.json").write_text(json.dumps(manifest_of(cache) | {"format_version": 99}))
    for attempt in (
        lambda: yoloprep.ShardDataset(cache),
        build,
        lambda: build(force=True),
        lambda: yoloprep.clean(cache),
    ):
        with pytest.raises(yoloprep.YoloprepError, match=r"format 99.*Upgrade"):
            attempt()


def test_a_moved_cache_trains_with_its_sources_gone(project, tmp_path):
    data, cache, _ = project
    before = list(yoloprep.create_dataloader(cache, augment=yoloprep.Augment()))
    shutil.rmtree(data)
    assert same_batches(
        yoloprep.create_dataloader(cache.rename(tmp_path / "moved"), augment=yoloprep.Augment()), before
    )


def test_the_documented_reader(project, monkeypatch):
    monkeypatch.chdir(project[1].parent)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/cache-format.md").read_text(), re.DOTALL)[1], names)
    assert np.array_equal(names["image"], yoloprep.ShardDataset(project[1])[0].image.permute(1, 2, 0)[8:56])
