"""The commands that read a source."""

import argparse
import json
import re
import shlex
import sys
import time
from dataclasses import fields
from typing import Any

from yoloprep.cli import options as repeats
from yoloprep.cli.summary import add_output_options, print_changes, print_summary
from yoloprep.errors import DataError
from yoloprep.settings import LOCAL_RUNNER, Settings
from yoloprep.text import byte_size, printable

SOURCE_HELP = "a data.yaml, a dataset folder, an image or box list, an obj.data or a COCO JSON"


def add_commands(commands: Any) -> None:
    build = commands.add_parser("build", help="verify a dataset and write its cache", allow_abbrev=False)
    build.add_argument("-o", "--output", required=True, metavar="CACHE", help="the folder of the cache")
    build.add_argument("--force", action="store_true", help="reuse nothing from earlier builds")
    build.add_argument("--dry-run", action="store_true", help="say what would change; exit with 1 if anything would")
    build.add_argument(
        "--runner", default=LOCAL_RUNNER, help="DirectRunner, DaskRunner, DataflowRunner, or another of Beam's"
    )
    build.add_argument("--no-wait", action="store_true", help="submit the job to Dataflow, and leave it running")
    build.epilog = "Any other option goes to Beam, such as --project=ID or --dask_client_address=HOST:PORT."
    add_settings(build)
    build.set_defaults(run=_build, beam_options=[])

    check = commands.add_parser("check", help="verify a dataset, and write nothing", allow_abbrev=False)
    add_output_options(check)
    add_settings(check)
    check.set_defaults(run=_check)


def add_settings(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    parser.add_argument("source", nargs="?", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument("--workers", type=int, metavar="N", help="threads (default: every usable core)")
    titles = dict.fromkeys(setting.metadata["group"] for setting in fields(Settings))
    groups = {title: parser.add_argument_group(title) for title in titles}
    for setting in (setting for setting in fields(Settings) if setting.name not in without):
        keywords: dict[str, Any] = dict(setting.metadata, default=setting.default)
        keywords["help"] += f" (default: {setting.default})" if setting.default else ""
        if action := keywords.get("action"):
            keywords["action"] = repeats.BY_NAME.get(action, action)
        groups[keywords.pop("group")].add_argument("--" + setting.name.replace("_", "-"), **keywords)


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    names = {"workers", *(setting.name for setting in fields(Settings))}
    return {name: value for name, value in vars(arguments).items() if name in names}


def _build(arguments: argparse.Namespace) -> int:
    started, cache = time.monotonic(), printable(arguments.output)
    from yoloprep.cli.progress import ProgressBars
    from yoloprep.jobs import build

    options = settings_of(arguments) | {"force": arguments.force, "dry_run": arguments.dry_run}
    options |= {"runner": arguments.runner, "beam_options": arguments.beam_options, "wait": not arguments.no_wait}
    with ProgressBars() as monitor:
        result = build(arguments.source, arguments.output, monitor=monitor, **options)
    status = _print_outcome(result, cache, arguments.dry_run, time.monotonic() - started)
    for warning in monitor.warnings:
        sys.stdout.flush()
        print(f"\nWARNING: {printable(warning)}", file=sys.stderr)
    return status


def _print_outcome(result: dict[str, Any], cache: str, dry_run: bool, seconds: float) -> int:
    if not result:
        print(f"The job is staged or running. When it has ended, see: yoloprep info {shlex.quote(cache)}")
        return 0
    if dry_run:
        print_changes(result["changes"], "to reuse", "to decode")
        print(f"{cache} is {'current' if result['current'] else 'out of date'}.")
        return 0 if result["current"] else 1
    print_summary(result)
    print_changes(result["changes"], "reused", "decoded")
    print(f"Built {cache}: {byte_size(result['bytes'])} in {seconds:.1f} s.")
    # After a loss, the old shards may be the only copy of those images.
    if result["reclaimable_bytes"] > min(0.02 * result["bytes"], 1e8) and not result["losses"]:
        print(f"About {byte_size(result['reclaimable_bytes'])} can be reclaimed: yoloprep clean {shlex.quote(cache)}")
    return 0


def respell_job_labels(argv: list[str]) -> list[str]:
    """Dataflow has a --labels too, for KEY=VALUE or JSON. Beam also takes it as --label, which is not ours."""
    if not re.search(r"--runner[= ]dataflow", " ".join(argv), re.IGNORECASE):
        return argv
    respelled = list(argv)
    for at, word in enumerate(argv):
        option, joined, value = word.partition("=")
        value = value if joined else "".join(argv[at + 1 : at + 2])
        if option == "--labels" and re.match(r"\s*\{|[\w-]+=", value):
            respelled[at] = word.replace("--labels", "--label", 1)
    return respelled


def _check(arguments: argparse.Namespace) -> None:
    from yoloprep.cli.progress import ProgressBars
    from yoloprep.jobs import check

    with ProgressBars() as monitor:
        result = check(
            arguments.source, monitor=monitor, details=arguments.json or arguments.all, **settings_of(arguments)
        )
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_summary(result, arguments.all)
    if not result["ok"]:
        raise DataError(result["failure"])
    if not arguments.json:
        print("This dataset would build.")
