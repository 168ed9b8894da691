"""A module for each annotation format. Each defines a `FORMAT`, and is registered here."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from yoloprep.errors import UsageError

if TYPE_CHECKING:
    from yoloprep.formats.interface import Format

# Each is its module's name, with - for _. They are imported on first use, so that --help stays quick.
# Where two recognise one file, the first has it.
NAMES = (
    "dota",
    "kitti",
    "visdrone",
    "yolo",
    "voc",
    "labelme",
    "csv",
    "box-list",
    "label-studio",
    "via",
    "coco",
    "cvat",
)
VIDEO_NAMES = ("mot",)  # they label only videos, so a search for the labels of images passes them over
ALIASES = {"rolabelimg": "voc", "anylabeling": "labelme", "tensorflow": "csv", "lvis": "coco"}


def format_named(name: str) -> Format:
    found: Format = _module_of(name).FORMAT
    return found


@cache
def _module_of(name: str) -> ModuleType:
    require_format(name)
    return import_module(f"{__name__}.{ALIASES.get(name, name).replace('-', '_')}")


def every_format() -> list[Format]:
    return [format_named(name) for name in NAMES]


def require_format(name: str) -> None:
    if name not in (*NAMES, *VIDEO_NAMES, *ALIASES):
        raise UsageError(f"label_format must be one of {', '.join(sorted(NAMES + VIDEO_NAMES))}, not {name!r}.")
