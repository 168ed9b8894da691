"""Scenarios with two real ranks on loopback. test_any_loop.py runs this as a program."""

import os
import sys
import zlib
from pathlib import Path

import lightning
import pytest
import torch
from torch.utils.data import DataLoader

from tests.making import free_port
from yoloprep import Augment, ShardDataset, YoloprepError, create_dataloader

EPOCHS = 3


def checksums(batch):
    return [zlib.crc32(image.numpy()) for image in batch.images]


class Recorder(lightning.LightningModule):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.weight = torch.nn.Parameter(torch.ones(1))

    def note(self, stage, batch):
        with open(self.folder / f"{stage}-{self.current_epoch}-{self.global_rank}", "a") as log:
            print(*checksums(batch), file=log)

    def training_step(self, batch):
        self.note("train", batch)
        return self.weight.sum()

    def validation_step(self, batch):
        self.note("val", batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(cache, folder, **strategy):
    """Every epoch, over all ranks, must be what a plain loop gets."""
    folder.mkdir()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, **quiet, **strategy)
    options = {"train": {"augment": Augment()}, "val": {}}
    trainer.fit(Recorder(folder), *(create_dataloader(cache, batch_size=4, **each) for each in options.values()))
    for stage, each in options.items():
        plain = create_dataloader(cache, world_size=1, **each)
        for epoch in range(EPOCHS):
            seen = [int(word) for log in folder.glob(f"{stage}-{epoch}-*") for word in log.read_text().split()]
            assert sorted(seen) == sorted(value for batch in plain for value in checksums(batch)), (stage, epoch)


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
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    torch.multiprocessing.start_processes(run_rank, (cache, folder), nprocs=2, start_method="fork")
    fit(cache, folder / "alone", devices=1)
    fit(cache, folder / "spawned", devices=2, strategy="ddp_spawn")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
