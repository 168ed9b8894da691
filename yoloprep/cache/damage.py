"""How a damaged file of a cache is reported."""

import contextlib
from collections.abc import Iterator

from yoloprep.errors import CacheError
from yoloprep.storage import pathnames
from yoloprep.support.text import excerpt


class Invalid(Exception):
    """Its text ends the sentence "FILE is damaged: "."""


def damaged(cache: str, name: str, reason: str | None) -> CacheError:
    return CacheError(
        f"{pathnames.join(cache, name)} is damaged: {reason}. Run yoloprep build again to mend the cache."
    )


@contextlib.contextmanager
def blaming(cache: str, name: str, *other_errors: type[Exception]) -> Iterator[None]:
    """Report Invalid, and these other errors, as damage to this file."""
    errors: tuple[type[Exception], ...] = (Invalid, *other_errors)
    try:
        yield
    except errors as error:
        raise damaged(cache, name, excerpt(str(error))) from None
