"""Train with Lightning, straight from a source. The model marks the grid cells that hold the centre of a box.

python examples/lightning_train.py SOURCE [--epochs N] [--devices N] [--resume CHECKPOINT]
"""

import argparse

import lightning
import torch
from torch import nn

from yoloprep.integrations.lightning import DataModule

CELL = 16


class CentreFinder(lightning.LightningModule):
    def __init__(self, class_count):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, CELL, CELL), nn.ReLU(), nn.Conv2d(16, class_count, 5, padding=2))

    def loss_of(self, batch):
        scores = self.layers(batch.images / 255)
        wanted = torch.zeros_like(scores)
        index, kind, x, y = batch.targets[:, :4].T
        wanted[index.long(), kind.long(), (y * scores.shape[2]).long(), (x * scores.shape[3]).long()] = 1
        return nn.functional.binary_cross_entropy_with_logits(scores, wanted)

    def training_step(self, batch):
        return self.loss_of(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.loss_of(batch), batch_size=len(batch.images), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.003)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("source", help="a data.yaml, any other source, or a cache")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--resume")
    arguments = parser.parse_args()

    data = DataModule(arguments.source, img_size=160, batch_size=8)
    trainer = lightning.Trainer(max_epochs=arguments.epochs, devices=arguments.devices)
    trainer.fit(CentreFinder(len(data.names)), datamodule=data, ckpt_path=arguments.resume)
    print("val_loss", trainer.callback_metrics["val_loss"].item())
