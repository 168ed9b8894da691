"""The jobs that users start."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from yoloprep.building.job import OUTCOME, Job, Monitor
from yoloprep.building.losses import loss_message
from yoloprep.cache.inventory import SCRATCH, remove_temporary_files
from yoloprep.cache.locks import writing
from yoloprep.cache.manifest import UnreadableManifest, info, read_manifest
from yoloprep.cores import usable_cores
from yoloprep.errors import TEMPORARY_PREFIX, StorageError, UsageError, YoloprepError, explained, require_whole
from yoloprep.settings import LOCAL_RUNNER, OWN_RUNNERS, PathLike, Settings
from yoloprep.storage import files
from yoloprep.transforms.quiet import quiet_beam

CLUSTER_WORKERS = 64  # a split is dealt into a multiple of this many shards, if it has the images


def build(
    source: PathLike | None,
    cache: PathLike,
    *,
    workers: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    runner: str = LOCAL_RUNNER,
    beam_options: Sequence[str] = (),
    wait: bool = True,
    graph: Callable[[Any, Job], Any] | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Verify `source` and bring `cache` up to date with it. `settings` are the fields of `Settings`.

    Returns what `info` does, with `changes`, `losses` and `reclaimable_bytes`.
    A dry run returns `changes`, `losses` and `current` alone.
    A job that was only staged, or that is not waited for, returns nothing.
    """
    runner = next((name for name in OWN_RUNNERS if name.lower() in (runner.lower(), f"{runner.lower()}runner")), runner)
    monitor = monitor or Monitor()
    with _job(source, workers, settings) as draft:
        from yoloprep.transforms import dataflow, runners
        from yoloprep.transforms.graph import build_graph

        graph = graph or build_graph
        job = replace(draft, cache=files.absolute(cache), force=force, mode="dry-run" if dry_run else "build")
        if dry_run:  # it decodes nothing, so it needs no cluster
            runners.run_locally(graph, job, (), monitor)
            return _with_losses_told(_outcome(job), monitor)
        if not wait and runner not in (LOCAL_RUNNER, "DataflowRunner"):
            monitor.say(f"A job on {runner} may end with the process that started it, so this waits for it.")
            wait = True
        if runner == "DataflowRunner":
            dataflow.refuse_early(job, beam_options)
        if runner != LOCAL_RUNNER:
            job = replace(job, scratch=f"{job.cache}/{SCRATCH}/{job.run_id}", workers=workers or CLUSTER_WORKERS)

        with writing(job.cache):
            with contextlib.suppress(UnreadableManifest):
                read_manifest(job.cache)  # refuses a newer format
            remove_temporary_files(job.cache)
            if runner == LOCAL_RUNNER:
                runners.run_locally(graph, job, beam_options, monitor)
            elif not runners.run_elsewhere(graph, job, runner, beam_options, monitor, wait):
                return {}
            result = info(job.cache) | _outcome(job)
            with contextlib.suppress(StorageError):  # the next build will
                remove_temporary_files(job.cache)
            return _with_losses_told(result, monitor)


def _with_losses_told(result: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    if result["losses"]:
        monitor.warn(loss_message(result["losses"], "Until you run yoloprep clean, what comes back needs no decoding."))
    return result


def check(
    source: PathLike | None,
    *,
    workers: int | None = None,
    monitor: Monitor | None = None,
    details: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Verify as `build` does, and keep nothing. `ok` says whether the build would pass, and `failure` why not."""
    with checked_into_scratch(source, workers=workers, monitor=monitor, **settings) as (scratch, outcome):
        return outcome | {key: value for key, value in info(scratch, details).items() if key != "bytes"}


@contextlib.contextmanager
def checked_into_scratch(
    source: PathLike | None, *, workers: int | None = None, monitor: Monitor | None = None, **settings: Any
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A temporary cache with an index but no pixels, and the verdict."""
    with _job(source, workers, settings) as job:
        from yoloprep.transforms.graph import build_graph
        from yoloprep.transforms.runners import run_locally

        run_locally(build_graph, job, (), monitor or Monitor())
        yield job.scratch, _outcome(job)


@contextlib.contextmanager
def _job(source: PathLike | None, workers: int | None, settings: dict[str, Any]) -> Iterator[Job]:
    if unknown := sorted(settings.keys() - {setting.name for setting in fields(Settings)}):
        raise UsageError(f"There is no setting called {unknown[0]}.")
    checked = Settings(**settings).anchored()
    if not (source or checked.train or checked.val or checked.test):
        raise UsageError("Give a source, or --train.")
    workers = usable_cores() if workers is None else workers
    require_whole("workers", workers, 1, 4096)
    with explained(), quiet_beam(), tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX) as scratch:
        yield Job(files.absolute(source) if source else None, scratch, scratch, checked, workers, "check")


def _outcome(job: Job) -> dict[str, Any]:
    try:
        return dict(json.loads(files.read(os.path.join(job.scratch, OUTCOME))))
    except FileNotFoundError:
        raise YoloprepError(
            f"The job ended without a commit. Check that it was not cancelled, and that its workers see {job.cache}."
        ) from None
