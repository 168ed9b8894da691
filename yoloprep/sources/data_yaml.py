"""data.yaml, as YOLOv5, Ultralytics and Roboflow write it. Its `download` script is never run."""

import re
from typing import Any, get_args

from yoloprep.errors import DataError, UsageError
from yoloprep.formats.interface import encoding_findings
from yoloprep.model.facts import Task
from yoloprep.settings import MAX_CHANNELS, MAX_CLASSES, parse_kpt_shape
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.entries import read_splits
from yoloprep.sources.layout import split_named
from yoloprep.sources.locate import places
from yoloprep.sources.names import read_names_file
from yoloprep.sources.recognising import glimpse
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.storage.yaml_file import Yaml, read_yaml

VAL_IS_TRAIN = "val_is_train"  # the key of an export that has no val, and names train in its place for trainers
_ABSENT = ("", "~", "null", "None")


def read_data_yaml(search: Search, path: str) -> Dataset:
    loaded = read_yaml(path)
    document = loaded.values
    folder = pathnames.dirname(path)
    tops = [
        place
        for top in _texts(path, document, "path")
        for place in places(search, top, [folder, pathnames.dirname(folder)])
    ]
    bases = [*filter(search.tree.is_folder, tops), folder]
    if tops and len(bases) == 1:
        for top in tops:
            search.tree.refuse_dead_link(top)
        search.note("path-missing", path, ", ".join(_texts(path, document, "path")), folder)
    if not bases[0].startswith(search.root) and search.walked is None:
        search.root = bases[0]  # the data lies elsewhere, so that is where lost paths are looked for
    entries: dict[str, list[str]] = {}
    for key in document:
        if key.isalpha() and key != "trainval" and (split := split_named(key)):
            entries.setdefault(split, []).extend(_texts(path, document, key))
    if _means_its_own_folder(search, folder, entries.get("train", []), bases, "roboflow" in document):
        entries = {split: [entry.removeprefix("../") for entry in written] for split, written in entries.items()}
    if _texts(path, document, VAL_IS_TRAIN) == ["true"] and entries.get("val") == entries.get("train"):
        del entries["val"]
    dataset = read_splits(search, path, entries, bases)
    _state(search, path, loaded, dataset)
    return dataset


def has_names_alone(path: str) -> bool:
    """Whether it is a YAML with the classes' names and no splits, as supervision writes."""
    text = glimpse(path) if path.lower().endswith((".yaml", ".yml")) else ""
    has_splits = re.search(r"^\W*(train|val|valid|validation|test)\b", text, re.MULTILINE | re.IGNORECASE)
    return bool(re.search(r"^names\s*:", text, re.MULTILINE)) and not has_splits


def stated_in_yaml(search: Search, path: str, dataset: Dataset) -> None:
    _state(search, path, read_yaml(path), dataset)


def _state(search: Search, path: str, loaded: Yaml, dataset: Dataset) -> None:
    try:
        kpt_shape = parse_kpt_shape(",".join(_texts(path, loaded.values, "kpt_shape")) or None)
    except UsageError as error:
        raise DataError(f"{path}: {error}") from None
    names = names_in_yaml(search, path, loaded)
    if names:
        dataset.state(names=names)
        dataset.names_from = path
    dataset.state(kpt_shape=kpt_shape or dataset.facts.kpt_shape, flip_idx=_flip_idx(loaded.values))
    for text in _texts(path, loaded.values, "channels"):
        if not (text.isascii() and text.isdecimal() and 1 <= int(text[:9]) <= MAX_CHANNELS):
            raise DataError(f"{path}: channels must be a whole number from 1 to {MAX_CHANNELS}, not {text!r}.")
        dataset.state(channels=int(text))
    task = loaded.values.get("task")
    dataset.state(
        task=task if task in get_args(Task) else dataset.facts.task,
        keypoint_names=_keypoint_names(loaded.values) or dataset.facts.keypoint_names,
    )


def _keypoint_names(document: dict[str, Any]) -> list[str] | None:
    """Ultralytics lists them for each class. They are the dataset's if all classes have the same."""
    stated = document.get("kpt_names")
    lists = list(stated.values()) if isinstance(stated, dict) else []
    are_flat = all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists)
    return lists[0] if lists and are_flat and all(names == lists[0] for names in lists) else None


def _flip_idx(document: dict[str, Any]) -> list[int] | None:
    """-1 stands for what is no keypoint's number."""
    stated = document.get("flip_idx", [])
    texts = [text.strip() for text in stated.split(",") if text not in _ABSENT] if isinstance(stated, str) else stated
    return [int(text) if isinstance(text, str) and _is_class_number(text) else -1 for text in texts] or None


def _means_its_own_folder(search: Search, folder: str, train: list[str], bases: list[str], by_roboflow: bool) -> bool:
    """Roboflow writes ../train/images for train/images, and another dataset may lie at the former."""
    if len(train) != 1 or not train[0].startswith("../"):
        return False
    if not search.tree.is_folder(places(search, train[0][3:], [folder])[0]):
        return False
    return by_roboflow or not any(map(search.tree.is_folder, places(search, train[0], bases)))


def names_in_yaml(search: Search, path: str, loaded: Yaml) -> list[str] | None:
    count = "".join(_texts(path, loaded.values, "nc"))
    if count and not _is_class_number(count):
        raise DataError(f"{path}: nc must be the number of classes, up to {MAX_CLASSES:,}, not {count!r}.")
    stated = loaded.values.get("names")
    names = _stated_names(search, path, stated)
    search.adopt(path, encoding_findings(names, loaded.assumed_encoding))
    # A map may skip numbers, and nc then counts either the classes or the names.
    if names and count and int(count) not in (len(names), len(stated or "")):
        raise DataError(f"{path} says nc: {count}, but has {len(names)} names. Correct one of them.")
    return names or [f"class{number}" for number in range(int(count or 0))] or None


def _stated_names(search: Search, path: str, stated: Any) -> list[str]:
    if isinstance(stated, list) and all(isinstance(item, dict) and len(item) == 1 for item in stated):
        stated = {number: name for item in stated for number, name in item.items()}  # typed as "- 0: cat"
    if isinstance(stated, dict):
        if not all(_is_class_number(number) and isinstance(name, str) for number, name in stated.items()):
            raise DataError(f"{path}: names must map class numbers to names, as in `0: cat`.")
        by_number = {int(number): name for number, name in stated.items()}
        return [by_number.get(number, f"class{number}") for number in range(max(by_number, default=-1) + 1)]
    if isinstance(stated, list):
        if not all(isinstance(name, str) for name in stated):
            raise DataError(f"{path}: names must be a list of names, as in `[cat, dog]`.")
        return stated
    if stated and stated.endswith((".names", ".txt")):
        return read_names_file(search, places(search, stated, [pathnames.dirname(path)])[0])
    if stated and stated.startswith("0:"):
        raise DataError(f"{path}: names needs a space after each colon, as in `0: cat`.")
    return [name.strip() for name in (stated or "").split(",") if name not in _ABSENT]


def _is_class_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10 and int(text) <= MAX_CLASSES


def _texts(path: str, document: dict[str, Any], key: str) -> list[str]:
    values = document.get(key, [])
    values = values if isinstance(values, list) else [values]
    if not all(isinstance(value, str) for value in values):
        raise DataError(f"{path}: {key} must be a value or a list of values, with nothing nested in it.")
    return [value.strip() for value in values if value.strip() not in _ABSENT]
