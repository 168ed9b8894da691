"""Public functions that show all their keywords, and that name the right one for a mistyped one."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from yoloprep.errors import UsageError

# What other libraries call the same things.
_SYNONYMS = {
    "num_workers": ("workers",),
    "threads": ("workers",),
    "imgsz": ("img_size", "size"),
    "image_size": ("img_size", "size"),
    "batch": ("batch_size",),
    "collate_fn": ("collate",),
    "hyp": ("augment",),
    "data": ("source", "cache"),
    "output": ("cache",),
    "valid": ("val",),
    "num_replicas": ("world_size",),
}


class UnknownKeyword(UsageError, TypeError):
    """It is also a TypeError, as it would be from any other function."""


def suggestion(word: str, known: Collection[str]) -> str:
    """A sentence that names the likeliest of the known words, or nothing."""
    likely = [each for each in _SYNONYMS.get(word, ()) if each in known] or difflib.get_close_matches(word, known, 1)
    return f" Did you mean {likely[0]}?" if likely else ""


def public[**Parameters, Result](
    forwards_to: Callable[..., Any] | None = None, without: Collection[str] = ()
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Refuse unknown keywords with a suggestion.

    If the function passes its `**keywords` on to another, its signature shows that one's in their place.
    """

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        signature = inspect.signature(function)
        if forwards_to:
            signature = _with_keywords_of(forwards_to, signature, without)
        title = function.__qualname__.removesuffix(".__init__")

        @functools.wraps(function)
        def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            for name in keywords:
                if name not in signature.parameters:
                    raise UnknownKeyword(f"{title} has no option {name}.{suggestion(name, signature.parameters)}")
            return function(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def _with_keywords_of(other: Callable[..., Any], own: inspect.Signature, without: Collection[str]) -> inspect.Signature:
    kept = [each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD]
    added = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(other).parameters.values()
        if each.name not in own.parameters and each.name not in without
    ]
    return own.replace(parameters=[*kept, *added])
