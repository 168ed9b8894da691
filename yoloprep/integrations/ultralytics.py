"""Ultralytics' detection trainer and validator, fed by yoloprep.

YOLO("yolo11n.pt").train(data="data.yaml", trainer=Trainer)
"""

import contextlib
from collections.abc import Iterator
from copy import copy
from importlib.util import find_spec
from typing import Any, ClassVar

from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator
from ultralytics.utils import LOGGER
from ultralytics.utils.torch_utils import unwrap_model

from yoloprep.cache.manifest import info
from yoloprep.errors import UsageError
from yoloprep.integrations.ultralytics_data import Data
from yoloprep.integrations.ultralytics_loader import DatasetView, LoaderView, augment_of, classes_of, open_loader

SMALLEST_STRIDE = 32
VALIDATION_PAD = 0.5


class Validator(DetectionValidator):
    build_options: ClassVar[dict[str, Any]] = {}  # keywords of yoloprep.build
    source: Data | None = None

    def __init__(self, dataloader: Any = None, save_dir: Any = None, args: Any = None, _callbacks: Any = None) -> None:
        _require_detection(args.get("task") if isinstance(args, dict) else getattr(args, "task", None))
        super().__init__(dataloader, save_dir, args, _callbacks)

    def __call__(self, trainer: Any = None, model: Any = None, **options: Any) -> Any:
        if trainer is not None:
            return super().__call__(trainer, model, **options)
        self.source = self.source or Data(self.args.data, _side(self.args.imgsz), self.build_options)
        with _replaced(self.args, data=self.source.yaml):
            return super().__call__(trainer, model, **options)

    def get_dataloader(self, dataset_path: str, batch_size: int) -> LoaderView:
        assert self.source
        size, options = _side(self.args.imgsz), dict[str, Any]()
        if len(self.names) < self.data["nc"] and not self.args.single_cls:  # the model cannot predict the others
            wanted = classes_of(self.args)
            options["classes"] = [number for number in range(len(self.names)) if wanted is None or number in wanted]
        options |= {"img_size": size, "rect": self.args.rect, "stride": int(self.stride), "pad": VALIDATION_PAD}
        return open_loader(
            self.source.cache(size), self.args.split or "val", self.args, batch_size, world_size=1, **options
        )


class Trainer(DetectionTrainer):
    build_options: ClassVar[dict[str, Any]] = {}  # keywords of yoloprep.build

    def get_dataset(self) -> dict[str, Any]:
        _require_detection(self.args.task)
        augment_of(self.args)  # refuses what is unsupported, before any work
        self.source = Data(self.args.data, _side(self.args.imgsz), self.build_options)
        if self.args.split not in info(self.source.cache(_side(self.args.imgsz)))["splits"]:
            raise UsageError(
                f"{self.args.data} has no {self.args.split} split to validate on. yoloprep split makes one."
            )
        if find_spec("albumentations"):
            LOGGER.warning("yoloprep leaves out the blur, grey and CLAHE that Albumentations adds to 4% of the images.")
        with _replaced(self.args, data=self.source.yaml):
            return dict(super().get_dataset())

    def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> LoaderView:
        size, stride = self.args.imgsz, max(int(unwrap_model(self.model).stride.max()), SMALLEST_STRIDE)
        options: dict[str, Any] = {"img_size": size, "stride": stride, "world_size": 1 if rank == -1 else None}
        options["pin_memory"] = self.device.type == "cuda"
        if mode == "train":
            split, options = "train", options | {"augment": augment_of(self.args), "rect": self.args.rect}
        else:
            split, options = self.args.split, options | {"rect": True, "pad": VALIDATION_PAD}
        return open_loader(
            self.source.cache(size), split, self.args, batch_size, lambda: getattr(self, "epoch", 0), **options
        )

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> DatasetView:
        """Their automatic batch size asks for this."""
        return self.get_dataloader(img_path, batch or 16, -1, mode).dataset

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        with _replaced(self.args, multi_scale=0.0):  # the batch was rendered at its size
            return dict(super().preprocess_batch(batch))

    def get_validator(self) -> Validator:
        validator = Validator(self.test_loader, self.save_dir, copy(self.args), self.callbacks)
        validator.source = self.source
        return validator


def _require_detection(task: str | None) -> None:
    if task not in (None, "detect"):
        raise UsageError(
            f"yoloprep feeds detection only, and this model's task is {task}. Use the stock trainer for it."
        )


def _side(imgsz: int | list[int]) -> int:
    """Rounded up to the stride, as they do."""
    sides = {imgsz} if isinstance(imgsz, int) else set(imgsz)
    if len(sides) > 1:
        raise UsageError(f"imgsz must be one number, not {imgsz}.")
    return -(-sides.pop() // SMALLEST_STRIDE) * SMALLEST_STRIDE


@contextlib.contextmanager
def _replaced(args: Any, **values: Any) -> Iterator[None]:
    before = {name: getattr(args, name) for name in values}
    vars(args).update(values)
    try:
        yield
    finally:
        vars(args).update(before)
