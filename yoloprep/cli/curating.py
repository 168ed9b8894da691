"""The commands that write a new dataset."""

import argparse
from pathlib import Path
from typing import Any

import yoloprep
from yoloprep.cli.options import (
    Once,
    add_cache_command,
    add_command,
    add_seed,
    add_settings,
    add_source,
    given_options,
    given_settings,
)
from yoloprep.errors import UsageError
from yoloprep.support.text import counted, printable

SPLIT_FOLDER = "split"
LEFT_OUT = {
    "crowds": ("crowd", "crowds"),
    "polygons": ("polygon beside a box", "polygons beside boxes"),
    "boxes": ("box that differs from its polygon's", "boxes that differ from their polygons'"),
    "keypoints": ("keypoint outside its image", "keypoints outside their images"),
}


def add_commands(commands: Any) -> None:
    split = add_command(commands, "split", _split, "divide a source or a cache into train, val and test")
    add_source(split)
    split.add_argument("-o", "--output", default=SPLIT_FOLDER, metavar="FOLDER", help="a new folder (default: split)")
    split.add_argument(
        "--val", default="0.1", metavar="N", help="the share (0.1 or 10%%) or the count for val (default: 0.1)"
    )
    split.add_argument("--test", default="0", metavar="N", help="the share or the count for test (default: 0)")
    split.add_argument(
        "--group-by",
        action=Once,
        metavar="folder|REGEX",
        help="keep together the images of a folder, or those in whose names this finds the same",
    )
    add_settings(split, without=("train", "val", "test"))
    add_seed(split)

    export = add_cache_command(commands, "export", _export, "write the repaired dataset, a subset, or crops")
    export.add_argument("-o", "--output", required=True, metavar="FOLDER", help="a new folder")
    export.add_argument("--format", choices=("yolo", "coco"), default="yolo", help="of the labels (default: yolo)")
    export.add_argument("--split", action=Once, help="write only this split")
    export.add_argument(
        "--classes", action=Once, metavar="A,B", help="only the images and boxes of these names or numbers"
    )
    export.add_argument("--count", type=int, metavar="N", help="at most this many images of each split")
    export.add_argument("--drop-duplicates", action="store_true", help="leave out images whose twin is kept")
    export.add_argument(
        "--shapes",
        action=argparse.BooleanOptionalAction,
        help="write every polygon, or boxes alone (default: what the task needs)",
    )
    export.add_argument(
        "--crops", action="store_true", help="write a square crop of each box, in a folder for its class"
    )
    add_seed(export)


def _split(arguments: argparse.Namespace) -> None:
    from yoloprep.building.progress import ProgressBars

    if not arguments.source:
        raise UsageError("Give a source or a cache to split.")
    folders = [_folder_of(Path(source).resolve()) for source in arguments.source]
    if arguments.output == SPLIT_FOLDER and any(map(Path.cwd().is_relative_to, folders)):
        raise UsageError("The split would be written into the dataset. Say where it goes with -o.")
    options = given_options(arguments, "seed", "group_by") | given_settings(arguments)
    with ProgressBars() as monitor:
        result = yoloprep.split(arguments.source, arguments.output, monitor=monitor, **options)
    total = sum(result["splits"].values())
    sizes = (f"{name}: {counted(count, 'image')} ({count / total:.0%})" for name, count in result["splits"].items())
    print(", ".join(sizes) + ".")
    if result["twins"] or result["rejected"]:
        print(
            f"{result['twins']:,} stayed with a twin or a group, and {result['rejected']:,} were left out as rejected."
        )
    if result["ungrouped"]:
        print(f"--group-by matched nothing in {counted(result['ungrouped'], 'image')}.")
    if result["leaks"]:
        print(f"A run of twins had to be cut, so {counted(result['leaks'], 'image')} at the cuts have a twin in train.")
    _print_shortfalls(result)
    print(printable(f"Wrote {arguments.output}/data.yaml"))


def _folder_of(source: Path) -> Path:
    return source.parent if source.is_file() else source


def _export(arguments: argparse.Namespace) -> None:
    options = given_options(arguments, "format", "split", "count", "seed", "drop_duplicates", "shapes", "crops")
    classes = [name.strip() for name in arguments.classes.split(",")] if arguments.classes else None
    result = yoloprep.export(arguments.cache, arguments.output, classes=classes, **options)
    things = counted(result["boxes"], "crop") if arguments.crops else counted(result["boxes"], "box", "boxes")
    print(printable(f"Wrote {things} of {counted(result['images'], 'image')} to {arguments.output}."))
    if arguments.drop_duplicates:
        counts = ", ".join(f"{count:,} from {split}" for split, count in result["dropped"].items())
        print(f"Duplicates dropped: {counts or 'none'}.")
    if result["labelled_otherwise"]:
        print(f"{result['labelled_otherwise']:,} of them had other objects labelled than the twin that was kept.")
    _print_shortfalls(result, has_yaml=arguments.format == "yolo" and not arguments.crops)


def _print_shortfalls(result: dict[str, Any], has_yaml: bool = True) -> None:
    if result["from_cache"]:
        print(f"{result['from_cache']:,} came from the cache, at its size: their sources have changed or are gone.")
    if result["left_out"]:
        kinds = ", ".join(counted(count, *LEFT_OUT[kind]) for kind, count in result["left_out"].items())
        print(f"YOLO rows have no place for {kinds}. yoloprep export --format coco keeps them.")
    if has_yaml and "train" in result["splits"] and "val" not in result["splits"]:
        print("There is no val, so data.yaml has trainers validate on train. yoloprep split makes one.")
