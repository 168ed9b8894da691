"""Running a graph: here, on a Dask cluster, on Dataflow, or on any other runner by its name."""

import argparse
import contextlib
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import replace
from importlib import import_module
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from yoloprep.building.job import Job
from yoloprep.building.monitor import Monitor
from yoloprep.building.workers.helpers import Helpers
from yoloprep.errors import UsageError, YoloprepError
from yoloprep.support.text import excerpt
from yoloprep.transforms import dataflow
from yoloprep.transforms.graph import build_graph
from yoloprep.transforms.local_runner import LocalOptions, LocalRunner
from yoloprep.transforms.runner_names import DASK_RUNNER, DATAFLOW_RUNNER

Graph = Callable[[Any, Job], Any] | None  # None for the usual one
PARTITIONS_PER_DASK_THREAD = 4
SHARDS_PER_PARTITION = 4  # at least: Dask deals them by hash, and with fewer some partitions get far more work


def run_locally(graph: Graph, job: Job, flags: Sequence[str], monitor: Monitor) -> None:
    """On threads and their helpers, with no network and no open port. Beam's own DirectRunner downloads a program.

    Raises what a step raised, as it was. Ctrl-C stops the workers at their next image.
    """
    defaults = ["--direct_running_mode=in_memory", f"--direct_num_workers={job.workers}", "--no_pipeline_type_check"]
    pipeline = beam.Pipeline(LocalRunner(), LocalOptions([*defaults, *checked(flags)]))
    (graph or build_graph)(pipeline, job)
    # On another thread, so that Ctrl-C arrives here and not somewhere in Beam.
    with (
        job.monitored_by(monitor),
        contextlib.closing(job.shared(Helpers)),
        futures.ThreadPoolExecutor(1, "yoloprep-build") as thread,
    ):
        try:
            running = thread.submit(pipeline.run)
            while not futures.wait([running], timeout=0.2).done:  # on Windows, Ctrl-C does not end a wait
                pass
            running.result()
        except BaseException as error:
            monitor.stop(error)
    if monitor.failure:
        raise monitor.failure


def run_elsewhere(graph: Graph, job: Job, runner: str, flags: Sequence[str], monitor: Monitor, wait: bool) -> bool:
    """Returns whether the job ran to its end, rather than being staged or left to run."""
    if not wait and runner != DATAFLOW_RUNNER:
        monitor.say(f"A job on {runner} may end with the process that started it, so this waits for it.")
        wait = True
    with contextlib.ExitStack() as stack:
        chosen: Any = runner
        if runner == DASK_RUNNER:
            chosen, flags, job = _on_dask(job, flags)
        elif runner == DATAFLOW_RUNNER:
            flags = stack.enter_context(dataflow.with_our_package(flags))
        options = PipelineOptions(list(checked(flags)))
        try:
            pipeline = beam.Pipeline(chosen, options)
        except (ValueError, ImportError) as error:
            raise UsageError(f"Beam refuses this runner or its options: {error}") from None
        (graph or build_graph)(pipeline, job)
        result = None
        try:
            result = pipeline.run()
            if runner == DASK_RUNNER:
                stack.callback(result.client.close)
            if runner == DATAFLOW_RUNNER and not dataflow.announce(result, options, monitor):
                return False
            if wait:
                result.wait_until_finish()
        except KeyboardInterrupt:
            if result is not None:
                result.cancel()
            raise
        except Exception as error:
            last_line = str(error).strip().rpartition("\n")[2] or repr(error)
            unexplained = YoloprepError(f"The job failed on {runner}: {excerpt(last_line, 500)}")
            raise job.reported_failure() or unexplained from error
    return wait


def _on_dask(job: Job, flags: Sequence[str]) -> tuple[Any, list[str], Job]:
    """The runner, its options and the job. The graph gets a few partitions for each of the cluster's threads."""
    try:
        distributed = import_module("distributed")
        beam_dask = import_module("apache_beam.runners.dask.dask_runner")
        ours = import_module("yoloprep.transforms.dask_runner")
    except ImportError, AttributeError:
        raise UsageError('DaskRunner needs the [dask] extra. Run: pip install "dask[distributed]"') from None
    given = PipelineOptions(list(flags)).view_as(beam_dask.DaskOptions)
    if not (given.address or given.scheduler_file):
        raise UsageError("DaskRunner needs --dask_client_address=HOST:PORT, or --dask_scheduler_file.")
    try:
        with distributed.Client(
            given.address, scheduler_file=given.scheduler_file, timeout=given.timeout or 10
        ) as client:
            threads = max(sum(client.nthreads().values()), 1)
    except OSError as error:
        raise YoloprepError(f"The Dask scheduler cannot be reached: {error}. Check its address.") from None
    if not (given.npartitions or given.partition_size):
        flags = [*flags, f"--dask_partition_size={SHARDS_PER_PARTITION}"]
    workers = SHARDS_PER_PARTITION * PARTITIONS_PER_DASK_THREAD * threads
    return ours.DaskRunner(), list(flags), replace(job, workers=workers)


def checked(flags: Sequence[str]) -> Sequence[str]:
    """Beam passes over options that it does not know, and a mistyped one of ours would be among them."""
    if flags:
        parser = argparse.ArgumentParser(allow_abbrev=False, conflict_handler="resolve", exit_on_error=False)
        for kind in PipelineOptions.__subclasses__():
            if kind.__module__.startswith("apache_beam"):
                kind._add_argparse_args(parser)
        try:
            unknown = parser.parse_known_args(flags)[1]
        except argparse.ArgumentError as error:
            raise UsageError(f"Beam's {error}.") from None
        if unknown:
            raise UsageError(
                f"Neither yoloprep nor Beam has an option {unknown[0].partition('=')[0]}. See yoloprep build --help."
            )
    return flags
