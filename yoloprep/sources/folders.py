"""Folders of images."""

import os

from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Dataset, Reference, split_of_folder
from yoloprep.sources.pairing import SUFFIXES, label_folders, pair
from yoloprep.sources.search import Search
from yoloprep.storage.tree import is_hidden


def read_image_folder(search: Search, top: str, guessed_from: str | None = None) -> list[Reference]:
    """All images at or below `top`, with their labels."""
    images = [
        Reference(path := f"{folder}/{name}", guessed_from=guessed_from and guessed_from + path[len(top) :])
        for folder, names in search.tree.walk(top)
        for name in names
        if is_image(name)
    ]
    _refuse_dead_links(search, top)
    _watch_label_folders(search, top)
    return pair(search, images)


def _refuse_dead_links(search: Search, top: str) -> None:
    """One that is named like an image or a label costs one sample, with a finding. Any other may hide thousands."""
    for folder, _ in search.tree.walk(top):
        for name in sorted(search.tree.listing(folder).dead_links):
            if not (is_hidden(name) or is_image(name) or name.lower().endswith(tuple(SUFFIXES.values()))):
                search.tree.refuse_dead_link(f"{folder}/{name}")


def _watch_label_folders(search: Search, top: str) -> None:
    """A whole folder of images can be missing, and then its labels are orphans too."""
    for images in (top, *(os.path.join(top, name) for name in search.tree.listing(top).folders & {"images"})):
        for label_format, suffix in SUFFIXES.items():
            for labels in label_folders(search, images, label_format)[:-1]:
                for folder, _ in search.tree.walk(labels):
                    search.paired_folders.setdefault((folder, suffix), set()).add(images + folder[len(labels) :])


def read_plain_folder(search: Search) -> Dataset:
    """Folders named after splits make splits. A lone `train` may be the vehicle, so then all is training data."""
    by_folder: dict[str, str | None] = {}
    splits: dict[str | None, list[Reference]] = {}
    for reference in read_image_folder(search, search.root):
        folder = reference.image.rpartition("/")[0]
        if folder not in by_folder:
            by_folder[folder] = split_of_folder(folder, search.root)
        splits.setdefault(by_folder[folder], []).append(reference)
    unplaced = splits.pop(None, [])
    if unplaced and ("train" not in splits or len(splits) == 1):
        splits.setdefault("train", []).extend(unplaced)
    return Dataset({str(name): references for name, references in splits.items()})
