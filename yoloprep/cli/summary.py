"""A dataset's counts and findings, for the terminal."""

from collections.abc import Iterator
from typing import Any

from yoloprep.cache.summary import COUNTS
from yoloprep.cli.options import option_name
from yoloprep.findings import CAUSES, Finding, describe
from yoloprep.model.facts import are_stand_ins
from yoloprep.model.pixel_format import RGB
from yoloprep.settings import value_range_text
from yoloprep.support.text import counted, excerpt, printable

HEADINGS = {"error": "Rejected", "warning": "Repaired, or worth a look", "note": "Notes"}
NOTES_WITH_A_CHOICE = ("label-on-turned-photo", "class-lookalike")
INDENT = " " * 9


def print_summary(info: dict[str, Any], every_finding: bool = False) -> None:
    for line in (*_origin_lines(info), *_count_lines(info), *_finding_lines(info, every_finding), ""):
        _print_as_one_line(line)


def print_changes(changes: dict[str, int], reused: str, decoded: str) -> None:
    kinds = ", ".join(f"{changes[kind]:,} {kind}" for kind in ("added", "changed", "moved", "relabelled", "removed"))
    print(f"Images: {changes['reused']:,} {reused}, {changes['decoded']:,} {decoded} ({kinds}).")


def print_changed_options(result: dict[str, Any]) -> None:
    if not result["changed_options"]:
        return
    images = counted(result["relabelled_by_options"], "image")
    print(f"The options differ from the last build's, which changes the labels of {images}:")
    for name, values in result["changed_options"].items():
        option = "the source" if name == "source" else option_name(name)
        _print_as_one_line(f"  {option} was {_as_typed(values['before'])}, and is now {_as_typed(values['after'])}")


def _as_typed(value: Any) -> str:
    if value is None:
        return "not given"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        value = [f"{old}={new}" for old, new in value.items()]
    return excerpt(",".join(map(str, value)) if isinstance(value, list) else str(value), 200)


def _print_as_one_line(text: str) -> None:
    print(printable(text).replace("\n", "\\n"))


def _origin_lines(info: dict[str, Any]) -> Iterator[str]:
    origin = info["origin"]
    if not origin:
        return
    formats = ", ".join(f"{name} for {counted(count, 'image')}" for name, count in origin["formats"].items())
    yield f"Labels: {formats or 'none found'}"
    splits_by_places: dict[str, list[str]] = {}
    for split, places in origin["splits_from"].items():
        splits_by_places.setdefault(", ".join(places), []).append(split)
    for at, (places, splits) in enumerate(splits_by_places.items()):
        yield f"{'' if at else 'Splits:':<8}{', '.join(splits)} from {places}"
    unstated = "none found; give them with --names" if are_stand_ins(info["names"]) else "from the labels"
    yield f"Names:  {'from ' + origin['names_from'] if origin['names_from'] else unstated}"
    yield ""


def _count_lines(info: dict[str, Any]) -> Iterator[str]:
    yield f"{'split':<6}" + "".join(f"{count:>13}" for count in COUNTS)
    for name, split in info["splits"].items():
        yield f"{name:<6}" + "".join(f"{split[count]:>13,}" for count in COUNTS)
    yield f"{counted(len(info['names']), 'class', 'classes')}: {excerpt(', '.join(info['names']), 100)}"
    channels = info["pixel_format"]["channels"]
    value_range = info["pixel_format"]["value_range"]
    if channels != RGB:
        yield counted(channels, "channel")
    if value_range:
        yield f"Deep values become 0 to 255 as with --value-range={value_range_text(value_range)}"
    if info["settings"].get("tile"):
        yield f"Each image above is a tile of up to {info['settings']['tile']} px; rejections count whole files."


def _finding_lines(info: dict[str, Any], every_finding: bool) -> Iterator[str]:
    counts = info["findings"]
    for severity, heading in HEADINGS.items():
        codes = [code for code in counts if CAUSES[code].severity == severity]
        if codes:
            yield ""
            yield f"{heading}:"
        for code in sorted(codes, key=lambda code: -counts[code]):
            yield f"{counts[code]:>7,}  {code}: {CAUSES[code].meaning}"
            if every_finding:
                shown = [each for each in info["details"] if each["code"] == code]
            else:
                shown = [info["examples"][code]]
            lead = "e.g. " if len(shown) < counts[code] else ""
            for each in shown:
                yield INDENT + lead + describe(Finding.of(each))
            if severity != "note" or code in NOTES_WITH_A_CHOICE:
                yield INDENT + info["advice"][code]
