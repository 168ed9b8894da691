"""Their trainer and their validator, with our cache and our loader in place of theirs."""

import math
from collections.abc import Mapping
from copy import copy
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any

from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils import DEFAULT_CFG, LOGGER
from ultralytics.utils.torch_utils import unwrap_model

from yoloprep.cache.summary import info
from yoloprep.errors import UsageError
from yoloprep.integrations.ultralytics import models
from yoloprep.integrations.ultralytics.data import Data
from yoloprep.integrations.ultralytics.loader import DatasetView, LoaderView, augment_of, classes_of, open_loader
from yoloprep.integrations.ultralytics.replacing import replaced
from yoloprep.integrations.ultralytics.scoring import ScoringValidator

SMALLEST_STRIDE = 32
VALIDATION_PAD = 0.5
NO_RANK = -1  # their word for a job of one process
STRETCHED = {"keep_aspect": False, "rect": False}
STRETCHED_CACHE = {"resize": "stretch"}
VALUE_RANGE = "yoloprep_value_range"  # an attribute of the model too: deep images must be scaled as it learnt them
MARK = "fed_by_yoloprep"  # an attribute of a model that we trained, which its checkpoints keep


class Validator(ScoringValidator):
    """For `model.val(data=..., validator=Validator)`. `data` is any source, or a cache."""

    build_options: Mapping[str, Any] = MappingProxyType({})  # keywords of yoloprep.build
    source: Data | None = None

    def __new__(cls, dataloader: Any = None, save_dir: Any = None, args: Any = None, *_: Any, **__: Any) -> Any:
        return object.__new__(models.combined(cls, models.classes_for(args).validator))

    def __init__(self, dataloader: Any = None, save_dir: Any = None, args: Any = None, _callbacks: Any = None) -> None:
        super().__init__(dataloader, save_dir, args, _callbacks)
        self._workers_asked = self.args.workers

    def __call__(self, trainer: Any = None, model: Any = None, **options: Any) -> Any:
        if models.is_rtdetr(trainer.model if trainer else model or self.args.model):
            self.__class__ = models.combined(type(self), models.RTDETR.validator)
            self.build_options = {**STRETCHED_CACHE, **self.build_options}
        if trainer is not None:
            return super().__call__(trainer, model, **options)
        if getattr(model, VALUE_RANGE, None) and "bit_depth" not in self.build_options:
            self.build_options = {"value_range": getattr(model, VALUE_RANGE), **self.build_options}
        self.source = self.source or Data(self.args, _side(self.args.imgsz), self.build_options, for_training=False)
        with replaced(self.args, data=self.source.yaml):
            return super().__call__(trainer, model, **options)

    def get_dataloader(self, dataset_path: str, batch_size: int) -> LoaderView:
        assert self.source
        size = _side(self.args.imgsz)
        options = {"img_size": size, "rect": self.args.rect, "stride": int(self.stride), "pad": VALIDATION_PAD}
        if isinstance(self, models.RTDETR.validator):
            options |= STRETCHED
        if len(self.names) < self.data["nc"] and not self.args.single_cls:  # the model cannot predict the others
            wanted = classes_of(self.args)
            options["classes"] = [number for number in range(len(self.names)) if wanted is None or number in wanted]
        split = self.args.split or "val"
        cache = self.source.cache(size)
        return LoaderView(
            open_loader(cache, split, self.args, batch_size, self._workers_asked, world_size=1, **options)
        )


class Trainer(DetectionTrainer):
    """For `model.train(data=..., trainer=Trainer)`. `data` is any source, or a cache."""

    build_options: Mapping[str, Any] = MappingProxyType({})  # keywords of yoloprep.build

    def __new__(cls, cfg: Any = DEFAULT_CFG, overrides: Any = None, *_: Any, **__: Any) -> Any:
        return object.__new__(models.combined(cls, models.classes_for(overrides or cfg).trainer))

    def __init__(self, cfg: Any = DEFAULT_CFG, overrides: Any = None, _callbacks: Any = None) -> None:
        asked = (overrides or {}).get("workers", DEFAULT_CFG.workers)
        super().__init__(cfg, overrides, _callbacks)
        # On a CPU they overwrite `workers` with 0, because their own workers are processes.
        self._workers_asked = asked if self.device.type in ("cpu", "mps") else self.args.workers

    def set_model_attributes(self) -> None:
        super().set_model_attributes()
        setattr(self.model, MARK, True)
        setattr(self.model, VALUE_RANGE, self.source.value_range)

    def get_dataset(self) -> dict[str, Any]:
        augment_of(self.args)  # refuses what is unsupported, before any work
        if models.is_rtdetr(self.args.model):
            self.__class__ = models.combined(type(self), models.RTDETR.trainer)
            self.build_options = {**STRETCHED_CACHE, **self.build_options}
        size = _side(self.args.imgsz)
        self.source = Data(self.args, size, self.build_options, for_training=True)
        if self.args.split not in info(self.source.cache(size))["splits"]:
            raise UsageError(
                f"{self.args.data} has no {self.args.split} split to validate on. yoloprep split makes one."
            )
        if find_spec("albumentations"):
            LOGGER.warning("yoloprep leaves out the blur, grey and CLAHE that Albumentations adds to 4% of the images.")
        with replaced(self.args, data=self.source.yaml):
            return dict(super().get_dataset())

    def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> LoaderView:
        options: dict[str, Any] = {
            "img_size": self.args.imgsz,
            "stride": max(int(unwrap_model(self.model).stride.max()), SMALLEST_STRIDE),
            "world_size": 1 if rank == NO_RANK else None,
            "pin_memory": self.device.type == "cuda",
        }
        if mode == "train":
            split = "train"
            options |= {"augment": augment_of(self.args), "rect": self.args.rect}
        else:
            split = self.args.split
            options |= {"rect": True, "pad": VALIDATION_PAD}
        if isinstance(self, models.RTDETR.trainer):
            options |= STRETCHED
        cache = self.source.cache(self.args.imgsz)
        loader = open_loader(cache, split, self.args, batch_size, self._workers_asked, **options)
        return LoaderView(loader, current_epoch=lambda: getattr(self, "epoch", 0))

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> DatasetView:
        """Their automatic batch size asks for this."""
        return self.get_dataloader(img_path, batch or 16, NO_RANK, mode).dataset

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        with replaced(self.args, multi_scale=0.0):  # the batch was rendered at its size
            return dict(super().preprocess_batch(batch))

    def get_validator(self) -> Validator:
        validator: Validator = Validator(self.test_loader, self.save_dir, copy(self.args), self.callbacks)
        validator.source = self.source
        return validator


def _side(imgsz: int | list[int]) -> int:
    """Rounded up to the stride, as they do."""
    sides = {imgsz} if isinstance(imgsz, int) else set(imgsz)
    if len(sides) > 1:
        raise UsageError(f"imgsz must be one number, not {imgsz}.")
    return math.ceil(sides.pop() / SMALLEST_STRIDE) * SMALLEST_STRIDE
