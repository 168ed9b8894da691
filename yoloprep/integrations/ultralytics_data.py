"""From the `data` argument of Ultralytics to a current cache."""

import os
import time
from pathlib import Path
from typing import Any

from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import LOCAL_RANK, LOGGER

from yoloprep.cache.downloads import user_cache_folder
from yoloprep.cache.locks import Busy
from yoloprep.cache.manifest import info, is_cache
from yoloprep.errors import UsageError
from yoloprep.jobs import build
from yoloprep.sources.dataset import SPLITS
from yoloprep.storage import files
from yoloprep.storage.yaml_file import write_yaml
from yoloprep.text import printable

REFRESHED = "YOLOPREP_REFRESHED"  # how the process that starts the ranks tells them which cache it has just built


class Data:
    """`data` is a cache, or any source. `yaml` is a file that Ultralytics can parse, with the same class names."""

    def __init__(self, data: str | os.PathLike[str], img_size: int, build_options: dict[str, Any]) -> None:
        self._source, self._options, self._caches = files.absolute(data), build_options, dict[int, str]()
        self._is_cache = is_cache(self._source)
        self.yaml, theirs = os.fspath(data), None if self._is_cache else _as_they_read_it(os.fspath(data))
        origin = files.absolute(theirs["yaml_file"]) if theirs else self._source
        key = files.checksum(repr([origin, theirs and theirs["train"], build_options]).encode())[:12]
        self._home = os.path.join(user_cache_folder("caches"), f"{Path(origin).stem}-{key}")
        if theirs:  # they have their own idea of where `path` points, and it must be the same data
            if theirs["channels"] != 3:
                raise UsageError(f"{data} has channels: {theirs['channels']}. yoloprep supports RGB alone.")
            stated = {name: theirs[name] for name in (*SPLITS, "names", "kpt_shape") if theirs.get(name)}
            self._source = self._write("source.yaml", stated | {"path": os.path.abspath(theirs["path"])})
        summary = info(self.cache(img_size))
        if not theirs or list(theirs["names"].values()) != summary["names"]:
            places = dict.fromkeys(("train", "val", *summary["splits"]), self._home)  # they only check that it exists
            self.yaml = self._write("names.yaml", places | {"names": summary["names"]})

    def cache(self, img_size: int) -> str:
        if self._is_cache:
            return self._source
        if img_size not in self._caches:
            cache = self._caches[img_size] = f"{self._home}/{img_size}"
            if LOCAL_RANK == -1 or os.environ.get(REFRESHED) != cache:
                self._refresh(cache, img_size)
                os.environ[REFRESHED] = cache
        return self._caches[img_size]

    def _refresh(self, cache: str, img_size: int) -> None:
        from yoloprep.cli.progress import ProgressBars

        while True:
            try:
                with ProgressBars() as monitor:
                    result = build(self._source, cache, monitor=monitor, img_size=img_size, **self._options)
                break
            except Busy:  # another rank or another run, whose work this one then reuses
                time.sleep(1)
        findings = ", ".join(f"{count} {code}" for code, count in result["findings"].items()) or "none"
        changes = result["changes"]
        LOGGER.info(
            printable(
                f"yoloprep: {changes['reused']} images reused, {changes['decoded']} decoded. Findings: {findings}."
            )
        )
        LOGGER.info(printable(f"yoloprep: for more, run: yoloprep info {cache}"))
        for warning in monitor.warnings:
            LOGGER.warning(printable(f"yoloprep: {warning}"))

    def _write(self, name: str, document: dict[str, Any]) -> str:
        write_yaml(path := f"{self._home}/{name}", document)
        return path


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
