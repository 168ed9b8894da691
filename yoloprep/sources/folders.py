"""Folders of images."""

from yoloprep.model.image_names import is_image
from yoloprep.sources.pairing import DEFAULT_FORMATS, pair, usual_label_folders
from yoloprep.sources.path_columns import texts_of
from yoloprep.sources.references import References, texts_column
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.storage.entries import is_hidden


def read_image_folder(search: Search, top: str, guessed_from: str | None = None) -> References:
    """All images at or below `top`, with their labels."""
    names = {folder: search.images_in(folder) for folder, _ in search.tree.walk(top)}
    images = References.in_folders(names)
    if guessed_from:
        written = (f"{guessed_from}{folder[len(top) :]}/{name}" for folder in names for name in texts_of(names[folder]))
        images = images.with_columns(guessed_from=texts_column(written))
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
