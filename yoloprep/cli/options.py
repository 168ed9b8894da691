"""What happens when an option is repeated. argparse would keep the last value, and drop the others in silence."""

import argparse
from typing import Any


class Once(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) not in (self.default, value):
            parser.error(f"{option} was given twice. Give it once.")
        setattr(namespace, self.dest, value)


class Joined(argparse.Action):
    """For a list between commas."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, option: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, f"{earlier},{value}" if earlier else value)


BY_NAME: dict[str, Any] = {"once": Once, "joined": Joined}
