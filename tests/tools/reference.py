"""Writes docs/reference.md from the command line's parser and from the public signatures and docstrings.

    python -m tests.tools.reference

The page must be the same on every Python and system. So it uses neither argparse's formatted help nor the text of
annotations, which both differ between versions.
"""

import argparse
import functools
import inspect
import re
import textwrap
from pathlib import Path

import yoloprep
from yoloprep.cli.main import make_parser

PAGE = Path(__file__).parents[2] / "docs/reference.md"
COMMAND = "python -m tests.tools.reference"
WIDTH = 120

# The methods and properties that are meant for users. The others serve the loader and the adapters.
MEMBERS = {
    "Augment": ["preset", "from_yaml"],
    "Loader": [
        "epoch",
        "num_workers",
        "set_epoch",
        "close_mosaic",
        "update_image_weights",
        "padding",
        "state_dict",
        "load_state_dict",
        "close",
    ],
    "ShardDataset": ["n", "im_files", "shapes", "labels", "indices", "set_epoch"],
}

INTRODUCTION = f"""\
# Reference

This page lists every command and every name that `import yoloprep` provides. The adapters in `yoloprep.integrations`
are described under [trainers](trainers.md), and the Beam transforms under [clusters](clusters.md).

The page is generated from the code. To change it, edit the help text or the docstring, and run
`{COMMAND}`."""

ABOUT_COMMANDS = """\
`yoloprep COMMAND --help` prints a command's options, and `yoloprep --version` prints the version. `SOURCE` is a dataset
in any of the forms under [inputs](inputs.md#sources), and `CACHE` is a folder that `yoloprep build` wrote.

The exit code is 0 on success, 1 when the data or the cache is at fault, 2 for wrong usage, and 130 after Ctrl-C."""

ABOUT_PYTHON = """\
The examples assume `import yoloprep`, `import numpy as np` and `import torch`, a dataset called `data.yaml`, and its
cache in the folder `cache`."""


def page():
    blocks = [INTRODUCTION, "## Commands", ABOUT_COMMANDS, *commands(), "## Python", ABOUT_PYTHON, *python_names()]
    return "\n\n".join(blocks) + "\n"


def table(titles, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (titles, *rows)]
    lines.insert(1, "|---" * len(titles) + "|")
    return "\n".join(lines)


def fenced(language, text):
    return f"```{language}\n{text}\n```"


def wrapped(text, indent=""):
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def in_code(names):
    return ", ".join(f"`{name}`" for name in names)


def commands():
    (choice,) = [action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    parsers = choice.choices
    rows = [(f"[`{name}`](#yoloprep-{name})", parser.description) for name, parser in parsers.items()]
    yield table(("Command", "What it does"), rows)
    for name, parser in parsers.items():
        yield from command(name, parser, parsers["build"])


def command(name, parser, build):
    """Several commands take the groups of settings that `build` has. Those are spelled out only once."""
    settings = [action for group in setting_groups(parser) for action in group._group_actions]
    own = [action for action in parser._actions if action not in settings and action.dest != "help"]
    needed = [spelled(action, every_name=False) for action in own if action.required or not action.option_strings]
    has_options = len(needed) < len(own)

    yield f"### yoloprep {name}"
    yield parser.description[0].upper() + parser.description[1:].removesuffix(".") + "."
    if own:
        yield fenced("text", " ".join(["yoloprep", name, *needed, *(["[OPTIONS]"] if has_options else [])]))
    described = [action for action in own if action.help]
    if described:
        yield options_table("Argument", described)
    if parser is build:
        for group in setting_groups(parser):
            yield options_table(f"Setting: {group.title}", group._group_actions)
    elif settings:
        lacking = [option for option in setting_options(build) if option not in setting_options(parser)]
        exceptions = f", except for {in_code(lacking)}" if lacking else ""
        yield f"It also takes the settings of [`build`](#yoloprep-build){exceptions}."
    if parser.epilog:
        yield parser.epilog


def setting_groups(parser):
    return [group for group in parser._action_groups if group not in (parser._positionals, parser._optionals)]


def setting_options(parser):
    return [action.option_strings[0] for group in setting_groups(parser) for action in group._group_actions]


def options_table(title, actions):
    return table((title, "Meaning"), [(f"`{spelled(action)}`", action.help.replace("%%", "%")) for action in actions])


def spelled(action, every_name=True):
    """Such as `-o, --output FILE`."""
    names = ", ".join(action.option_strings if every_name else action.option_strings[:1])
    if action.nargs == 0:
        return names
    choices = action.choices and "{" + ", ".join(map(str, action.choices)) + "}"
    value = action.metavar or choices or action.dest.upper()
    value = {"?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}.get(action.nargs, value)
    return f"{names} {value}".strip()


def python_names():
    things = {name: getattr(yoloprep, name) for name in sorted(yoloprep.__all__, key=str.lower)}
    yield wrapped(", ".join(f"[`{name}`](#{name.lower()})" for name in things))
    for name, thing in things.items():
        yield f"### {name}"
        if not (inspect.isclass(thing) and issubclass(thing, Exception)):
            yield fenced("text", wrapped(f"yoloprep.{name}({parameters_of(thing)})", indent="    "))
        yield from docstring(inspect.getdoc(thing))
        if name in MEMBERS:
            yield table(("Member", "Meaning"), [member(thing, each) for each in MEMBERS[name]])


def parameters_of(function):
    """With their defaults, and without their annotations."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.name != "self":
            words.append(str(parameter.replace(annotation=parameter.empty)))
    return ", ".join(words)


def member(owner, name):
    thing = getattr(owner, name)
    is_property = isinstance(thing, property | functools.cached_property)
    heading = name if is_property else f"{name}({parameters_of(thing)})"
    description = inspect.getdoc(thing).partition("\nExample:")[0]
    return f"`{heading}`", " ".join(description.split())


def docstring(text):
    """Its sections as Markdown. A section is a word and a colon on a line of their own, above indented lines."""
    summary, *sections = re.split(r"^(\w+):\n", text, flags=re.MULTILINE)
    yield summary.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Args":
            yield table(("Parameter", "Meaning"), map(parameter_row, re.split(r"\n(?=\S)", body)))
        elif title == "Example":
            yield fenced("pycon", body)
        else:
            yield f"**{title}:** {body}"


def parameter_row(entry):
    names, _, meaning = " ".join(entry.split()).partition(": ")
    # The signature spells out what a function's **keywords stand for.
    titles = ["the rest" if name.startswith("**") else f"`{name}`" for name in names.split(", ")]
    return ", ".join(titles), meaning


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
    print(f"Wrote {PAGE}")
