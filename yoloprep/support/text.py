"""Words for people."""

import io
import re
import unicodedata

from yoloprep.errors import UsageError


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def path_text(path: str) -> str:
    """A path as valid Unicode. File names need not be: archives made on Windows often unpack to GBK bytes."""
    try:
        return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # on Windows, a name that was cut in the middle of an emoji
        return path.encode(errors="backslashreplace").decode()


def fold(name: str) -> str:
    """Windows and macOS ignore case, and macOS spells accents as two characters."""
    return unicodedata.normalize("NFC", name).casefold()


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def excerpt(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def natural_key(text: str) -> str:
    """For sorting with 2 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text)


def parse_byte_size(name: str, value: int | str) -> int:
    """From a number, or from text such as 2GB or 512MiB. `name` is for the error."""
    found = re.fullmatch(r"(\d*\.?\d+)\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not found:
        raise UsageError(f"{name} must be a number of bytes, or a size such as '2GB', not {value!r}.")
    number, prefix, is_binary = found.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * (1024 if is_binary else 1000) ** power)


def stripped_lines(text: str) -> list[str]:
    """Only CR and LF end a line: file names may hold the other characters that `splitlines` knows."""
    return [line.strip().strip("\ufeff\x1a") for line in io.StringIO(text, newline=None)]
