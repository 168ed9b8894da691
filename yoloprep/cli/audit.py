"""yoloprep audit."""

import argparse
import json
from typing import Any

import yoloprep
from yoloprep.cli.options import Once, add_cache_command, given_options
from yoloprep.storage import pathnames
from yoloprep.support.text import counted, printable

LISTED = 20


def add_commands(commands: Any) -> None:
    audit = add_cache_command(commands, "audit", _audit, "rank the labels that are likeliest to be wrong")
    audit.add_argument("--split", action=Once, help="audit only this split")
    audit.add_argument(
        "--predictions", action=Once, metavar="PATH", help="COCO results, or a folder of YOLO text with confidences"
    )
    audit.add_argument("--names", action=Once, help="the model's classes, if they are not the cache's: a file, or A,B")
    audit.add_argument("-o", "--output", metavar="FILE", help="draw the suspects on a page, such as audit.html")
    audit.add_argument(
        "--count",
        type=int,
        metavar="N",
        help="how many suspects (default: 20 in the table, 100 on the page, all in JSON)",
    )
    audit.add_argument("--json", action="store_true", help="print JSON")


def _audit(arguments: argparse.Namespace) -> None:
    from yoloprep.insight.auditing import PICTURED, notes_on

    options = given_options(arguments, "split", "predictions", "names", "count")
    if arguments.count is None and not arguments.json:
        options["count"] = PICTURED
    result = yoloprep.audit(arguments.cache, arguments.output, **options)
    if arguments.json:
        print(json.dumps(result))
        return

    audited = f"{counted(result['boxes'], 'box', 'boxes')} in {counted(result['images'], 'image')}"
    kinds = ", ".join(f"{counts['suspects']:,} {kind}" for kind, counts in result["kinds"].items())
    total = f"{counted(result['total'], 'suspect')} among {audited}"
    print(f"{total}: {kinds}." if kinds else f"{total}.")
    for note in notes_on(result):
        print(printable(note))
    if result["suspects"]:
        _print_table(result["suspects"][: arguments.count or LISTED])
    if arguments.output:
        print(printable(f"\nWrote {arguments.output}"))
    elif result["suspects"]:
        print("\nTo see them, add: -o audit.html")


def _print_table(suspects: list[dict[str, Any]]) -> None:
    from yoloprep.insight.suspects.records import places_of

    print(f"\n{'rank':>4}  score  {'kind':<14}  why, and where")
    for rank, suspect in enumerate(suspects, 1):
        place, *images = places_of(suspect)
        names_its_image = not images or pathnames.stem(place) == pathnames.stem(images[0])
        image = "" if names_its_image else f" ({pathnames.basename(images[0])})"
        print(printable(f"{rank:>4}  {suspect['score']:5.2f}  {suspect['kind']:<14}  {suspect['reason']}"))
        print(printable(f"{'':29}{place}{image}"))
