"""A dataset's counts and findings, for the terminal."""

import argparse
from typing import Any

from yoloprep.findings import CAUSES, Finding, describe
from yoloprep.text import counted, excerpt, printable

HEADINGS = {"error": "Rejected", "warning": "Repaired, or worth a look", "note": "Notes"}
COUNTS = ("images", "boxes", "backgrounds", "rejected")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--all", action="store_true", help="list every finding, not one example of each")


def print_changes(changes: dict[str, int], reused: str, decoded: str) -> None:
    kinds = ", ".join(f"{changes[kind]:,} {kind}" for kind in ("added", "changed", "moved", "relabelled", "removed"))
    print(f"Images: {changes['reused']:,} {reused}, {changes['decoded']:,} {decoded} ({kinds}).")


def print_summary(info: dict[str, Any], every_finding: bool = False) -> None:
    lines = [f"{'split':<6}" + "".join(f"{count:>13}" for count in COUNTS)]
    lines += [
        f"{name:<6}" + "".join(f"{split[count]:>13,}" for count in COUNTS) for name, split in info["splits"].items()
    ]
    lines.append(f"{counted(len(info['names']), 'class', 'classes')}: {excerpt(', '.join(info['names']), 100)}")
    by_count = sorted(info["findings"].items(), key=lambda item: -item[1])
    for severity, heading in HEADINGS.items():
        found = [(code, count) for code, count in by_count if CAUSES[code].severity == severity]
        lines += ["", f"{heading}:"] if found else []
        for code, count in found:
            lines.append(f"{count:>7,}  {code}: {CAUSES[code].meaning}")
            shown = (
                [each for each in info["details"] if each["code"] == code]
                if every_finding
                else [info["examples"][code]]
            )
            lead = " " * 9 + ("e.g. " if len(shown) < count else "")
            lines += [lead + describe(Finding.of(each)) for each in shown]
            lines += [f"{'':9}{CAUSES[code].remedy}"] if severity != "note" else []
    print(*(printable(line).replace("\n", "\\n") for line in lines), "", sep="\n")
