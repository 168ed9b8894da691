"""The commands that show a cache's data."""

import argparse
import json
import re
from typing import Any

import yoloprep
from yoloprep.cli.options import (
    Once,
    add_cache_command,
    add_seed,
    given_options,
)
from yoloprep.settings import TASKS
from yoloprep.support.text import counted, printable

RECIPE_HELP = "default, v3, v4, v5, ultralytics, a hyp.yaml or an args.yaml"


def add_commands(commands: Any) -> None:
    report = add_cache_command(commands, "report", _report, "write an HTML page about a cache's data and findings")
    report.add_argument(
        "-o", "--output", default="report.html", metavar="FILE", help="the page to write (default: report.html)"
    )

    preview = add_cache_command(commands, "preview", _preview, "draw real batches with their labels")
    preview.add_argument(
        "-o", "--output", default="preview.png", metavar="FILE", help="the picture to write (default: preview.png)"
    )
    preview.add_argument("--augment", nargs="?", const="default", metavar="RECIPE", help=RECIPE_HELP)
    preview.add_argument("--count", type=int, default=16, metavar="N", help="how many samples (default: 16)")
    preview.add_argument("--rect", action="store_true", help="batches of like aspect ratio")

    bench = add_cache_command(commands, "bench", _bench, "measure the images a second that this machine can feed")
    bench.add_argument("--augment", default="default", metavar="RECIPE", help=RECIPE_HELP)
    bench.add_argument("--batch-size", type=int, default=16, metavar="N", help="images in a batch (default: 16)")
    bench.add_argument("--seconds", type=float, default=3.0, help="for each number of threads (default: 3)")

    anchors = add_cache_command(commands, "anchors", _anchors, "score anchors, and fit better ones")
    anchors.add_argument(
        "--given", action=Once, metavar="W,H...", help="the anchors to score (default: YOLOv5's for COCO)"
    )
    anchors.add_argument("--count", type=int, default=9, metavar="N", help="how many to fit (default: 9)")
    anchors.add_argument("--threshold", type=float, default=4.0, help="the largest side ratio that fits (default: 4)")
    anchors.add_argument("--json", action="store_true", help="print JSON")

    preview.add_argument("--task", choices=TASKS, help="which labels to draw (default: the cache's)")
    bench.add_argument("--task", choices=TASKS, default="detect", help="which labels to load (default: detect)")
    for parser in (preview, bench, anchors):
        parser.add_argument("--split", default="train", help="the split to use (default: train)")
        parser.add_argument("--img-size", type=int, metavar="PX", help="the images' long side (default: the cache's)")

    for parser in (preview, anchors):
        add_seed(parser)


def _recipe(name: str | None) -> Any:
    if not name:
        return None
    if name.lower().endswith((".yaml", ".yml")):
        return yoloprep.Augment.from_yaml(name, close_mosaic=0)
    return yoloprep.Augment() if name == "default" else yoloprep.Augment.preset(name)


def _report(arguments: argparse.Namespace) -> None:
    print(printable(f"Wrote {yoloprep.report(arguments.cache, arguments.output)}"))


def _preview(arguments: argparse.Namespace) -> None:
    options = given_options(arguments, "split", "count", "rect", "img_size", "seed")
    if arguments.task:
        options["task"] = arguments.task
    yoloprep.preview(arguments.cache, arguments.output, augment=_recipe(arguments.augment), shuffle=True, **options)
    print(printable(f"Wrote {arguments.output}"))


def _bench(arguments: argparse.Namespace) -> None:
    options = given_options(arguments, "split", "task", "seconds", "batch_size", "img_size")
    for threads, rate in yoloprep.bench(arguments.cache, augment=_recipe(arguments.augment), **options):
        print(f"{counted(threads, 'thread'):>11}: {rate:,.0f} images/s", flush=True)


def _anchors(arguments: argparse.Namespace) -> None:
    from yoloprep.geometry.sizes import TINY_BOX_PX
    from yoloprep.insight.anchors import ENOUGH_RECALL

    options = given_options(arguments, "split", "count", "threshold", "img_size", "seed")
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
