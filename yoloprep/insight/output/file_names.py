"""File names from users' text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from pathvalidate import FileNameSanitizer

MAX_NAME_BYTES = 150  # leaves room for a number and a suffix
_SANITIZER = FileNameSanitizer(max_len=MAX_NAME_BYTES, platform="universal")


def unique_names(texts: Iterable[str]) -> Iterator[str]:
    """Each text as a file name that is safe on any system, and that differs from those before it in any letter case."""
    taken = {"classes"}  # classes.txt would not be read as a label
    repeats: Counter[str] = Counter()
    for text in texts:
        base = _safe_name(text)
        name = base
        while name.casefold() in taken:
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        taken.add(name.casefold())
        yield name


def _safe_name(text: str) -> str:
    # pathvalidate leaves what a shell would act on, and a first dot or dash: a hidden file, or an option.
    plain = re.sub(r"[^\w.,()+= -]|^[.\s-]", "_", text)
    return _SANITIZER.sanitize(plain, "_") or "_"
