"""From the `data` argument of Ultralytics to a current cache."""

import os
from collections.abc import Mapping
from typing import Any

from ultralytics.data.utils import check_det_dataset

from yoloprep.building.upkeep import home
from yoloprep.cache.manifest import is_cache
from yoloprep.cache.summary import info
from yoloprep.errors import UsageError, explained
from yoloprep.integrations import caching
from yoloprep.storage import local, pathnames
from yoloprep.storage.yaml_file import write_yaml


class Data:
    """`args.data` is a cache, or any source. `yaml` is a file that Ultralytics can parse, with the same class names.

    Of a YAML that they can read, only the splits that this run needs are cached.
    """

    def __init__(self, args: Any, img_size: int, build_options: Mapping[str, Any], for_training: bool) -> None:
        if not args.data:
            raise UsageError("Give data=, which is a data.yaml, any other source, or a cache.")
        self._options = caching.options_for(args.task, build_options)
        self._origin = pathnames.absolute(args.data)
        self._is_cache = is_cache(self._origin)
        self._sources = [self._origin]
        self._caches: dict[int, str] = {}  # by size, once they are current
        self.yaml = os.fspath(args.data)

        split = args.split or "val"
        theirs = None if self._is_cache else _as_they_read_it(self.yaml, split, for_training)
        if theirs:  # they have their own idea of where `path` points, and it must be the same data
            self._origin = pathnames.absolute(theirs["yaml_file"])
        self._home = home.folder_for(self._origin, theirs and theirs["train"], self._options)
        if theirs:
            # Validating after training reuses that run's cache, which has both splits.
            with_train = for_training or (split == "val" and self._has_trained(theirs, img_size))
            self._follow(theirs, split, with_train)
        summary = info(self.cache(img_size))
        self.value_range = summary["pixel_format"]["value_range"]
        self._describe(theirs, summary)

    def cache(self, img_size: int) -> str:
        if self._is_cache:
            return self._origin
        if img_size not in self._caches:
            cache = f"{self._home}/{img_size}"
            caching.refresh_at_home(self._sources, cache, self._origin, self._options | {"img_size": img_size})
            self._caches[img_size] = cache
        return self._caches[img_size]

    def _has_trained(self, theirs: dict[str, Any], img_size: int) -> bool:
        return is_cache(f"{self._home}/{img_size}") and _all_exist(theirs["train"])

    def _follow(self, theirs: dict[str, Any], split: str, with_train: bool) -> None:
        """Make a source of the paths and the names as they read them."""
        keys = "names", "task", "kpt_shape", "flip_idx", "channels"
        stated = {name: theirs[name] for name in keys if theirs.get(name)}
        stated["path"] = pathnames.absolute(theirs["path"])
        if with_train:
            self._sources = [self._write("source.yaml", {name: theirs[name] for name in ("train", split)} | stated)]
            return
        self._home = home.folder_for(self._origin, split, theirs[split], self._options)
        self._sources = []
        # A YAML must have a train, and giving it as one split makes all its images that split's.
        self._options = self._options | {split: self._write("source.yaml", {"train": theirs[split]} | stated)}

    def _describe(self, theirs: dict[str, Any] | None, summary: dict[str, Any]) -> None:
        """Write a YAML for them, unless theirs tells the truth."""
        kpt_shape = summary["settings"]["kpt_shape"]
        channels = summary["pixel_format"]["channels"]
        truth = [summary["names"], kpt_shape, channels]
        if theirs and [list(theirs["names"].values()), theirs.get("kpt_shape"), theirs["channels"]] == truth:
            return
        places = dict.fromkeys(("train", "val", *summary["splits"]), self._home)  # they only check that it exists
        document = places | {"names": summary["names"], "channels": channels}
        if kpt_shape:
            document["kpt_shape"] = kpt_shape
            document |= {name: theirs[name] for name in ("kpt_names", "kpt_oks_sigmas") if theirs and name in theirs}
        self.yaml = self._write("names.yaml", document)

    def _write(self, name: str, document: dict[str, Any]) -> str:
        path = f"{self._home}/{name}"
        with explained():
            write_yaml(path, document)
        return path


def _as_they_read_it(data: str, split: str, for_training: bool) -> dict[str, Any] | None:
    """None if they cannot read it, as when its paths are from another machine. Nothing is downloaded."""
    if "://" in data or not data.lower().endswith((".yaml", ".yml")):
        return None
    try:
        theirs = dict(check_det_dataset(data, autodownload=False, split=split))
    except Exception as error:
        if not local.is_taken(data):  # one of their own, such as coco8.yaml. The build explains a dead link.
            raise UsageError(
                f"{data} cannot be read, and yoloprep downloads no dataset. Ultralytics says: {error}"
            ) from None
        return None
    return theirs if not for_training or _all_exist(theirs["train"]) else None


def _all_exist(paths: str | list[str] | None) -> bool:
    return all(path and local.exists(path) for path in (paths if isinstance(paths, list) else [paths]))
