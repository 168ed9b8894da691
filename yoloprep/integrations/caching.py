"""Bringing a cache up to date before a trainer starts, once for all its ranks."""

import contextlib
import os
import time
from collections.abc import Mapping
from typing import Any

from yoloprep.building.progress import ProgressBars
from yoloprep.building.upkeep import home
from yoloprep.cache.locks import Busy
from yoloprep.cache.manifest import is_cache
from yoloprep.errors import DiskFull, UsageError, explained
from yoloprep.jobs import build
from yoloprep.storage import pathnames
from yoloprep.storage.files import HOME_VARIABLE

PIXELS_VARIABLE = "YOLOPREP_PIXELS"
SECONDS_BETWEEN_TRIES = 1


def options_for(task: str, build_options: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords of `build`. Any labels serve detection, so only another task is asked for."""
    asked = {} if task == "detect" else {"task": task}
    return with_chosen_pixels({**asked, **build_options})


def with_chosen_pixels(options: dict[str, Any]) -> dict[str, Any]:
    """A trainer's own arguments have no place for our build's, so the environment chooses JPEG shards."""
    pixels = os.environ.get(PIXELS_VARIABLE) or "npy"
    if pixels not in ("npy", "jpeg"):
        raise UsageError(f"{PIXELS_VARIABLE} must be npy or jpeg, not {pixels!r}.")
    return options if pixels == "npy" else {"pixels": pixels} | options


def refresh_at_home(sources: Any, cache: str, origin: str, options: dict[str, Any]) -> None:
    """As `refresh`, for a cache that the user did not name, and so must be told of."""
    if not is_cache(cache):
        ProgressBars().say(
            f"yoloprep: caching {origin} in {cache}\n"
            f"yoloprep: {HOME_VARIABLE} moves these caches. To list or prune them, run: yoloprep caches"
        )
    try:
        refresh(sources, cache, options)
    except DiskFull as error:
        jpeg = "" if options.get("pixels") == "jpeg" else f"{PIXELS_VARIABLE}=jpeg chooses JPEG shards, and "
        raise DiskFull(
            f"{error}\nIn a trainer, the environment variable {jpeg}{HOME_VARIABLE} names another folder. "
            "To delete old caches, run: yoloprep caches --prune"
        ) from None
    with explained():
        home.note_use(cache, origin)


def refresh(sources: Any, cache: str, options: dict[str, Any]) -> None:
    # The process that starts the ranks has usually just built it. A dry run takes no lock, so all ask at once.
    if "LOCAL_RANK" in os.environ and is_cache(cache) and build(sources, cache, dry_run=True, **options)["current"]:
        return
    while True:
        with contextlib.suppress(Busy), ProgressBars() as monitor:
            result = build(sources, cache, monitor=monitor, **options)
            break
        time.sleep(SECONDS_BETWEEN_TRIES)  # for another rank or another run, whose work this one then reuses
    findings = ", ".join(f"{count} {code}" for code, count in result["findings"].items()) or "none"
    changes = result["changes"]
    monitor.say(f"yoloprep: {changes['reused']} images reused, {changes['decoded']} decoded. Findings: {findings}.")
    monitor.say(f"yoloprep: for more, run: yoloprep info {pathnames.in_a_command(cache)}")
    for warning in monitor.warnings:
        monitor.say(f"yoloprep: warning: {warning}")
