"""Searching a folder for every way to read it."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from yoloprep.errors import DataError
from yoloprep.formats.image_lists import parse_list
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import VIDEO_SUFFIXES, is_image
from yoloprep.sources.collections import ImagesNotFound, read_collection
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.descriptions import described_dataset
from yoloprep.sources.folders import read_image_folder
from yoloprep.sources.image_sets import read_image_sets, split_lists
from yoloprep.sources.layout import (
    is_named_as_background,
    set_of,
    split_in,
    split_of_file,
    split_of_folder,
    without_split,
)
from yoloprep.sources.lists import read_list
from yoloprep.sources.names import merged
from yoloprep.sources.pairing import MODEL_OUTPUT
from yoloprep.sources.path_columns import are_among, end_to_end, names_column, texts_of
from yoloprep.sources.readings import Reading, choose
from yoloprep.sources.recognising import TEXT_SUFFIXES, format_of, glimpse, witnesses
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.sources.videos import any_is_labelled, read_videos
from yoloprep.storage import pathnames
from yoloprep.support.text import counted

FEW_FILES = 64  # of one kind in one folder. More are judged by a few of them.
Attempt = Callable[[], Reading]


def read_folder(search: Search) -> Dataset:
    wanted = search.wanted_format
    failures: list[DataError] = []
    if not (wanted and wanted.list_images and wanted.name != "box-list"):
        described, failures = described_dataset(search)
        if described and (not wanted or described.formats()):
            return described
    images = read_image_folder(search, search.root)
    sets = _sets_of_folders(search, images)
    lists, collections = _loose_files(search)
    from_files = _tried(_attempts(search, lists, collections), failures)
    # The order breaks ties.
    readings = [each for each in from_files if each.is_listed]
    readings += _folders_readings(search, sets, from_files)
    readings += [each for each in from_files if not each.is_listed]
    readings = [each for each in readings if each.labelled and (not wanted or each.dataset.formats() == {wanted.name})]
    if not readings:
        videos = search.paths_ending(*VIDEO_SUFFIXES)
        if videos and (not images or any_is_labelled(search, videos)):
            return read_videos(search, videos)
        _explain_no_reading(search, wanted, failures)
        return _folders_reading(search, search.root, images).dataset

    chosen = choose(readings)
    for reading in chosen:
        search.accept(reading.search)
    dataset = merged([(reading.place, reading.dataset) for reading in chosen])
    if not any(reading.is_listed or reading.is_one_file_for_many for reading in chosen):
        _add_backgrounds(search, dataset, sets)
    _report_lost_val(search, dataset, images)
    return dataset


def _explain_no_reading(search: Search, wanted: Format | None, failures: list[DataError]) -> None:
    if failures:
        raise failures[-1]
    if wanted and wanted.list_images:
        raise DataError(f"{search.root} holds no {wanted.title}. Give the file itself, or leave out --label-format.")


def _attempts(search: Search, lists: list[str], collections: dict[str, Format]) -> Iterator[Attempt]:
    for folder in search.contents:
        if split_lists(search, folder):
            yield partial(_image_sets_reading, search, folder)
    for paths in _families(search, collections):
        yield partial(_files_reading, search, paths, collections[paths[0]])
    for paths in _families(search, dict.fromkeys(lists)):
        if any(split_of_file(search, path) == "train" for path in paths):
            yield partial(_files_reading, search, paths, None)


def _tried(attempts: Iterator[Attempt], failures: list[DataError]) -> list[Reading]:
    readings = []
    for attempt in attempts:
        try:
            readings.append(attempt())
        except DataError as error:  # its files are accounted for later, if something else can be read
            failures.append(error)
    return readings


def _folders_readings(search: Search, sets: dict[str, References], others: list[Reading]) -> Iterator[Reading]:
    """A folder with no label files is left to the file that labels its images, if there is one."""
    taken = {folder for reading in others if reading.is_one_file_for_many for folder in reading.dataset.image_folders()}
    for place, images in sets.items():
        is_kept = np.ones(len(images), bool)
        for folder, rows in _unlabelled_folders(images).items():
            is_kept[rows] = folder not in taken
        yield _folders_reading(search, place.rstrip("/"), images.where(is_kept))


def _unlabelled_folders(images: References) -> dict[str, np.ndarray]:
    has_label = images.has("label")
    return {folder: rows for folder, rows in images.images.rows_by_folder().items() if not has_label[rows].any()}


def _sets_of_folders(search: Search, images: References) -> dict[str, References]:
    sets: dict[str, list[np.ndarray]] = {}
    for folder, rows in images.images.rows_by_folder().items():
        sets.setdefault(set_of(search, folder), []).append(rows)
    return {place: images.take(np.concatenate(rows)) for place, rows in sets.items()}


def _folders_reading(search: Search, place: str, images: References) -> Reading:
    """Folders named after splits make splits. A lone `train` may be the vehicle, so then all is training data."""
    attempt = search.attempt()
    by_folder = images.images.rows_by_folder()
    splits = {folder: split_of_folder(search, folder) for folder in by_folder}
    named = set(filter(None, splits.values()))
    has_label = images.has("label")
    by_split: dict[str, list[str]] = {}
    for folder, rows in by_folder.items():
        split = splits[folder]
        if not split and "train" in named and len(named) > 1:
            continue
        by_split.setdefault(split or "train", []).append(folder)
        if split != "test" and not has_label[rows].any() and not is_named_as_background(search, folder):
            attempt.note("folder-unlabelled", folder, f"{counted(len(rows), 'image')}, kept as background")
    dataset = Dataset({})
    for split, folders in by_split.items():
        own = images.take(np.concatenate([by_folder[folder] for folder in folders]))
        dataset.add(split, own, *(folder if splits[folder] else place for folder in folders))
    return Reading(place, dataset, attempt, named)


def _add_backgrounds(search: Search, dataset: Dataset, sets: dict[str, References]) -> None:
    """Of the sets with no label at all, only those whose names say so. Others are often screenshots of the objects."""
    backgrounds: dict[str, dict[str, References]] = {split: {} for split in dataset.splits}
    for images in sets.values():
        if not images.has("label").any():
            for folder, rows in images.images.rows_by_folder().items():
                if is_named_as_background(search, folder):
                    backgrounds.setdefault(split_of_folder(search, folder) or "train", {})[folder] = images.take(rows)
                elif len(backgrounds) == 1:  # beside splits, what belongs to none gets a note
                    search.note("folder-unlabelled", folder, f"{counted(len(rows), 'image')}, left out")
    for split, by_folder in backgrounds.items():
        dataset.add(split, References.joined(by_folder.values()), *by_folder)


def _report_lost_val(search: Search, dataset: Dataset, images: References) -> None:
    """Its labels may be a file that is empty, or gone."""
    if "val" not in dataset.splits:
        for folder in sorted(set(images.where(~images.has("label")).images.folders()) - dataset.image_folders()):
            if split_of_folder(search, folder) == "val" and not MODEL_OUTPUT.search(folder, len(search.root)):
                search.note("split-missing", folder, "no labels were found for its images", split="val")
                return


def _image_sets_reading(search: Search, folder: str) -> Reading:
    attempt = search.attempt()
    dataset = read_image_sets(attempt, folder)
    return Reading(folder, dataset, attempt, set(dataset.splits), is_listed=True)


def _loose_files(search: Search) -> tuple[list[str], dict[str, Format]]:
    """Among the files that are no image's own labels: lists named after splits, and files that label many images."""
    paired: dict[str, list[pa.Array]] = {}
    for group in itertools.chain.from_iterable(search.label_files.values()):
        paired.setdefault(group.folder, []).append(group.labels.drop_null())
    kinds: dict[tuple[str, str], list[str]] = {}
    for folder, listed in search.contents.items():
        names = names_column(listed.ending(*TEXT_SUFFIXES))
        if folder in paired:
            names = names.filter(~are_among(names, end_to_end(paired[folder])))
        for name in texts_of(names):
            kinds.setdefault((folder, name.rpartition(".")[2]), []).append(f"{folder}/{name}")
    lists = []
    collections = {}
    for paths in kinds.values():
        if len(paths) > FEW_FILES and not any(format_of(*seen, of_many_images=True) for seen in witnesses(paths)):
            paths = [path for path in paths if not any(map(str.isdigit, without_split(pathnames.basename(path))))]
        for path in paths:
            text = glimpse(path)
            found = format_of(path, text, of_many_images=True)
            if found:
                collections[path] = found
            elif split_in(pathnames.basename(path)) and any(is_image(line.path) for line in parse_list(text)):
                lists.append(path)
    return [path for path in lists if path.lower().endswith(".txt")], _without_cocos_other_files(collections)


def _without_cocos_other_files(collections: dict[str, Format]) -> dict[str, Format]:
    """Its keypoints and captions lie beside its instances, and are of the same images."""
    instances = {path for path in collections if pathnames.basename(path).startswith("instances")}
    folders = {pathnames.dirname(path) for path in instances}
    others = {path for path, each in collections.items() if each.name == "coco" and pathnames.dirname(path) in folders}
    return {path: each for path, each in collections.items() if path in instances or path not in others}


def _families(search: Search, formats: dict[str, Format] | dict[str, None]) -> list[list[str]]:
    """The files that are the splits of one set go together. Any other file stands alone."""
    families: dict[tuple[object, ...], list[str]] = {}
    for path, label_format in formats.items():
        folder, name = pathnames.split(path)
        key = (label_format, set_of(search, folder), without_split(name)) if split_of_file(search, path) else (path,)
        families.setdefault(key, []).append(path)
    return list(families.values())


def _files_reading(search: Search, paths: list[str], label_format: Format | None) -> Reading:
    """`label_format` is None for lists of images."""
    attempt = search.attempt()
    splits = {path: split_of_file(search, path) for path in paths}
    trainvals = [path for path in paths if "trainval" in pathnames.basename(path).lower()]
    if list(splits.values()).count("train") > len(trainvals):
        attempt.read.update(trainvals)  # they say the same again
        splits = {path: split for path, split in splits.items() if path not in trainvals}
    parts = []
    for path, split in splits.items():
        if label_format is None:
            parts.append((path, read_list(attempt, path, split or "train")))
            continue
        may_be_absent = [ImagesNotFound] if split in ("val", "test") and len(paths) > 1 else []
        with contextlib.suppress(*may_be_absent):
            parts.append((path, read_collection(attempt, path, label_format, split or "train")))
            continue
        attempt.note("split-missing", path, "none of its images was found", split=split)
    dataset = merged(parts)
    if splits.keys() & trainvals:
        dataset.hold_out_val()
    named = set(dataset.splits) if any(splits.values()) or len(dataset.splits) > 1 else set()
    is_listed = label_format is None or label_format.name == "box-list"
    folders = {pathnames.dirname(path) for path in paths}
    place = paths[0] if len(folders) == 1 else set_of(search, min(folders)).rstrip("/")
    return Reading(place, dataset, attempt, named, is_listed, is_one_file_for_many=label_format is not None)
