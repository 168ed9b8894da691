"""Scenarios with two real ranks on loopback. test_any_loop.py runs this as a program."""

import os
import sys
import zlib
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from tests.making import free_port
from tests.systems import LOOPBACK, START_METHOD
from yoloprep import Augment, ShardDataset, YoloprepError, create_dataloader


def checksums(batch):
    return [zlib.crc32(image.numpy()) for image in batch.images]


def with_a_sampler_of_ones_own(rank, cache):
    seen = []
    dataset = ShardDataset(cache, augment=Augment())
    for epoch in range(2):
        own_half = range((rank + epoch) % 2, len(dataset), 2)
        for batch in DataLoader(dataset, 4, sampler=own_half, collate_fn=dataset.collate_fn):
            seen += checksums(batch)
    of_all_ranks = [None, None]
    torch.distributed.all_gather_object(of_all_ranks, seen)
    assert len({*of_all_ranks[0], *of_all_ranks[1]}) == 2 * len(dataset)

    closing = ShardDataset(cache, augment=Augment(close_mosaic=1), epochs=2)
    with pytest.raises(YoloprepError, match=r"dataset\.set_epoch"):
        list(DataLoader(closing, 4, sampler=range(rank, len(dataset), 2), collate_fn=closing.collate_fn))


def with_a_cache_on_each_machine(rank, folder):
    loader = create_dataloader(folder / f"jpeg-{(1, 3)[rank]}", batch_size=2, augment=Augment())
    if rank == 0:
        list(loader)
    torch.distributed.barrier()
    if rank == 1:
        with pytest.raises(YoloprepError, match=r'shards.*order="global"'):
            list(loader)


def run_rank(rank, cache, folder):
    torch.distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
    with_a_sampler_of_ones_own(rank, cache)
    with_a_cache_on_each_machine(rank, folder)
    torch.distributed.barrier()


def main(cache, folder):
    os.environ.update(LOOPBACK, MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    torch.multiprocessing.start_processes(run_rank, (cache, folder), nprocs=2, start_method=START_METHOD)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
