"""Lightning, alone and on two ranks. test_lightning.py runs this as one program, since importing it takes long."""

import os
import sys
import zlib
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from tests.making import free_port, run_example
from yoloprep import Augment, create_dataloader
from yoloprep.integrations.lightning import DataModule

EPOCHS = 3
AUGMENT = Augment(close_mosaic=1)
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}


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


def fit(folder, devices, saving=None, strategy="ddp_fork", **arguments):
    folder.mkdir()
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=devices,
        strategy=strategy if devices > 1 else "auto",
        max_epochs=EPOCHS,
        callbacks=[ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)] if saving else [],
        enable_checkpointing=bool(saving),
        **QUIET,
    )
    trainer.fit(Recorder(folder), **arguments)


def plain_loaders(cache, **options):
    train = create_dataloader(cache, "train", 4, augment=AUGMENT, epochs=EPOCHS, **options)
    return {"train": train, "val": create_dataloader(cache, "val", 4, **options)}


def assert_as_a_plain_loop(folder, cache):
    for stage, plain in plain_loaders(cache, world_size=1).items():
        for epoch in range(EPOCHS):
            seen = [int(word) for log in folder.glob(f"{stage}-{epoch}-*") for word in log.read_text().split()]
            assert sorted(seen) == sorted(value for batch in plain for value in checksums(batch)), (stage, epoch)


def batches_of(folder, rank):
    return [line for log in sorted(folder.glob(f"train-*-{rank}")) for line in log.read_text().splitlines()]


def main(source, folder):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    torch.set_num_threads(1)
    cache = folder / "cache"

    def data():
        return DataModule(source, cache, img_size=32, batch_size=4, augment=AUGMENT)

    for devices, steps_an_epoch in ((2, 3), (1, 6)):
        whole = folder / f"whole-{devices}"
        fit(whole, devices, {"every_n_train_steps": 1}, datamodule=data())
        assert_as_a_plain_loop(whole, cache)
        at_the_end = folder / f"ends-{devices}"
        fit(at_the_end, devices, {"every_n_epochs": 1}, datamodule=data())
        for saved_in, step in ((whole, steps_an_epoch + 1), (whole, steps_an_epoch), (at_the_end, steps_an_epoch)):
            resumed = folder / f"{saved_in.name}-from-{step}"
            fit(resumed, devices, datamodule=data(), ckpt_path=saved_in / f"step={step}.ckpt")
            for rank in range(devices):
                assert batches_of(resumed, rank) == batches_of(whole, rank)[step:], resumed
    assert len(list(cache.glob("versions/*"))) == 1

    loaders = plain_loaders(cache)
    fit(folder / "loaders", 2, strategy="ddp_spawn", train_dataloaders=loaders["train"], val_dataloaders=loaders["val"])
    assert_as_a_plain_loop(folder / "loaders", cache)
    run_example("lightning_train.py", source, "--epochs=1")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
