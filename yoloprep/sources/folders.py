"""Folders of images."""

from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Reference
from yoloprep.sources.pairing import DEFAULT_FORMATS, pair, usual_label_folders
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.storage.entries import is_hidden


def read_image_folder(search: Search, top: str, guessed_from: str | None = None) -> list[Reference]:
    """All images at or below `top`, with their labels."""
    paths = [f"{folder}/{name}" for folder, names in search.tree.walk(top) for name in names if is_image(name)]
    images = [Reference(path, guessed_from=guessed_from and guessed_from + path[len(top) :]) for path in paths]
    _refuse_dead_links(search, top)
    _watch_label_folders(search, top)
    return pair(search, images)


def _refuse_dead_links(search: Search, top: str) -> None:
    """One that is named like an image or a label costs one sample, with a finding. Any other may hide thousands."""
    for folder, _ in search.tree.walk(top):
        for name in sorted(search.tree.listing(folder).dead_links):
            if not (is_hidden(name) or is_image(name) or name.lower().endswith(tuple(DEFAULT_FORMATS))):
                search.tree.refuse_dead_link(f"{folder}/{name}")


def _watch_label_folders(search: Search, top: str) -> None:
    """A whole folder of images can be missing, and then its labels are orphans too."""
    if search.settings.labels:
        return
    for images in (top, *(pathnames.join(top, name) for name in search.tree.listing(top).folders & {"images"})):
        for labels in set(usual_label_folders(search, images)) - {images}:
            for folder, _ in search.tree.walk(labels):
                search.label_folders.setdefault(folder, set()).add(images + folder[len(labels) :])
