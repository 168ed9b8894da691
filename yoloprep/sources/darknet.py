"""Darknet's obj.data, which CVAT exports too."""

import re

from yoloprep.errors import DataError
from yoloprep.settings import MAX_CLASSES
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.entries import read_splits
from yoloprep.sources.layout import split_named
from yoloprep.sources.locate import locate_entry
from yoloprep.sources.names import read_names_file
from yoloprep.sources.search import Search, read_lines
from yoloprep.storage import pathnames

MAX_DATA_BYTES = 2**20


def read_keys(path: str) -> dict[str, str]:
    keys: dict[str, str] = {}
    for line in read_lines(path, MAX_DATA_BYTES):
        key, _, value = re.sub(r"(^|\s)[#;].*", "", line).partition("=")
        key = key.strip().lower()
        value = value.strip().strip("\"'")
        if value and keys.setdefault(key, value) != value:
            raise DataError(f"{path} states {key} twice, as {keys[key]} and as {value}. Keep one.")
    return keys


def read_darknet(search: Search, path: str) -> Dataset:
    keys = read_keys(path)
    folder = pathnames.dirname(path)
    bases = [folder, pathnames.dirname(folder)]  # Darknet runs in the folder above data/
    entries = {split: [value] for key, value in keys.items() if (split := split_named(key))}
    dataset = read_splits(search, path, entries, bases)
    try:
        _name_classes(search, path, keys, bases, dataset)
    except DataError:
        if not search.settings.names:
            raise
    return dataset


def _name_classes(search: Search, path: str, keys: dict[str, str], bases: list[str], dataset: Dataset) -> None:
    names = None
    names_from = None
    if "names" in keys:
        found = locate_entry(search, keys["names"], bases)
        if found.places_tried:
            raise DataError(f"{path} names {keys['names']}, which was not found: {found.places_tried}. Pass --names.")
        names = read_names_file(search, found.image)
        names_from = found.image
    if "classes" in keys:
        count = int(keys["classes"]) if keys["classes"].isdecimal() and len(keys["classes"]) < 10 else -1
        if not 0 < count <= MAX_CLASSES or count != len(names or range(count)):
            raise DataError(f"{path} says classes = {keys['classes']}, but has {len(names or [])} names. Correct one.")
        names = names or [f"class{number}" for number in range(count)]
    if names:
        dataset.state(names=names)
        dataset.names_from = names_from
