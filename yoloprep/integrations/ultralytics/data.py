"""From the `data` argument of Ultralytics to a current cache."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import LOCAL_RANK, LOGGER

from yoloprep.building.progress import ProgressBars
from yoloprep.cache.locks import Busy
from yoloprep.cache.manifest import is_cache
from yoloprep.cache.summary import info
from yoloprep.errors import UsageError
from yoloprep.jobs import build
from yoloprep.settings import SPLITS
from yoloprep.storage import files
from yoloprep.storage.yaml_file import write_yaml
from yoloprep.support.text import printable

SECONDS_BETWEEN_TRIES = 1


class Data:
    """`data` is a cache, or any source. `yaml` is a file that Ultralytics can parse, with the same class names."""

    def __init__(self, data: str | os.PathLike[str], img_size: int, task: str, build_options: dict[str, Any]) -> None:
        build_options = build_options if task == "detect" else {"task": task} | build_options
        self._source = files.absolute(data)
        self._is_cache = is_cache(self._source)
        self._options = build_options
        self._caches: dict[int, str] = {}  # by size, once they are current
        self.yaml = os.fspath(data)

        theirs = None if self._is_cache else _as_they_read_it(self.yaml)
        origin = files.absolute(theirs["yaml_file"]) if theirs else self._source
        key = files.checksum(repr([origin, theirs and theirs["train"], build_options]).encode())[:12]
        self._home = os.path.join(files.user_cache_folder("caches"), f"{Path(origin).stem}-{key}")
        if theirs:  # they have their own idea of where `path` points, and it must be the same data
            if theirs["channels"] != 3:
                raise UsageError(f"{data} has channels: {theirs['channels']}. yoloprep supports RGB alone.")
            keys = *SPLITS, "names", "task", "kpt_shape", "flip_idx"
            stated = {name: theirs[name] for name in keys if theirs.get(name)}
            self._source = self._write("source.yaml", stated | {"path": os.path.abspath(theirs["path"])})

        summary = info(self.cache(img_size))
        kpt_shape = summary["settings"]["kpt_shape"]
        if not theirs or list(theirs["names"].values()) != summary["names"] or theirs.get("kpt_shape") != kpt_shape:
            places = dict.fromkeys(("train", "val", *summary["splits"]), self._home)  # they only check that it exists
            document = places | {"names": summary["names"]}
            if kpt_shape:
                document["kpt_shape"] = kpt_shape
                document |= {
                    name: theirs[name] for name in ("kpt_names", "kpt_oks_sigmas") if theirs and name in theirs
                }
            self.yaml = self._write("names.yaml", document)

    def cache(self, img_size: int) -> str:
        if self._is_cache:
            return self._source
        if img_size not in self._caches:
            cache = f"{self._home}/{img_size}"
            self._refresh(cache, img_size)
            self._caches[img_size] = cache
        return self._caches[img_size]

    def _refresh(self, cache: str, img_size: int) -> None:
        options: dict[str, Any] = self._options | {"img_size": img_size}
        # The process that starts the ranks has usually just built it. A dry run takes no lock, so all ask at once.
        if LOCAL_RANK != -1 and is_cache(cache) and build(self._source, cache, dry_run=True, **options)["current"]:
            return
        while True:
            with contextlib.suppress(Busy), ProgressBars() as monitor:
                result = build(self._source, cache, monitor=monitor, **options)
                break
            time.sleep(SECONDS_BETWEEN_TRIES)  # for another rank or another run, whose work this one then reuses
        _log_outcome(result, monitor.warnings, cache)

    def _write(self, name: str, document: dict[str, Any]) -> str:
        path = f"{self._home}/{name}"
        write_yaml(path, document)
        return path


def _log_outcome(result: dict[str, Any], warnings: list[str], cache: str) -> None:
    findings = ", ".join(f"{count} {code}" for code, count in result["findings"].items()) or "none"
    changes = result["changes"]
    LOGGER.info(f"yoloprep: {changes['reused']} images reused, {changes['decoded']} decoded. Findings: {findings}.")
    LOGGER.info(printable(f"yoloprep: for more, run: yoloprep info {cache}"))
    for warning in warnings:
        LOGGER.warning(printable(f"yoloprep: {warning}"))


def _as_they_read_it(data: str) -> dict[str, Any] | None:
    """None if they cannot read it, as when its paths are from another machine. Nothing is downloaded."""
    if "://" in data or not data.lower().endswith((".yaml", ".yml")):
        return None
    try:
        theirs = dict(check_det_dataset(data, autodownload=False))
    except Exception:
        return None
    train = theirs["train"] if isinstance(theirs["train"], list) else [theirs["train"]]
    return theirs if all(path and os.path.exists(path) for path in train) else None
