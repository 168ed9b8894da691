"""Ultralytics' detection trainer and validator, fed by yoloprep.

YOLO("yolo11n.pt").train(data="data.yaml", trainer=Trainer)
"""

import contextlib
from collections.abc import Iterator
from copy import copy
from importlib.util import find_spec
from typing import Any, ClassVar

from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator
from ultralytics.nn.modules import Detect, RTDETRDecoder
from ultralytics.nn.tasks import yaml_model_load
from ultralytics.utils import DEFAULT_CFG, LOGGER
from ultralytics.utils.torch_utils import unwrap_model

from yoloprep.cache.manifest import info
from yoloprep.errors import UsageError
from yoloprep.integrations.ultralytics_data import Data
from yoloprep.integrations.ultralytics_loader import DatasetView, LoaderView, augment_of, classes_of, open_loader

SMALLEST_STRIDE = 32
VALIDATION_PAD = 0.5
# Their own trainers or validators make other batches. The first three also call their task "detect".
UNSERVED_HEADS = ("RTDETR", "WorldDetect", "YOLOE", "Segment", "Pose", "OBB", "Classify", "Depth", "Semantic")


class Validator(DetectionValidator):
    build_options: ClassVar[dict[str, Any]] = {}  # keywords of yoloprep.build
    source: Data | None = None

    def __init__(self, dataloader: Any = None, save_dir: Any = None, args: Any = None, _callbacks: Any = None) -> None:
        _require_detection(args.get("task") if isinstance(args, dict) else getattr(args, "task", None))
        super().__init__(dataloader, save_dir, args, _callbacks)
        self._workers_asked = self.args.workers

    def init_metrics(self, model: Any) -> None:
        if not self.training:
            _require_served(_head_of(model))
        super().init_metrics(model)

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
        options |= {"world_size": 1, "most_workers": self._workers_asked}
        return open_loader(self.source.cache(size), self.args.split or "val", self.args, batch_size, **options)


class Trainer(DetectionTrainer):
    build_options: ClassVar[dict[str, Any]] = {}  # keywords of yoloprep.build

    def __init__(self, cfg: Any = DEFAULT_CFG, overrides: Any = None, _callbacks: Any = None) -> None:
        asked = (overrides or {}).get("workers", DEFAULT_CFG.workers)
        super().__init__(cfg, overrides, _callbacks)
        # On a CPU they overwrite `workers` with 0, because their own workers are processes.
        self._workers_asked = asked if self.device.type in ("cpu", "mps") else self.args.workers

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
        description = cfg if isinstance(cfg, dict) else yaml_model_load(cfg)
        _require_served(description["head"][-1][2])
        return super().get_model(cfg, weights, verbose)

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
        options["most_workers"] = self._workers_asked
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


def _head_of(backend: Any) -> str:
    """An exported model names its head in its metadata."""
    if backend.format != "pt":
        return str((backend.metadata or {}).get("head", ""))
    heads = [each for each in backend.model.modules() if isinstance(each, (Detect, RTDETRDecoder))]
    return type(heads[-1]).__name__ if heads else ""


def _require_served(head: str) -> None:
    if head.startswith(UNSERVED_HEADS):
        raise UsageError(
            f"yoloprep feeds YOLO detectors only, and this model's head is {head}, which needs other batches. "
            "Use the stock trainer and validator for it."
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
