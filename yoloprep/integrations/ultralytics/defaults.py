"""Which trainer and validator a model uses when the call names none."""

import functools
from collections.abc import Callable
from typing import Any

from ultralytics.engine.model import Model

from yoloprep.cache.manifest import is_cache
from yoloprep.integrations.ultralytics.trainer import MARK, Trainer, Validator
from yoloprep.storage import pathnames

Rule = Callable[[Any, str, dict[str, Any]], bool]  # of the model, the mode, and the call's keywords


def methods_with(rule: Rule) -> dict[str, Any]:
    """Their `train` and `val`, made to choose our classes where the rule says so."""
    return {
        "train": _choosing("train", "trainer", Trainer, rule),
        "val": _choosing("val", "validator", Validator, rule),
    }


def where_theirs_would_go_wrong(model: Any, mode: str, keywords: dict[str, Any]) -> bool:
    """On a cache, which they cannot read; and when a model that we fed is resumed, or validated on its own data."""
    data: Any = keywords.get("data") or (model.overrides.get("data") if mode == "val" else None)
    is_a_local_path = data and not isinstance(data, list | tuple | dict) and "://" not in str(data)
    if is_a_local_path and is_cache(pathnames.absolute(data)):
        return True
    goes_on = keywords.get("resume") if mode == "train" else not keywords.get("data")
    return bool(goes_on and getattr(model.model, MARK, False))


def _choosing(mode: str, parameter: str, ours: type, rule: Rule) -> Callable[..., Any]:
    theirs = getattr(Model, mode)

    @functools.wraps(theirs)
    def call(model: Any, /, *given: Any, **keywords: Any) -> Any:
        if not given and not keywords.get(parameter) and rule(model, mode, keywords):
            keywords[parameter] = ours
        return theirs(model, *given, **keywords)

    return call
