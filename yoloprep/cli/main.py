"""The command line. Commands import what they need when they run, so that --help and info are quick."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from yoloprep.cli import building, caches, insight
from yoloprep.cli.streams import tolerant_streams
from yoloprep.errors import YoloprepError, explained
from yoloprep.settings import LOCAL_RUNNER
from yoloprep.text import printable

INTERRUPTED = 130
# Beam imports those that are installed, which takes half its time. Our own buckets go through pyarrow.
BEAMS_CLOUD_CLIENTS = (
    "apitools",
    "azure",
    "boto3",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "pymongo",
)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="yoloprep", description="Verify and cache YOLO datasets for fast training.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (building, caches, insight):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None, own_process: bool = False) -> int:
    with tolerant_streams():
        return _run(list(sys.argv[1:] if argv is None else argv), own_process)


def _run(argv: list[str], own_process: bool) -> int:
    parser = make_parser()
    arguments, others = parser.parse_known_args(building.respell_job_labels(argv))
    if others and not hasattr(arguments, "beam_options"):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.beam_options = others
    if own_process and getattr(arguments, "runner", LOCAL_RUNNER) == LOCAL_RUNNER and not others:
        sys.modules.update(dict.fromkeys(BEAMS_CLOUD_CLIENTS))  # type: ignore[arg-type]  # None: as if not installed
    try:
        with explained():
            try:
                return arguments.run(arguments) or 0
            finally:
                sys.stdout.flush()
    except YoloprepError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED


def program() -> int:
    """`main` as a process of its own, where the libraries' settings and the garbage collector are ours to tune.

    Importing Beam and listing a dataset make objects by the million, and hardly any garbage.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and our matrices are small
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # we already have a thread for each core
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # a damaged file is a finding
    warnings.filterwarnings("ignore", module="PIL")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(200_000, 20, 50)
    status = main(own_process=True)
    gc.freeze()  # spares the last collection
    return status
