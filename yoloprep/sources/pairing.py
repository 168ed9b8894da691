"""Finding each image's label file, and the label files that have no image."""

import os
import re
from collections.abc import Iterable, Iterator

from yoloprep.formats import every_format, format_named
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Reference, split_of_file
from yoloprep.sources.locate import fold
from yoloprep.sources.names import is_names_file
from yoloprep.sources.search import Search
from yoloprep.storage.files import is_remote

SUFFIXES = {each.name: each.suffix for each in every_format() if each.folders}  # of formats with a file for each image


def pair(search: Search, images: list[Reference], label_format: str | None = None) -> list[Reference]:
    """With labels of the format asked for; else YOLO text if any image has it; else VOC."""
    chosen = label_format or search.settings.label_format
    for candidate in [chosen] if chosen in SUFFIXES else SUFFIXES:
        paired = _pair(search, images, candidate)
        if any(reference.label for reference in paired):
            return paired
    return images


def _pair(search: Search, images: list[Reference], label_format: str) -> list[Reference]:
    labels_by_folder: dict[str, dict[str, str]] = {}
    paired = []
    for reference in images:
        folder, _, name = reference.image.rpartition("/")
        if folder not in labels_by_folder:
            labels_by_folder[folder] = _labels_for(search, folder or "/", label_format)
        labels, stem = labels_by_folder[folder], name.rpartition(".")[0]
        label = labels.get(stem) or labels.get(name) or labels.get(fold(stem))
        paired.append(Reference(reference.image, label, label_format, *reference[3:]))
    return paired


def _labels_for(search: Search, image_folder: str, label_format: str) -> dict[str, str]:
    """Label paths by stem. A stem in other letter case counts too, unless an image has exactly that stem."""
    suffix = SUFFIXES[label_format]
    labels: dict[str, str] = {}
    for folder in reversed(label_folders(search, image_folder, label_format)):
        search.paired_folders.setdefault((folder, suffix), set()).add(image_folder)
        labels |= _label_files(search, folder, suffix)
    stems = _image_stems(search, image_folder)
    return {fold(stem): path for stem, path in labels.items() if stem not in stems} | labels


def label_folders(search: Search, image_folder: str, label_format: str) -> list[str]:
    """Where the labels of a folder's images may be, the likeliest first."""
    tree, parts = search.tree, image_folder.split("/")
    if search.settings.labels:
        top = os.fspath(search.settings.labels)
        tails = [parts[start:] for start in range(3 if is_remote(image_folder) else 1, len(parts) + 1)]
        tails = [*tails[:-1], *([part for part in tail if fold(part) != "images"] for tail in tails)]
        return [next(_present(search, (os.path.join(top, *tail) for tail in tails)), top)]
    folders = []
    last = max((at for at, part in enumerate(parts) if fold(part) in ("images", "jpegimages")), default=None)
    if last is not None:
        parent = "/".join(parts[:last]) or "/"
        beside = tree.listing(parent)
        twins = [
            name
            for name in sorted(beside.folders | beside.dead_links)
            if fold(name) in format_named(label_format).folders
        ]
        folders = [os.path.join(parent, twin, *parts[last + 1 :]) for twin in twins]
    return [*_present(search, folders), image_folder]


def _present(search: Search, folders: Iterable[str]) -> Iterator[str]:
    """Labels behind a dead link would otherwise leave their images as background."""
    for folder in folders:
        search.tree.refuse_dead_link(folder)
        if search.tree.is_folder(folder):
            yield folder


def _label_files(search: Search, folder: str, suffix: str) -> dict[str, str]:
    names = (name for name in search.tree.listing(folder).visible_files if name[-4:].lower() == suffix)
    return {name[:-4]: f"{folder}/{name}" for name in names if name.lower() != "classes.txt"}


def _image_stems(search: Search, folder: str) -> set[str]:
    return {name.rpartition(".")[0] for name in search.tree.listing(folder).visible_files if is_image(name)}


def report_strays(search: Search, references: list[Reference]) -> None:
    """Label files that two images share, and label files in the folders in use that belong to no image."""
    owners: dict[str, str] = {}
    for reference in references:
        if reference.label and reference.label_data is None:
            owner = owners.setdefault(reference.label, reference.image)
            if owner != reference.image:
                search.note("label-shared", reference.label, f"{owner} and {reference.image}")
    suffixes_in_use = {label[-4:].lower() for label in owners} or {".txt"}
    for (folder, suffix), image_folders in sorted(search.paired_folders.items()):
        unused = {stem: path for stem, path in _label_files(search, folder, suffix).items() if path not in owners}
        if unused and suffix in suffixes_in_use:
            stems = {fold(stem) for each in image_folders for stem in _image_stems(search, each)}
            for stem, path in unused.items():
                if fold(stem) not in stems and not _is_about_the_dataset(path, beside_images=folder in image_folders):
                    search.note("label-orphan", path)


def _is_about_the_dataset(path: str, beside_images: bool) -> bool:
    name = os.path.basename(path)
    if is_names_file(name) or re.match(r"readme|licen[cs]e|notes|requirements|_annotations", name, re.IGNORECASE):
        return True
    return beside_images and not re.search(r"\d", name) and bool(split_of_file(path, os.path.dirname(path)))
