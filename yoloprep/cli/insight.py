"""The commands that show and curate data."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import yoloprep
from yoloprep.cli.options import Once, add_cache_command, add_command, add_settings, add_source, given_settings
from yoloprep.errors import UsageError
from yoloprep.settings import TASKS
from yoloprep.support.text import counted, printable

SPLIT_FOLDER = "split"
LEFT_OUT = {
    "crowds": ("crowd", "crowds"),
    "polygons": ("polygon beside a box", "polygons beside boxes"),
    "boxes": ("box that differs from its polygon's", "boxes that differ from their polygons'"),
    "keypoints": ("keypoint outside its image", "keypoints outside their images"),
}
RECIPE_HELP = "default, v3, v4, v5, ultralytics, a hyp.yaml or an args.yaml"


def add_commands(commands: Any) -> None:
    report = add_cache_command(commands, "report", _report, "write an HTML page about a cache's data and findings")
    report.add_argument("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")

    preview = add_cache_command(commands, "preview", _preview, "draw real batches with their labels")
    preview.add_argument("-o", "--output", default="preview.png", metavar="FILE", help="default: preview.png")
    preview.add_argument("--augment", nargs="?", const="default", metavar="RECIPE", help=RECIPE_HELP)
    preview.add_argument("--count", type=int, default=16, metavar="N", help="how many samples (default: 16)")
    preview.add_argument("--rect", action="store_true", help="batches of like aspect ratio")

    bench = add_cache_command(commands, "bench", _bench, "measure the images a second that this machine can feed")
    bench.add_argument("--augment", default="default", metavar="RECIPE", help=RECIPE_HELP)
    bench.add_argument("--batch-size", type=int, default=16, metavar="N", help="default: 16")
    bench.add_argument("--seconds", type=float, default=3.0, help="for each number of threads (default: 3)")

    anchors = add_cache_command(commands, "anchors", _anchors, "score anchors, and fit better ones")
    anchors.add_argument(
        "--given", action=Once, metavar="W,H...", help="the anchors to score (default: YOLOv5's for COCO)"
    )
    anchors.add_argument("--count", type=int, default=9, metavar="N", help="how many to fit (default: 9)")
    anchors.add_argument("--threshold", type=float, default=4.0, help="the largest side ratio that fits (default: 4)")
    anchors.add_argument("--json", action="store_true", help="print JSON")

    preview.add_argument("--task", choices=TASKS, help="default: the cache's")
    bench.add_argument("--task", choices=TASKS, default="detect", help="default: detect")
    for parser in (preview, bench, anchors):
        parser.add_argument("--split", default="train", help="default: train")
        parser.add_argument("--img-size", type=int, metavar="PX", help="default: the cache's")

    split = add_command(commands, "split", _split, "deal a source or a cache into train, val and test")
    add_source(split)
    split.add_argument("-o", "--output", default=SPLIT_FOLDER, metavar="FOLDER", help="a new folder (default: split)")
    split.add_argument("--val", default="0.1", metavar="N", help="a share (0.1 or 10%%) or a count (default: 0.1)")
    split.add_argument("--test", default="0", metavar="N", help="likewise (default: 0)")
    split.add_argument(
        "--group-by",
        action=Once,
        metavar="folder|REGEX",
        help="keep together the images of a folder, or those in whose names this finds the same",
    )
    add_settings(split, without=("train", "val", "test"))

    export = add_cache_command(commands, "export", _export, "write the repaired dataset, a subset, or crops")
    export.add_argument("-o", "--output", required=True, metavar="FOLDER", help="a new folder")
    export.add_argument("--format", choices=("yolo", "coco"), default="yolo", help="default: yolo")
    export.add_argument("--split", action=Once, help="only this one")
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

    for parser in (preview, anchors, split, export):
        parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def _recipe(name: str | None) -> Any:
    if not name:
        return None
    if name.lower().endswith((".yaml", ".yml")):
        return yoloprep.Augment.from_yaml(name, close_mosaic=0)
    return yoloprep.Augment() if name == "default" else yoloprep.Augment.preset(name)


def _report(arguments: argparse.Namespace) -> None:
    print(printable(f"Wrote {yoloprep.report(arguments.cache, arguments.output)}"))


def _preview(arguments: argparse.Namespace) -> None:
    options = _options(arguments, "split", "count", "rect", "img_size", "seed")
    if arguments.task:
        options["task"] = arguments.task
    yoloprep.preview(arguments.cache, arguments.output, augment=_recipe(arguments.augment), shuffle=True, **options)
    print(printable(f"Wrote {arguments.output}"))


def _bench(arguments: argparse.Namespace) -> None:
    options = _options(arguments, "split", "task", "seconds", "batch_size", "img_size")
    for threads, rate in yoloprep.bench(arguments.cache, augment=_recipe(arguments.augment), **options):
        print(f"{counted(threads, 'thread'):>11}: {rate:,.0f} images/s", flush=True)


def _anchors(arguments: argparse.Namespace) -> None:
    from yoloprep.geometry.sizes import TINY_BOX_PX
    from yoloprep.insight.anchors import ENOUGH_RECALL

    options = _options(arguments, "split", "count", "threshold", "img_size", "seed")
    if arguments.given:
        options["given"] = [float(number) for number in re.findall(r"-?\d*\.?\d+", arguments.given)]
    result = yoloprep.anchors(arguments.cache, **options)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    boxes = counted(result["boxes"], "box", "boxes")
    print(f"{boxes} at {result['img_size']} px; {result['tiny_boxes']:,} under {TINY_BOX_PX} px.\n")
    print(f"{'':8}{'best possible recall':>22}{'anchors a box':>15}{'fitness':>9}")
    for kind in ("given", "fitted"):
        print("{:8}{recall:22.4f}{anchors_per_box:15.2f}{fitness:9.4f}".format(kind, **result[kind]))
    enough = f"The given anchors will do: their recall is over {ENOUGH_RECALL}."
    verdict = "Use the fitted anchors." if result["refit"] else enough
    print(f"\n{verdict}\n\n# YOLOv5\n{result['yaml']}\n# Darknet\n{result['darknet']}", end="")


def _split(arguments: argparse.Namespace) -> None:
    from yoloprep.building.progress import ProgressBars

    if not arguments.source:
        raise UsageError("Give a source or a cache to split.")
    folders = [_folder_of(Path(source).resolve()) for source in arguments.source]
    if arguments.output == SPLIT_FOLDER and any(map(Path.cwd().is_relative_to, folders)):
        raise UsageError("The split would be written into the dataset. Say where it goes with -o.")
    options = _options(arguments, "seed", "group_by") | given_settings(arguments)
    with ProgressBars() as monitor:
        result = yoloprep.split(arguments.source, arguments.output, monitor=monitor, **options)
    total = sum(result["splits"].values())
    sizes = (f"{name}: {counted(count, 'image')} ({count / total:.0%})" for name, count in result["splits"].items())
    print(", ".join(sizes) + ".")
    print(f"{result['twins']:,} stayed with a twin or a group, and {result['rejected']:,} were left out as rejected.")
    if result["ungrouped"]:
        print(f"--group-by matched nothing in {counted(result['ungrouped'], 'image')}.")
    if result["leaks"]:
        print(f"A run of twins had to be cut, so {counted(result['leaks'], 'image')} at the cuts have a twin in train.")
    _print_shortfalls(result)
    print(printable(f"Wrote {arguments.output}/data.yaml"))


def _folder_of(source: Path) -> Path:
    return source.parent if source.is_file() else source


def _export(arguments: argparse.Namespace) -> None:
    options = _options(arguments, "format", "split", "count", "seed", "drop_duplicates", "shapes", "crops")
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
