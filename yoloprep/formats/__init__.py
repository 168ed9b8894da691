"""A module for each annotation format. Each defines a `FORMAT`, and is registered here."""

from importlib import import_module
from typing import TYPE_CHECKING

from yoloprep.errors import UsageError

if TYPE_CHECKING:
    from yoloprep.formats.interface import Format

# Each is its module's name, with - for _. They are imported on first use, so that --help stays quick.
NAMES = (
    "yolo",
    "voc",
    "coco",
    "box-list",
)


def format_named(name: str) -> "Format":
    require_format(name)
    found: Format = import_module(f"{__name__}.{name.replace('-', '_')}").FORMAT
    return found


def every_format() -> list["Format"]:
    return [format_named(name) for name in NAMES]


def require_format(name: str) -> None:
    if name not in NAMES:
        raise UsageError(f"label_format must be one of {', '.join(NAMES)}, not {name!r}.")
