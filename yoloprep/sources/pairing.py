"""Finding each image's own label file, in whichever format."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache

from yoloprep.errors import DataError
from yoloprep.formats import every_format, format_named
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Reference
from yoloprep.sources.layout import images_folder_of, is_images_folder, split_named
from yoloprep.sources.recognising import format_of_most, witnesses
from yoloprep.sources.search import LabelFiles, Search
from yoloprep.storage import pathnames
from yoloprep.storage.files import can_list, overlapped
from yoloprep.storage.pathnames import is_remote
from yoloprep.support.text import fold

# By suffix, the best first. Each has the format that its files are taken for when none of them says.
DEFAULT_FORMATS = {".txt": "yolo", ".xml": "voc", ".json": "labelme"}
MOST_SIBLINGS = 32  # past this, a folder's neighbours are more data rather than its labels
MODEL_OUTPUT = re.compile(r"(?<![a-z])(pred(ict(ion)?)?s?|results?|outputs?|infer(ence)?|runs)(?![a-z])", re.IGNORECASE)


def pair(search: Search, images: list[Reference]) -> list[Reference]:
    folders = list(dict.fromkeys(reference.image.rpartition("/")[0] for reference in images))
    for folder in folders[:1]:  # this lists what they have in common, which would otherwise be listed by every thread
        label_files_for(search, folder or "/")
    best = dict(zip(folders, overlapped(lambda folder: _best_labels(search, folder or "/"), folders), strict=True))
    paired = []
    for reference in images:
        folder, _, name = reference.image.rpartition("/")
        label, label_format = best[folder].get(name, (None, None))
        paired.append(Reference(reference.image, label, label_format, *reference[3:]))
    return paired


def _best_labels(search: Search, image_folder: str) -> dict[str, tuple[str, str]]:
    """A path and a format, by the image's name. An empty file gives way to any other."""
    best: dict[str, tuple[str, str]] = {}
    for group in label_files_for(search, image_folder):
        if _is_wanted(search, group):
            for name, path in group.by_name.items():
                if name not in best or (_is_empty(search, best[name][0]) and not _is_empty(search, path)):
                    best[name] = path, group.label_format
    return best


def _is_wanted(search: Search, group: LabelFiles) -> bool:
    wanted = search.wanted_format
    return wanted is None or wanted.name == group.label_format


def _is_empty(search: Search, path: str) -> bool:
    stat = search.tree.stat(path)
    return stat is not None and stat.size == 0


def label_files_for(search: Search, image_folder: str) -> list[LabelFiles]:
    if image_folder not in search.label_files:
        names = [name for name in search.tree.listing(image_folder).visible_files if is_image(name)]
        usual = _groups_in(search, usual_label_folders(search, image_folder), image_folder, names)
        search.label_files[image_folder] = usual or _in_another_folder(search, image_folder, names)
    return search.label_files[image_folder]


def _groups_in(
    search: Search, folders: list[str], image_folder: str, names: list[str], are_usual: bool = True
) -> list[LabelFiles]:
    """Files that no format recognises count only in the usual folders, and only if there are no others."""
    wanted = search.wanted_format
    recognised = []
    doubtful = []
    for suffix in DEFAULT_FORMATS:
        for folder in folders:
            if are_usual:
                search.label_folders.setdefault(folder, set()).add(image_folder)
            by_name = _named_after(search, folder, suffix, names)
            if not by_name:
                continue
            assumed = _assumed(folder, suffix, wanted)
            seen = witnesses(list(by_name.values()), expected=assumed)
            found = format_of_most(seen)
            if found or (are_usual and not seen):
                recognised.append(LabelFiles((found or assumed).name, by_name))
            if are_usual and (wanted or suffix != ".json"):  # photos often come with JSON files about them
                doubtful.append(LabelFiles(assumed.name, by_name))
    if wanted and not any(group.label_format == wanted.name for group in recognised):
        return [group for group in doubtful if group.label_format == wanted.name][:1] + recognised
    return recognised or doubtful


def _assumed(folder: str, suffix: str, wanted: Format | None) -> Format:
    if wanted and suffix in wanted.suffixes and not wanted.list_images:
        return wanted
    name = fold(pathnames.basename(folder))
    by_folder = [each for each in every_format() if name in each.folders and suffix in each.suffixes]
    return by_folder[0] if by_folder else format_named(DEFAULT_FORMATS[suffix])


def _named_after(search: Search, folder: str, suffix: str, images: list[str]) -> dict[str, str]:
    """a.jpg has a.txt or a.jpg.txt. Another letter case counts too, unless an image has exactly that name."""
    cut = -len(suffix)
    names = (name for name in search.tree.listing(folder).visible_files if name[cut:].lower() == suffix)
    labels = {name[:cut]: name for name in names if name.lower() != "classes.txt"}
    if not labels:
        return {}
    stems = [name.rpartition(".")[0] for name in images]
    folded = {fold(stem): labels[stem] for stem in sorted(labels.keys() - set(stems))}
    found = {}
    for name, stem in zip(images, stems, strict=True):
        label = labels.get(stem) or labels.get(name) or (folded and folded.get(fold(stem)))
        if label:
            found[name] = f"{folder}/{label}"
    return found


@cache
def _usual_folder_names() -> set[str]:
    return {name for each in every_format() for name in each.folders}


def usual_label_folders(search: Search, image_folder: str) -> list[str]:
    """Where the labels of a folder's images may be, the likeliest first."""
    if search.settings.labels:
        return [_below_given_folder(search, image_folder)]
    anchor = images_folder_of(image_folder)
    if anchor is None:
        parent, name = pathnames.split(image_folder)
        of_its_split = [f"{parent}/labels/{name}"] if split_named(name) and search.holds(parent) else []
        return [image_folder, *_present(search, of_its_split)]
    parent = pathnames.dirname(anchor)
    beside = search.tree.listing(parent)
    names = [name for name in sorted(beside.folders | beside.dead_links) if fold(name) in _usual_folder_names()]
    names.sort(key=lambda name: fold(name) != "labels")
    twins = (pathnames.join(parent, name) + image_folder[len(anchor) :] for name in names)
    return [*_present(search, twins), image_folder]


def _below_given_folder(search: Search, image_folder: str) -> str:
    """The longest tail of the images' folder that --labels has."""
    top = os.fspath(search.settings.labels or "")
    parts = image_folder.split("/")
    tails = [parts[start:] for start in range(3 if is_remote(image_folder) else 1, len(parts) + 1)]
    without_images = [[part for part in tail if fold(part) != "images"] for tail in tails]
    return next(_present(search, (pathnames.join(top, *tail) for tail in [*tails[:-1], *without_images])), top)


def _present(search: Search, folders: Iterable[str]) -> Iterator[str]:
    """Labels behind a dead link would otherwise leave their images as background."""
    for folder in folders:
        search.tree.refuse_dead_link(folder)
        if search.tree.is_folder(folder):
            yield folder


def _in_another_folder(search: Search, image_folder: str, names: list[str]) -> list[LabelFiles]:
    """The one neighbour, such as annots/, whose files are labels and are named after these images."""
    if search.settings.labels or not names:
        return []
    found = {}
    for folder in _neighbours(search, image_folder, names):
        groups = _groups_in(search, [folder], image_folder, names, are_usual=False)
        if groups:
            found[folder] = groups
    fitting = [folder for folder in found if any(_is_wanted(search, group) for group in found[folder])]
    if len(fitting) > 1:
        raise DataError(f"Both {fitting[0]} and {fitting[1]} hold labels of {image_folder}. Choose one with --labels.")
    for folder in fitting:
        search.label_folders.setdefault(folder, set()).add(image_folder)
    return found[fitting[0]] if fitting else []


def _neighbours(search: Search, image_folder: str, names: list[str]) -> list[str]:
    """None, if their files could as well belong to other images of the same names."""
    anchor = images_folder_of(image_folder) or image_folder
    parent, own_name = pathnames.split(anchor)
    tail = image_folder[len(anchor) :]
    if not (is_images_folder(own_name) or search.holds(parent)):
        return []
    siblings = [name for name in search.tree.listing(parent).visible_folders if name != own_name]
    if len(siblings) > MOST_SIBLINGS:
        return []
    tops = [pathnames.join(parent, name) for name in siblings if not MODEL_OUTPUT.search(name)]
    tops = [top for top in tops if can_list(top)]
    stems = {name.rpartition(".")[0] for name in names}
    if not is_images_folder(own_name) and any(_has_images(search, top, stems) for top in tops):
        return []
    flat = tops if tail and not _has_images(search, anchor, stems) else []
    folders = [top + tail for top in tops if search.tree.is_folder(top + tail)] or flat
    return [folder for folder in folders if not _has_images(search, folder, stems)]


def _has_images(search: Search, folder: str, stems: set[str]) -> bool:
    return any(name.rpartition(".")[0] in stems for name in search.tree.listing(folder).files if is_image(name))
