"""From a template to a page that is one file, with no script."""

import os
from typing import Any

import jinja2

from yoloprep.cache.locks import HeldVersion
from yoloprep.errors import UsageError
from yoloprep.insight.output.places import MAKER, require_outside_source, require_own_file
from yoloprep.storage import files, pathnames
from yoloprep.support.text import counted, excerpt, printable, sentence


def page_path(output: str | os.PathLike[str], version: HeldVersion) -> str:
    """Where a page about this cache may be written."""
    if not os.fspath(output).lower().endswith((".html", ".htm")):
        raise UsageError(f"This writes a web page, so its name must end in .html, unlike {output}.")
    path = require_own_file(output)
    require_outside_source(path, version)
    return path


def write_page(path: str, template: str, contents: dict[str, Any]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("yoloprep", "insight/pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # not Markup, which is a str too
    )
    environment.filters |= {
        "n": "{:,}".format,
        "percent": _percent,
        "base": pathnames.basename,
        "counted": counted,
        "excerpt": excerpt,
        "sentence": sentence,
    }
    files.write_atomic(path, environment.get_template(template).render(contents, maker=MAKER).encode())


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
