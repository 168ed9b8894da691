"""Finding the names of classes that labels state as numbers."""

import contextlib
import re
from collections.abc import Iterable

from yoloprep.errors import DataError
from yoloprep.formats import format_named
from yoloprep.formats.image_lists import parse_list
from yoloprep.model.image_names import is_image
from yoloprep.sources.data_yaml import has_names_alone, stated_in_yaml
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.layout import images_folder_of
from yoloprep.sources.names import agreed_names, read_names_file
from yoloprep.sources.recognising import format_of, glimpse
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames

_NAMES_FILE = re.compile(r"(.*[_.])?classes\.txt|.*\.names|.*_darknet\.labels", re.IGNORECASE)
_MAY_BE_NAMES = re.compile(r"(labels|names|class_?(names|list)|label_?(names|list)|obj\.names)\.txt", re.IGNORECASE)
# These come with a trainer's code.
_STOCK_FILE = re.compile(r"(coco|voc|pascal|imagenet|open_?images|9k|predefined)(?![a-z])", re.IGNORECASE)
_STOCK_NAMES = re.compile(r"\s*(person\s+bicycle\s+car|aeroplane\s+bicycle\s+bird)\s")


def is_names_file(path: str) -> bool:
    name = pathnames.basename(path)
    if not _MAY_BE_NAMES.fullmatch(name):
        return bool(_NAMES_FILE.fullmatch(name))
    text = glimpse(path)
    return not (format_of(path, text, of_many_images=False) or any(is_image(line.path) for line in parse_list(text)))


def name_classes(search: Search, dataset: Dataset, is_searched: bool) -> None:
    """From the files on the way to the labels; else by the format; else from any that do not come with code."""
    near = _files_in(search, _folders_on_the_way(search, dataset))
    described = [path for path in near if has_names_alone(path)]
    names_files = list(filter(is_names_file, near))
    fixed = [each for each in map(format_named, dataset.formats()) if each.names]
    if described:
        stated_in_yaml(search, max(described, key=lambda path: path.endswith("/data.yaml")), dataset)
    elif names_files:
        _take_names(search, dataset, [path for path in names_files if not _is_stock(path)] or names_files)
    elif fixed:
        dataset.state(names=list(fixed[0].names))
    elif is_searched:
        far = [path for path in _files_in(search, search.contents) if is_names_file(path) and not _is_stock(path)]
        with contextlib.suppress(DataError):  # files that disagree, so far away, are of other datasets
            _take_names(search, dataset, far)


def name_classes_if_sure(search: Search, dataset: Dataset) -> None:
    """For --names to be matched against. That is also the remedy for names files that are wrong or disagree."""
    with contextlib.suppress(DataError):
        name_classes(search, dataset, is_searched=False)
    if dataset.names_from and _is_stock(dataset.names_from):
        dataset.state(names=None)
        dataset.names_from = None


def _take_names(search: Search, dataset: Dataset, paths: list[str]) -> None:
    candidates = [(path, read_names_file(search, path)) for path in paths]
    dataset.names_from, names = agreed_names(candidates)
    dataset.state(names=names)


def _folders_on_the_way(search: Search, dataset: Dataset) -> set[str]:
    folders = dataset.image_folders()
    folders |= {folder for part in dataset.splits.values() for folder in part.labels.folders()}
    folders |= {
        pathnames.dirname(anchor) for anchor in map(images_folder_of, folders) if anchor and search.holds(anchor)
    }
    for folder in list(folders):
        while search.holds(folder) and folder != search.root:
            folder = pathnames.dirname(folder)
            folders.add(folder)
    return folders | {search.root}


def _files_in(search: Search, folders: Iterable[str]) -> list[str]:
    """Those that could hold names. The label files, which may be millions, are passed over quickly."""
    endings = ("s.txt", "list.txt", ".names", ".labels", ".yaml", ".yml")
    listings = ((folder, search.tree.listing(folder).visible_files) for folder in sorted(folders))
    return [f"{folder}/{name}" for folder, names in listings for name in names.ending(*endings)]


def _is_stock(path: str) -> bool:
    return bool(_STOCK_FILE.match(pathnames.basename(path)) or _STOCK_NAMES.match(glimpse(path)))
