"""Telling what kind of source a file or a folder is, and handing it to its reader."""

import os
import re
from collections.abc import Callable

from yoloprep.errors import DataError
from yoloprep.formats import box_list, coco
from yoloprep.formats.image_lists import parse_list
from yoloprep.model.image_names import is_image
from yoloprep.settings import Settings
from yoloprep.sources.collections import read_collection
from yoloprep.sources.darknet import read_darknet
from yoloprep.sources.data_yaml import read_data_yaml
from yoloprep.sources.dataset import Dataset, split_of_file
from yoloprep.sources.folders import read_plain_folder
from yoloprep.sources.lists import read_list
from yoloprep.sources.names import merged, names_in
from yoloprep.sources.search import Search
from yoloprep.sources.voc import is_voc, read_voc
from yoloprep.storage import files
from yoloprep.storage.encoding import decode_text
from yoloprep.storage.tree import FileTree
from yoloprep.support.text import counted

Reader = Callable[[Search, str], Dataset]
GLIMPSE_BYTES = 2**16


def _read_one_list(search: Search, path: str) -> Dataset:
    return Dataset({"train": read_list(search, path)})


def read_coco(search: Search, path: str) -> Dataset:
    return read_collection(search, path, coco.FORMAT)


_READERS: dict[str, Reader] = {
    ".yaml": read_data_yaml,
    ".yml": read_data_yaml,
    ".data": read_darknet,
    ".json": read_coco,
}


def read_source(tree: FileTree, source: str, settings: Settings) -> tuple[Dataset, Search]:
    tree.refuse_dead_link(source)
    if tree.is_folder(source):
        search = Search(tree, source, settings)
        dataset = _read_folder(search)
        _report_unlisted(search, dataset)
        nearby = list(search.contents)
    elif tree.is_file(source):
        folder, suffix = os.path.dirname(source), os.path.splitext(source)[1].lower()
        if is_image(source) or suffix in (".xml", ".zip", ".tar", ".gz", ".7z", ".rar"):
            raise DataError(f"{source} is not a dataset. Give a folder (unpacked), a data.yaml, a list or a COCO JSON.")
        in_annotations = suffix == ".json" and os.path.basename(folder).lower() == "annotations"
        search = Search(tree, os.path.dirname(folder) if in_annotations else folder, settings)
        dataset, nearby = _READERS.get(suffix, _read_one_list)(search, source), [folder]
    else:
        raise DataError(f"{source} does not exist. Give a dataset folder, a data.yaml, a list or a COCO JSON.")

    if dataset.goes_by_number() and not (dataset.names or settings.names):
        folders = {*nearby, *(folder for folder, _ in search.paired_folders)}
        dataset.state(names=names_in(search, folders))
    return dataset, search


def _read_folder(search: Search) -> Dataset:
    wanted = search.settings.label_format
    if wanted != "coco":
        for suffixes, reader in (((".yaml", ".yml"), read_data_yaml), ((".data",), read_darknet)):
            if described := _shallowest([path for path in search.paths_ending(*suffixes) if _describes_splits(path)]):
                return reader(search, _the_one(search, described))
        if voc := [folder for folder in search.contents if is_voc(search, folder)]:
            return merged({folder: read_voc(search, folder) for folder in voc})
        if lists := _shallowest(_lists_in(search)):
            return _by_file_name(search, lists, _read_one_list)
    plain = read_plain_folder(search)
    if wanted == "coco" or not (wanted or any(each.label for split in plain.splits.values() for each in split)):
        if documents := _coco_files_in(search):
            search.paired_folders.clear()
            return _by_file_name(search, documents, read_coco)
        if wanted:
            raise DataError(f"{search.root} holds no COCO JSON. Give the file itself, or leave out --label-format.")
    return plain


def _glimpse(path: str) -> str:
    return decode_text(files.read_range(path, 0, GLIMPSE_BYTES))


def _describes_splits(path: str) -> bool:
    """A training run's args.yaml and a model's YAML have no `train` that is a path."""
    text = _glimpse(path)
    return bool(re.search(r"^\W*train\W?\s*[:=]", text, re.MULTILINE | re.IGNORECASE)) or path.endswith("/data.yaml")


def _shallowest(paths: list[str]) -> list[str]:
    depth = min((path.count("/") for path in paths), default=0)
    return [path for path in paths if path.count("/") == depth]


def _the_one(search: Search, paths: list[str]) -> str:
    usual = [path for path in paths if os.path.basename(path) in ("data.yaml", "dataset.yaml", "obj.data")]
    if len(usual or paths) > 1:
        raise DataError(
            f"{search.root} holds both {(usual or paths)[0]} and {(usual or paths)[1]}. Give one as the source."
        )
    return (usual or paths)[0]


def _unpaired(search: Search, suffix: str, pattern: str = "") -> list[str]:
    """Files whose names match, and are not those of images, whose labels they would be."""
    matches = re.compile(pattern, re.IGNORECASE).search
    paths = [path for path in search.paths_ending(suffix) if matches(path, path.rfind("/"))]
    if not paths:
        return []
    stems = {name.rpartition(".")[0] for names in search.contents.values() for name in names if is_image(name)}
    return [path for path in paths if os.path.basename(path)[: -len(suffix)] not in stems]


def _lists_in(search: Search) -> list[str]:
    """Box lists, and image lists named after splits if train is one of them."""
    box_lists, image_lists = [], []
    for path in _unpaired(search, ".txt", "train|val|test|annot|label|list|box"):
        named = split_of_file(path, os.path.dirname(path))
        text = _glimpse(path)
        if box_list.recognises(text):
            box_lists.append(path)
        elif named and any(is_image(line.path) for line in parse_list(text)):
            image_lists.append(path)
    has_train = any(split_of_file(path, search.root) == "train" for path in image_lists)
    return box_lists or (image_lists if has_train else [])


def _coco_files_in(search: Search) -> list[str]:
    found = [path for path in _unpaired(search, ".json") if coco.recognises(_glimpse(path))]
    return [path for path in found if os.path.basename(path).startswith("instances")] or found


def _by_file_name(search: Search, paths: list[str], reader: Reader) -> Dataset:
    splits = {path: split_of_file(path, search.root) for path in paths}
    if "train" in splits.values():  # beside the splits there is often a file of everything
        splits = {path: split for path, split in splits.items() if split}
        splits = {p: s for p, s in splits.items() if "trainval" not in os.path.basename(p)} or splits
    elif sum(split is None for split in splits.values()) > 1:
        _the_one(search, [path for path, split in splits.items() if split is None])
    datasets = {path: reader(search, path) for path in splits}
    for path, dataset in datasets.items():
        dataset.splits = {splits[path] or "train": dataset.splits["train"]}
    return merged(datasets)


def _report_unlisted(search: Search, dataset: Dataset) -> None:
    used = {reference.image for split in dataset.splits.values() for reference in split}
    for folder, names in search.contents.items():
        if unlisted := sum(f"{folder}/{name}" not in used for name in filter(is_image, names)):
            search.note("images-unlisted", folder, counted(unlisted, "image"))
