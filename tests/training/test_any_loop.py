"""The loader and the Dataset inside other people's loops: probes, late process groups, forks and samplers."""

import copy
import logging
import pickle
import shutil
import time

import pytest
from torch.utils.data import DataLoader, DistributedSampler, WeightedRandomSampler

import yoloprep
from tests.conftest import ROOT
from tests.making import plain_files, run_python, same_batches, write
from tests.systems import needs_fork, needs_gloo
from yoloprep import Augment, ShardDataset, YoloprepError, create_dataloader


def test_an_iterator_that_is_never_advanced_costs_no_epoch(painted_cache):
    probed = create_dataloader(painted_cache, augment=Augment())
    plain = create_dataloader(painted_cache, augment=Augment())
    iter(probed)
    assert probed.epoch == 0
    assert same_batches(probed, plain)

    early = iter(probed)
    probed.sampler.set_epoch(5)
    plain.set_epoch(5)
    assert same_batches(early, plain)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_copy_of_a_used_loader_goes_on_from_the_same_place(painted_cache, duplicate):
    loader = create_dataloader(painted_cache, batch_size=4, augment=Augment())
    list(loader)
    assert same_batches(duplicate(loader), loader)


def test_a_closed_loader_can_be_used_again(painted_cache):
    loader = create_dataloader(painted_cache)
    before = list(loader)
    loader.close()
    assert same_batches(loader, before)


def test_a_pickled_dataset_does_not_replay_under_workers(painted_cache):
    dataset = pickle.loads(pickle.dumps(ShardDataset(painted_cache, augment=Augment())))
    stock = DataLoader(dataset, 16, num_workers=1, collate_fn=dataset.collate_fn)
    assert not same_batches(stock, stock)


@needs_gloo
def test_process_groups(painted_cache, tmp_path):
    data = write(tmp_path / "data", plain_files(12))
    for workers in (1, 3):
        yoloprep.build(data, tmp_path / f"jpeg-{workers}", img_size=32, pixels="jpeg", workers=workers)
    done = run_python("-m", "tests.training.process_groups", painted_cache, tmp_path, cwd=ROOT)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("workers", [0, 1])
def test_a_distributed_sampler_alone_sets_the_datasets_epoch(painted_cache, workers):
    pictures = []
    mosaics_by_epoch = [set() for _ in range(6)]
    for rank in range(2):
        dataset = ShardDataset(painted_cache, augment=Augment(close_mosaic=2), epochs=6, fraction=36 / 37)
        sampler = DistributedSampler(dataset, num_replicas=2, rank=rank)
        options = {"num_workers": workers, "persistent_workers": bool(workers), "collate_fn": dataset.collate_fn}
        stock = DataLoader(dataset, 4, sampler=sampler, **options)
        for epoch in range(6):
            sampler.set_epoch(epoch)
            for batch in stock:
                pictures += [image.numpy().tobytes() for image in batch.images]
                mosaics_by_epoch[epoch] |= {shapes is None for shapes in batch.shapes}
    assert len(set(pictures)) == len(pictures) == 6 * 36
    assert mosaics_by_epoch == [{True}] * 4 + [{False}] * 2


def test_a_distributed_sampler_that_is_told_no_epoch_replays_nothing(painted_cache):
    dataset = ShardDataset(painted_cache, augment=Augment())
    sampler = DistributedSampler(dataset, num_replicas=2, rank=0)
    stock = DataLoader(dataset, 4, sampler=sampler, collate_fn=dataset.collate_fn)
    assert not same_batches(stock, stock)


def test_the_datasets_own_epoch_comes_before_the_samplers(painted_cache):
    dataset = ShardDataset(painted_cache, augment=Augment())
    sampler = DistributedSampler(dataset, num_replicas=1, rank=0, shuffle=False)
    sampler.set_epoch(3)
    dataset.set_epoch(8)
    expected = create_dataloader(painted_cache, augment=Augment(), shuffle=False)
    expected.set_epoch(8)
    assert same_batches(DataLoader(dataset, 16, sampler=sampler, collate_fn=dataset.collate_fn), expected)


def test_close_mosaic_is_refused_where_reads_do_not_count_epochs(painted_cache):
    dataset = ShardDataset(painted_cache, augment=Augment(close_mosaic=2), epochs=20)
    sampler = WeightedRandomSampler([30] + [1] * 36, 37)
    stock = DataLoader(dataset, 8, sampler=sampler, collate_fn=dataset.collate_fn)
    with pytest.raises(YoloprepError, match=r"close_mosaic.*dataset\.set_epoch"):
        for _ in range(3):
            list(stock)


def test_close_mosaic_follows_the_told_epoch_under_a_weighted_sampler(painted_cache):
    dataset = ShardDataset(painted_cache, augment=Augment(close_mosaic=2), epochs=5)
    dataset.set_epoch(0)
    stock = DataLoader(dataset, 8, sampler=[0] * 24, collate_fn=dataset.collate_fn)
    batches = list(stock)
    assert all(shapes is None for batch in batches for shapes in batch.shapes)
    dataset.set_epoch(1)
    pictures = [image.numpy().tobytes() for batch in batches + list(stock) for image in batch.images]
    assert len(set(pictures)) == 48


def test_ranks_with_different_memory_share_one_order(painted_cache, monkeypatch, caplog):
    paths = []
    for rank, memory in enumerate([10**6, 10**12]):
        monkeypatch.setattr("yoloprep.training.budgets.usable_memory", lambda memory=memory: memory)
        with caplog.at_level(logging.WARNING, "yoloprep"):
            loader = create_dataloader(painted_cache, batch_size=4, augment=Augment(), rank=rank, world_size=2)
            paths += [path for batch in loader for path in batch.paths]
    assert len(set(paths)) == len(paths) == 37
    assert caplog.text.count('order="window"') == 1


def test_ranks_on_unlike_machines_share_one_window(s3, tmp_path, monkeypatch):
    data = write(tmp_path / "data", plain_files(60))
    yoloprep.build(data, tmp_path / "cache", img_size=32, workers=60)
    shutil.copytree(tmp_path / "cache", s3.bucket / "cache")
    states = []
    for rank, ranks_here in ((0, 1), (1, 2)):
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks_here))
        options = {"rank": rank, "world_size": 3, "disk_budget": 120_000, "download_dir": tmp_path / "shards"}
        states.append(create_dataloader("s3://bin/cache", augment=Augment(), **options).state_dict())
    assert states[0] == states[1]


FORKS = """
import os, signal, sys, time, yoloprep
from torch.utils.data import DataLoader
from tests.making import same_batches
from yoloprep.cache import shards

decode = shards.simplejpeg.decode_jpeg
shards.simplejpeg.decode_jpeg = lambda *given, **options: time.sleep(0.01) or decode(*given, **options)
options = {"batch_size": 4, "augment": yoloprep.Augment(), "workers": 2, "download_dir": sys.argv[2]}
loader = yoloprep.create_dataloader(sys.argv[1], **options)
begun = iter(loader)
next(begun)
if not os.fork():
    signal.alarm(40)
    batches = [*begun, *loader]
    fresh = yoloprep.create_dataloader(sys.argv[1], **options)
    os._exit(not same_batches(batches, [*fresh, *fresh][1:]))
stock = DataLoader(
    loader.dataset, 4, num_workers=1, multiprocessing_context="fork", collate_fn=loader.dataset.collate_fn, timeout=40
)
print(len(list(stock)), os.wait()[1])
"""


@pytest.mark.parametrize("in_bucket", [False, True])
@needs_fork
def test_a_fork_in_the_middle_of_an_epoch_hangs_nothing(s3, tmp_path, in_bucket):
    data = write(tmp_path / "data", plain_files(40))
    yoloprep.build(data, s3.bucket / "cache", img_size=32, pixels="jpeg", workers=20)
    s3.latency = 0.02
    cache = "s3://bin/cache" if in_bucket else s3.bucket / "cache"
    done = run_python("-c", FORKS, cache, tmp_path / "shards", cwd=ROOT, timeout=90)
    assert done.stdout == "10 0\n", done.stderr


def test_the_bytes_ahead_are_bounded_on_many_cores(painted_cache, monkeypatch):
    made = []
    monkeypatch.setattr("yoloprep.training.prefetch.MAX_BYTES_AHEAD", 2**20)
    monkeypatch.setattr("yoloprep.training.loader.cores_of_one_rank", lambda _: 96)
    loader = create_dataloader(painted_cache, batch_size=2, collate=made.append)  # 154 kB, which pins 256 kB
    batches = iter(loader)
    next(batches)
    time.sleep(0.3)
    assert 2 <= len(made) <= 5
