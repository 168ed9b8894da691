"""Hugging Face's Trainer, with our loader in place of its DataLoader."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import transformers

from yoloprep.errors import UsageError
from yoloprep.integrations.detr.batches import Collate, collate
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.loader import Loader


class Trainer(transformers.Trainer):
    """It takes the same arguments, with a `ShardDataset` as `train_dataset`, and resumes at the very batch.

    The batch size, `dataloader_drop_last` and `dataloader_pin_memory` come from the training arguments. Without a
    `data_collator`, it follows the `processing_class`, or else DETR's settings.
    """

    def __init__(
        self, model: Any = None, args: Any = None, data_collator: Any = None, *more: Any, **others: Any
    ) -> None:
        processor = others.get("processing_class")
        data_collator = data_collator or (Collate.of(processor) if processor else collate)
        super().__init__(model, args, data_collator, *more, **others)

    def get_train_dataloader(self) -> Loader:
        if not isinstance(self.train_dataset, ShardDataset):
            raise UsageError(f"train_dataset must be a yoloprep.ShardDataset, not {self.train_dataset!r}.")
        return Loader(
            self.train_dataset.in_batches_of(self._train_batch_size),
            shuffle=True,
            drop_last=self.args.dataloader_drop_last,
            workers=self.args.dataloader_num_workers or None,
            pin_memory=self.args.dataloader_pin_memory and not self.args.use_cpu,
            collate=self.data_collator,
        )

    def get_resumed_dataloader(self, loader: Loader, steps_done: int) -> _Resumed:
        return _Resumed(loader, steps_done)

    def _save_checkpoint(self, *arguments: Any, **keywords: Any) -> Any:
        """By default they save DETR's weights under older names, which resuming then passes over with a warning."""
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        if not isinstance(model, transformers.PreTrainedModel):
            return super()._save_checkpoint(*arguments, **keywords)
        model.save_pretrained = partial(model.save_pretrained, save_original_format=False)
        try:
            return super()._save_checkpoint(*arguments, **keywords)
        finally:
            del model.save_pretrained


@dataclass(frozen=True)
class _Resumed:
    """The rest of the epoch that the trainer is about to name."""

    loader: Loader
    steps_done: int

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch, self.steps_done)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)
