"""The command that hands its arguments to Ultralytics."""

import argparse
from importlib.util import find_spec
from typing import Any

from yoloprep.cli.options import add_command
from yoloprep.errors import UsageError

NAME = "yolo"


def add_commands(commands: Any) -> None:
    add_command(commands, NAME, _yolo, "Ultralytics' own command line, fed by yoloprep: yoloprep yolo train data=...")


def parsed(words: list[str]) -> argparse.Namespace:
    """Ultralytics parses them itself, its --help included."""
    return argparse.Namespace(run=_yolo, words=words)


def _yolo(arguments: argparse.Namespace) -> None:
    if not find_spec("ultralytics"):
        raise UsageError("This command needs Ultralytics. Install yoloprep with its [ultralytics] extra.")
    from yoloprep.integrations.ultralytics import command

    command.run(arguments.words)
