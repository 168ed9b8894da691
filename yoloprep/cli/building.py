"""The commands that read a source."""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import yoloprep
from yoloprep.cli.options import add_command, add_output_options, add_settings, add_source, given_settings
from yoloprep.cli.summary import print_changed_options, print_changes, print_summary
from yoloprep.errors import DataError
from yoloprep.storage import pathnames
from yoloprep.support.text import byte_size, printable
from yoloprep.transforms.runner_names import LOCAL_RUNNER

WORTH_RECLAIMING_SHARE = 0.02
WORTH_RECLAIMING_BYTES = 10**8


def add_commands(commands: Any) -> None:
    build = add_command(commands, "build", _build, "verify a dataset and write its cache")
    add_source(build)
    build.add_argument("-o", "--output", required=True, metavar="CACHE", help="the folder of the cache")
    _add_run_options(build)
    add_settings(build)

    rebuild = add_command(commands, "rebuild", _rebuild, "build a cache again, with its recorded source and options")
    rebuild.add_argument("cache", metavar="CACHE")
    _add_run_options(rebuild)
    add_settings(rebuild, show_defaults=False)

    check = add_command(commands, "check", _check, "verify a dataset, and write nothing")
    add_source(check)
    add_output_options(check)
    add_settings(check)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="reuse nothing from earlier builds")
    parser.add_argument("--dry-run", action="store_true", help="say what would change; exit with 1 if anything would")
    parser.add_argument(
        "--runner", default=LOCAL_RUNNER, help="DirectRunner, DaskRunner, DataflowRunner, or another of Beam's"
    )
    parser.add_argument("--no-wait", action="store_true", help="submit the job to Dataflow, and leave it running")
    parser.epilog = "Any other option goes to Beam, such as --project=ID or --dask_client_address=HOST:PORT."
    parser.set_defaults(beam_options=[])


def respell_job_labels(argv: list[str]) -> list[str]:
    """Dataflow has a --labels too, for KEY=VALUE or JSON. Beam also takes it as --label, which is not ours."""
    if not re.search(r"--runner[= ]dataflow", " ".join(argv), re.IGNORECASE):
        return argv
    respelled = []
    for word, following in zip(argv, [*argv[1:], ""], strict=True):
        option, equals, attached = word.partition("=")
        is_job_label = option == "--labels" and re.match(r"\s*\{|[\w-]+=", attached if equals else following)
        respelled.append(word.replace("--labels", "--label", 1) if is_job_label else word)
    return respelled


def _build(arguments: argparse.Namespace) -> int:
    started = time.monotonic()  # before the imports, which are part of the wait
    return _run(partial(yoloprep.build, arguments.source, arguments.output), arguments.output, arguments, started)


def _rebuild(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    return _run(partial(yoloprep.rebuild, arguments.cache), arguments.cache, arguments, started)


def _run(job: Callable[..., dict[str, Any]], cache: str, arguments: argparse.Namespace, started: float) -> int:
    from yoloprep.building.progress import ProgressBars

    with ProgressBars() as monitor:
        result = job(
            force=arguments.force,
            dry_run=arguments.dry_run,
            runner=arguments.runner,
            beam_options=arguments.beam_options,
            wait=not arguments.no_wait,
            monitor=monitor,
            **given_settings(arguments),
        )
    cache = printable(cache)
    if not result:
        print(f"The job is staged or running. When it has ended, see: yoloprep info {pathnames.in_a_command(cache)}")
    elif arguments.dry_run:
        print_changes(result["changes"], "to reuse", "to decode")
        print_changed_options(result)
        print(f"{cache} is {'current' if result['current'] else 'out of date'}.")
    else:
        _print_built(result, cache, time.monotonic() - started)
    sys.stdout.flush()
    for warning in monitor.warnings:
        print(f"\nWARNING: {printable(warning)}", file=sys.stderr)
    return 0 if result.get("current", True) else 1


def _print_built(result: dict[str, Any], cache: str, seconds: float) -> None:
    print_summary(result)
    print_changes(result["changes"], "reused", "decoded")
    print_changed_options(result)
    print(f"Built {cache}: {byte_size(result['bytes'])} in {seconds:.1f} s.")
    reclaimable = result["reclaimable_bytes"]
    is_worth_it = reclaimable > min(WORTH_RECLAIMING_SHARE * result["bytes"], WORTH_RECLAIMING_BYTES)
    if is_worth_it and not result["losses"]:  # after a loss, the old shards may be the only copy of those images
        print(f"About {byte_size(reclaimable)} can be reclaimed: yoloprep clean {pathnames.in_a_command(cache)}")


def _check(arguments: argparse.Namespace) -> None:
    from yoloprep.building.progress import ProgressBars

    details = arguments.json or arguments.all
    with ProgressBars() as monitor:
        result = yoloprep.check(arguments.source, monitor=monitor, details=details, **given_settings(arguments))
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_summary(result, arguments.all)
    if not result["ok"]:
        raise DataError(result["failure"])
    if not arguments.json:
        print("This dataset would build.")
