"""The options that several commands share, and what happens when one is repeated."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

from yoloprep import formats
from yoloprep.settings import Settings

SOURCE_HELP = "a data.yaml, a dataset folder, a list of images, or a file of annotations; several are merged"


class Once(argparse.Action):
    """argparse would keep the last value, and drop the others in silence."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest, self.default) not in (self.default, value):
            parser.error(f"{option} was given twice. Give it once.")
        setattr(namespace, self.dest, value)


class Joined(argparse.Action):
    """For a list between commas."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, option: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, f"{earlier},{value}" if earlier else value)


_ACTIONS: dict[str, Any] = {"once": Once, "joined": Joined, "switch": argparse.BooleanOptionalAction}


def option_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def add_command(commands: Any, name: str, run: Callable[..., Any], summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def add_cache_command(commands: Any, name: str, run: Callable[..., Any], summary: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run, summary)
    parser.allow_abbrev = True  # no option of these goes to Beam
    parser.add_argument("cache", metavar="CACHE")
    return parser


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="*", metavar="SOURCE", help=SOURCE_HELP)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the random choices (default: 0)")


def add_settings(parser: argparse.ArgumentParser, without: Collection[str] = (), show_defaults: bool = True) -> None:
    """An option that is not given is left out of the arguments."""
    parser.add_argument("--workers", type=int, metavar="N", help="images to work on at once (default: usable cores)")
    titles = dict.fromkeys(setting.metadata["group"] for setting in fields(Settings))
    groups = {title: parser.add_argument_group(title) for title in titles}
    for setting in fields(Settings):
        if setting.name in without:
            continue
        keywords: dict[str, Any] = dict(setting.metadata, default=argparse.SUPPRESS)
        if show_defaults and setting.default:
            keywords["help"] += f" (default: {setting.default})"
        if setting.name == "label_format":
            keywords["choices"] = [*sorted(formats.NAMES + formats.VIDEO_NAMES), *formats.ALIASES]
        if keywords.get("action") in _ACTIONS:
            keywords["action"] = _ACTIONS[keywords["action"]]
        groups[keywords.pop("group")].add_argument(option_name(setting.name), **keywords)


def given_options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    names = {"workers", *(setting.name for setting in fields(Settings))}
    return {name: value for name, value in vars(arguments).items() if name in names}


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--all", action="store_true", help="list every finding, not one example of each")
