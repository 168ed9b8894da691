"""A Lightning DataModule.

trainer.fit(module, datamodule=DataModule("data.yaml", batch_size=16))
"""

import os
from collections.abc import Sequence
from typing import Any

import lightning

from yoloprep.augment.settings import Augment
from yoloprep.building.upkeep import home
from yoloprep.cache.manifest import is_cache
from yoloprep.cache.summary import info
from yoloprep.errors import UsageError
from yoloprep.integrations import caching
from yoloprep.settings import Settings
from yoloprep.storage import pathnames
from yoloprep.support.keywords import public
from yoloprep.training.creating import create_dataloader
from yoloprep.training.loader import Loader

__all__ = ["DataModule"]

_FOR_TRAINING = ("transform", "shuffle", "drop_last", "image_weights", "repeat_threshold", "fraction", "epochs")


class DataModule(lightning.LightningDataModule):
    """Builds the cache in `prepare_data`, once on each machine, and gives a loader for each split.

    Args:
        source: Any source or several, or a built cache.
        cache: Where to build. By default, in the folder that `yoloprep caches` lists.
        batch_size: For each rank.
        img_size: By default 640, or a built cache's own.
        augment: The recipe for train.
        build_options: Keywords of `yoloprep.build`.
        **loader_options: Keywords of `create_dataloader`. `transform`, `fraction`, `drop_last` and those that order
            or weigh the images apply to train alone.
    """

    @public(forwards_to=create_dataloader, without=("split",))
    def __init__(
        self,
        source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        cache: str | os.PathLike[str] | None = None,
        *,
        batch_size: int = 16,
        img_size: int | None = None,
        augment: Augment | None = Augment(),  # noqa: B008 (it is frozen)
        build_options: dict[str, Any] | None = None,
        **loader_options: Any,
    ) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.augment = augment
        self._loader_options: dict[str, Any] = loader_options | {"img_size": img_size}
        self._sources = list(map(pathnames.absolute, [source] if isinstance(source, str | os.PathLike) else source))
        self._is_built = len(self._sources) == 1 and is_cache(self._sources[0])
        self._is_at_home = cache is None
        if self._is_built and (cache or build_options):
            raise UsageError(f"{source} is a built cache already. Leave out cache and build_options.")
        options = caching.options_for(loader_options.get("task", "detect"), build_options or {})
        self._build_options = {"img_size": img_size or Settings.img_size} | options
        if self._is_built:
            self.cache = self._sources[0]
        elif cache is None:
            folder = home.folder_for(self._sources[0], self._sources, options)
            self.cache = f"{folder}/{self._build_options['img_size']}"
        else:
            self.cache = pathnames.absolute(cache)
        self._is_current = self._is_built

    @property
    def names(self) -> list[str]:
        """The classes. A model needs their count before `fit`, so this builds the cache if need be."""
        self.prepare_data()
        return ["item"] if self._loader_options.get("single_cls") else list(info(self.cache)["names"])

    def prepare_data(self) -> None:
        if self._is_current:
            return
        if self._is_at_home:
            caching.refresh_at_home(self._sources, self.cache, ", ".join(self._sources), self._build_options)
        else:
            caching.refresh(self._sources, self.cache, self._build_options)
        self._is_current = True

    def train_dataloader(self) -> Loader:
        epochs = self.trainer.max_epochs if self.trainer else None
        defaults: dict[str, Any] = {"shuffle": True, "epochs": epochs if epochs and epochs > 0 else None}
        options = defaults | self._loader_options
        return create_dataloader(self.cache, "train", self.batch_size, augment=self.augment, **options)

    def val_dataloader(self) -> Loader:
        return self._plain_loader("val")

    def test_dataloader(self) -> Loader:
        return self._plain_loader("test")

    def predict_dataloader(self) -> Loader:
        return self._plain_loader("test" if "test" in info(self.cache)["splits"] else "val")

    def _plain_loader(self, split: str) -> Loader:
        options = {name: value for name, value in self._loader_options.items() if name not in _FOR_TRAINING}
        return create_dataloader(self.cache, split, self.batch_size, **options)
