"""XML, JSON, numbers and rows of words, for the formats that are written in them."""

import contextlib
import io
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from lxml import etree

from yoloprep.formats.interface import Malformed
from yoloprep.support.text import excerpt, stripped_lines

_NOT_FINITE = re.compile(r"(?<=[\[,:\s])(NaN|-?Infinity)(?=\s*[\],}])")
_WORD = re.compile(r'"([^"]*)"|([^\s;"]+)')
_WORD_BETWEEN_COMMAS = re.compile(r'"([^"]*)"|([^\s;,"]+)')
# libxml2 refuses deep nesting by itself, and with these settings it expands and fetches nothing.
_SAFELY: dict[str, Any] = {"encoding": "utf-8", "resolve_entities": False, "no_network": True, "remove_comments": True}
_STRAY = "\ufeff\x1a \t\r\n"


def parse_xml(text: str) -> Any:
    with _as_malformed():
        return etree.fromstring(_xml_bytes(text), etree.XMLParser(**_SAFELY))


def xml_elements(text: str, tags: tuple[str, ...]) -> Iterator[Any]:
    """One at a time, each emptied after its turn: a whole tree takes 15 times the memory of its text."""
    with _as_malformed():
        for _, element in etree.iterparse(io.BytesIO(_xml_bytes(text)), tag=tags, **_SAFELY):
            yield element
            element.clear()


def _xml_bytes(text: str) -> bytes:
    return text.strip(_STRAY).encode(errors="replace")


@contextlib.contextmanager
def _as_malformed() -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise Malformed(f"not XML: {excerpt(str(error.msg))}", error.lineno or None) from None


def parse_json[Shape](text: str | msgspec.Raw, shape: type[Shape]) -> Shape:
    if isinstance(text, str):
        text = text.strip(_STRAY)
        if "NaN" in text or "Infinity" in text:  # Python writes these. As null, they cost one image and not the file.
            text = _NOT_FINITE.sub("null", text)
    return msgspec.json.decode(text, type=shape, strict=False)


def number(text: str | None) -> float:
    """NaN if it is none. A comma is a decimal comma."""
    try:
        return math.nan if not text or "_" in text else float(text.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def word_rows(text: str, fewest_words: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line. Commas part its words only if nothing else gives it enough."""
    for line, row in enumerate(stripped_lines(text), 1):
        words = [word.strip(",") for word in _words(_WORD, row) if word.strip(",")]
        if len(words) < fewest_words:
            words = _words(_WORD_BETWEEN_COMMAS, row)
        if words:
            yield line, words


def _words(pattern: re.Pattern[str], row: str) -> list[str]:
    return [quoted or plain for quoted, plain in pattern.findall(row) if quoted or plain]


def are_numbers(words: list[str]) -> bool:
    return math.isfinite(sum(map(number, words)))


def wrong_row(words: list[str], line: int) -> Malformed:
    return Malformed(f"{len(words)} columns: {excerpt(' '.join(words))}", line)
