"""Finding each image's own label file, in whichever format."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.errors import DataError
from yoloprep.formats import every_format, format_named
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import IMAGE_SUFFIXES
from yoloprep.sources.layout import images_folder_of, is_images_folder, split_named
from yoloprep.sources.path_columns import (
    BYTES,
    FilesOfAFolder,
    are_among,
    end_to_end,
    names_column,
    places_among,
    repeating,
    stems_of,
    texts_of,
)
from yoloprep.sources.recognising import format_of_most, witnesses
from yoloprep.sources.references import References
from yoloprep.sources.search import LabelFiles, Search
from yoloprep.storage import pathnames
from yoloprep.storage.files import can_list, overlapped
from yoloprep.storage.pathnames import is_remote
from yoloprep.support.text import fold

# By suffix, the best first. Each has the format that its files are taken for when none of them says.
DEFAULT_FORMATS = {".txt": "yolo", ".xml": "voc", ".json": "labelme"}
MOST_SIBLINGS = 32  # past this, a folder's neighbours are more data rather than its labels
MODEL_OUTPUT = re.compile(r"(?<![a-z])(pred(ict(ion)?)?s?|results?|outputs?|infer(ence)?|runs)(?![a-z])", re.IGNORECASE)


def pair(search: Search, images: References) -> References:
    """The images with their labels. Those of one folder come together."""
    if not images:
        return images
    by_folder = {folder: (rows, names) for folder, rows, names in images.images.by_folder()}
    label_files_for(search, next(iter(by_folder)))  # lists what they have in common, or else every thread would
    groups: list[LabelFiles] = []
    picks = []
    labels = []
    for found in overlapped(lambda folder: _best_labels(search, folder, by_folder[folder][1]), by_folder):
        picks.append(np.where(found.picks < 0, -1, found.picks + len(groups)))
        labels.append(found.labels)
        groups += found.groups
    group_numbers = np.concatenate(picks)
    return images.take(np.concatenate([rows for rows, _ in by_folder.values()])).with_columns(
        label_prefix=repeating([f"{group.folder}/" for group in groups], group_numbers),
        label=end_to_end(labels),
        label_format=repeating([group.label_format for group in groups], group_numbers),
    )


class _BestLabels(NamedTuple):
    groups: list[LabelFiles]
    picks: np.ndarray  # for each image, the group that has its label, or -1
    labels: pa.Array  # and that file's name


def _best_labels(search: Search, image_folder: str, names: pa.Array) -> _BestLabels:
    """For the images of these names. An empty file gives way to any other."""
    groups = [group for group in label_files_for(search, image_folder) if _is_wanted(search, group)]
    picks = np.full(len(names), -1, np.int32)
    best = pa.nulls(len(names), BYTES)
    for number, group in enumerate(groups):
        own = group.labels if names.equals(group.images) else group.labels.take(places_among(names, group.images))
        is_better = np.array(own.is_valid())
        for row in np.flatnonzero(is_better & (picks >= 0)).tolist():
            earlier_is_empty = _is_empty(search, groups[picks[row]], best[row])
            is_better[row] = earlier_is_empty and not _is_empty(search, group, own[row])
        best = pc.if_else(is_better, own, best) if number else own
        picks[is_better] = number
    return _BestLabels(groups, picks, best)


def _is_wanted(search: Search, group: LabelFiles) -> bool:
    wanted = search.wanted_format
    return wanted is None or wanted.name == group.label_format


def _is_empty(search: Search, group: LabelFiles, name: pa.Scalar) -> bool:
    stat = search.tree.stat(f"{group.folder}/{os.fsdecode(name.as_py())}")
    return stat is not None and stat.size == 0


def label_files_for(search: Search, image_folder: str) -> list[LabelFiles]:
    if image_folder not in search.label_files:
        names = search.images_in(image_folder)
        usual = _groups_in(search, usual_label_folders(search, image_folder), image_folder, names)
        search.label_files[image_folder] = usual or _in_another_folder(search, image_folder, names)
    return search.label_files[image_folder]


def _groups_in(
    search: Search, folders: list[str], image_folder: str, names: pa.Array, are_usual: bool = True
) -> list[LabelFiles]:
    """Files that no format recognises count only in the usual folders, and only if there are no others."""
    wanted = search.wanted_format
    recognised = []
    doubtful = []
    for suffix in DEFAULT_FORMATS:
        for folder in folders:
            if are_usual:
                search.label_folders.setdefault(folder, set()).add(image_folder)
            labels = _named_after(search, folder, suffix, names)
            if labels.null_count == len(labels):
                continue
            assumed = _assumed(folder, suffix, wanted)
            seen = witnesses(FilesOfAFolder(folder, labels.drop_null()), expected=assumed)
            found = format_of_most(seen)
            if found or (are_usual and not seen):
                recognised.append(LabelFiles((found or assumed).name, folder, names, labels))
            if are_usual and (wanted or suffix != ".json"):  # photos often come with JSON files about them
                doubtful.append(LabelFiles(assumed.name, folder, names, labels))
    if wanted and not any(group.label_format == wanted.name for group in recognised):
        return [group for group in doubtful if group.label_format == wanted.name][:1] + recognised
    return recognised or doubtful


def _assumed(folder: str, suffix: str, wanted: Format | None) -> Format:
    if wanted and suffix in wanted.suffixes and not wanted.list_images:
        return wanted
    name = fold(pathnames.basename(folder))
    by_folder = [each for each in every_format() if name in each.folders and suffix in each.suffixes]
    return by_folder[0] if by_folder else format_named(DEFAULT_FORMATS[suffix])


def _named_after(search: Search, folder: str, suffix: str, images: pa.Array) -> pa.Array:
    """For each image, its label's name or null. a.jpg has a.txt or a.jpg.txt.

    Another letter case counts too, unless an image has exactly that name.
    """
    names = search.tree.listing(folder).visible_files.ending(suffix)
    labels = names_column(name for name in names if name.lower() != "classes.txt")
    if not (len(labels) and len(images)):
        return pa.nulls(len(images), BYTES)
    labels = labels[::-1]  # so that a.txt wins over a.TXT
    label_stems = stems_of(labels)
    stems = stems_of(images)
    found = labels.take(places_among(stems, label_stems))
    if found.null_count:
        found = pc.coalesce(found, labels.take(places_among(images, label_stems)))
    unclaimed = labels.filter(~are_among(label_stems, stems)) if found.null_count else []
    if not len(unclaimed):
        return found
    folded = {fold(name[: -len(suffix)]): os.fsencode(name) for name in sorted(texts_of(unclaimed))}
    in_another_case = [folded.get(fold(stem)) for stem in texts_of(stems.filter(found.is_null()))]
    return pc.replace_with_mask(found, found.is_null(), pa.array(in_another_case, BYTES))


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


def _in_another_folder(search: Search, image_folder: str, names: pa.Array) -> list[LabelFiles]:
    """The one neighbour, such as annots/, whose files are labels and are named after these images."""
    if search.settings.labels or not len(names):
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


def _neighbours(search: Search, image_folder: str, names: pa.Array) -> list[str]:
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
    stems = stems_of(names)
    if not is_images_folder(own_name) and any(_has_images(search, top, stems) for top in tops):
        return []
    flat = tops if tail and not _has_images(search, anchor, stems) else []
    folders = [top + tail for top in tops if search.tree.is_folder(top + tail)] or flat
    return [folder for folder in folders if not _has_images(search, folder, stems)]


def _has_images(search: Search, folder: str, stems: pa.Array) -> bool:
    own = stems_of(names_column(search.tree.listing(folder).files.ending(*IMAGE_SUFFIXES)))
    return bool(len(own) and are_among(own, stems).any())
