"""The keys that decide what a later build may reuse. They are derived, so that no setting can be forgotten.

While an image is verified, its settings are watched. Its key is every setting that was read, and every question that
was asked, each with its answer. It may be reused by any build whose settings give the same answers.
"""

import json
from dataclasses import fields
from functools import lru_cache, partial
from typing import Any, cast

import msgspec

from yoloprep.building.parts import SAMPLES
from yoloprep.formats.interface import ParseOptions
from yoloprep.settings import Settings
from yoloprep.storage.files import checksum

VERIFIER_VERSION = 3  # raise this when the same bytes would be verified differently

# No old key can have asked about a new setting, so a new setting ends all reuse, as a new column does.
MEMO_VERSION = checksum(repr([VERIFIER_VERSION, str(SAMPLES), [each.name for each in fields(Settings)]]).encode())[:16]

Question = tuple[Any, ...]  # the name of a setting, or of a method and then its arguments


class _Watched:
    def __init__(self, settings: Settings) -> None:
        self.watched_settings = settings
        self.answers: dict[Question, Any] = {}

    def __getattr__(self, name: str) -> Any:
        is_method = callable(getattr(self.watched_settings, name))
        return partial(self._ask, name) if is_method else self._ask(name)

    def _ask(self, *question: Any) -> Any:
        self.answers[question] = _answer(self.watched_settings, question)
        return self.answers[question]


def watched(settings: Settings) -> Settings:
    """A stand-in for the settings that notes what is asked of it."""
    return cast(Settings, _Watched(settings))


def key_of(watched_settings: Settings) -> str:
    answers = cast(_Watched, watched_settings).answers
    return msgspec.json.encode(list(answers.items())).decode()


def key_holds(key: str, settings: Settings) -> bool:
    try:
        return all(_answer(settings, question) == answer for question, answer in json.loads(key))
    except ValueError, TypeError, LookupError, AttributeError:  # the memo is data too
        return False


def _answer(settings: Settings, question: Question) -> Any:
    name, *arguments = question
    if name.startswith("_"):
        raise AttributeError(name)
    value = getattr(settings, name)
    return value(*arguments) if callable(value) else value


@lru_cache(16)
def label_key(options: ParseOptions) -> str:
    """A parser is told nothing but its options."""
    return repr(options)
