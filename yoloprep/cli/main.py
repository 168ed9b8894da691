"""The command line. Commands import what they need when they run, so that --help and info are quick."""

import argparse
import gc
import sys
from collections.abc import Sequence

import yoloprep
from yoloprep.cli import audit, building, caches, curating, showing, yolo
from yoloprep.cli.streams import tolerant_streams
from yoloprep.errors import YoloprepError, explained
from yoloprep.support.own_process import tune_own_process
from yoloprep.support.text import printable

INTERRUPTED = 130


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="yoloprep", description="Verify and cache YOLO datasets for fast training.")
    parser.add_argument("--version", action="version", version=f"yoloprep {yoloprep.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (building, caches, showing, curating, audit, yolo):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    with tolerant_streams():
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        try:
            with explained():
                try:
                    return arguments.run(arguments) or 0
                finally:
                    sys.stdout.flush()  # so that a failure to write is reported like any other
        except YoloprepError as error:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            return error.exit_code
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return INTERRUPTED


def _parse(argv: list[str]) -> argparse.Namespace:
    if argv[:1] == [yolo.NAME]:
        return yolo.parsed(argv[1:])
    parser = make_parser()
    arguments, others = parser.parse_known_args(building.respell_job_labels(argv))
    while others and not others[0].startswith("-") and hasattr(arguments, "source"):
        arguments.source = [*arguments.source, others.pop(0)]  # argparse takes only the first run of them
    if others and not hasattr(arguments, "beam_options"):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.beam_options = others
    return arguments


def program() -> int:
    """`main` as a process of its own, where the libraries' settings and the garbage collector are ours to tune."""
    if sys.argv[1:2] == [yolo.NAME]:  # a training run is not ours to tune
        return main()
    tune_own_process()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    gc.freeze()  # spares the last collection
    return status
