"""Bytes to text."""

import itertools
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252")
# From a word's first byte that is not ASCII to its end. A file that starts with a UTF-16 mark is one word.
_REST_OF_WORD = re.compile(rb"[\x80-\xff](?:(?<=\A[\xfe\xff])[\xfe\xff].*|[A-Za-z\x80-\xff]*)", re.DOTALL)
_LETTERS = string.ascii_letters.encode()
_LETTERS_BEFORE = 12
_ENOUGH_WORDS = 1000


class Decoded(NamedTuple):
    text: str
    assumed_encoding: str | None  # None for Unicode, which leaves no doubt


def decode(data: bytes) -> Decoded:
    if data.isascii():  # as nearly every file is, and there may be millions
        return Decoded(data.decode(), None)
    import chardet

    sample = b" ".join(dict.fromkeys(_words_beyond_ascii(data)))
    encoding = chardet.detect(sample, include_encodings=ENCODINGS, no_match_encoding="gb18030")["encoding"] or "utf-8"
    return Decoded(data.decode(encoding, "replace"), None if encoding.lower().startswith("utf") else encoding)


def decode_text(data: bytes) -> str:
    return decode(data).text


def _words_beyond_ascii(data: bytes) -> Iterator[bytes]:
    """chardet judges by proportions, and our files are nearly all ASCII. So it is shown only these."""
    for rest in itertools.islice(_REST_OF_WORD.finditer(data), _ENOUGH_WORDS):
        before = data[max(rest.start() - _LETTERS_BEFORE, 0) : rest.start()]
        yield before[len(before.rstrip(_LETTERS)) :] + rest[0]
