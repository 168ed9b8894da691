"""Accounting for what was not read: every file that looks like labels gets a finding."""

import contextlib
import os
import re
from collections.abc import Iterator
from functools import cached_property

from yoloprep.errors import StorageError
from yoloprep.formats import format_named
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Dataset, Reference
from yoloprep.sources.layout import images_folder_of, split_in
from yoloprep.sources.locate import fold
from yoloprep.sources.nearby_names import is_names_file
from yoloprep.sources.pairing import DEFAULT_FORMATS, MODEL_OUTPUT, MOST_SIBLINGS
from yoloprep.sources.recognising import (
    LABEL_SUFFIXES,
    format_of,
    format_of_most,
    glimpse,
    looks_like_labels,
    witnesses,
)
from yoloprep.sources.search import CACHE_MARK, Search
from yoloprep.support.text import counted

UNKNOWN_FORMAT = "in a format that yoloprep does not read"
_ABOUT_THE_DATASET = re.compile(r"readme|licen[cs]e|notes|requirements|changelog", re.IGNORECASE)


def account_for_the_rest(whole: Search, dataset: Dataset, searched: dict[str, list[str]]) -> None:
    """`searched` has the files of each folder in which the user left the choice to us.

    An image whose label lies unread gets that file as a label that is not to be parsed, which rejects it.
    """
    accounts = _Accounts(whole, dataset, searched)
    accounts.report_shared_labels()
    accounts.report_alternatives()
    accounts.report_loose_files()
    accounts.report_unlisted_images()
    if accounts.unread:
        for split, part in dataset.splits.items():
            dataset.splits[split] = [each._replace(label=accounts.unread.get(each.image, each.label)) for each in part]


def _stem(name: str) -> str:
    """Of a label: a.jpg.txt is named after a.jpg."""
    stem = name.rpartition(".")[0]
    return fold(stem.rpartition(".")[0] if is_image(stem) else stem)


class _Accounts:
    def __init__(self, search: Search, dataset: Dataset, searched: dict[str, list[str]]) -> None:
        self._search = search
        self._searched = searched
        self._references = list(dataset.references())
        self._images = {each.image for each in self._references}
        self._image_folders = {image.rpartition("/")[0] or "/" for image in self._images}
        self._unlabelled = [each for each in self._references if not (each.label or each.places_tried)]
        self._settled = search.read | {each.label for each in self._references if each.label}
        self._suffixes = {label[-4:].lower() for label in self._settled - search.read} or {".txt"}
        self.unread: dict[str, str] = {}  # by image

    def report_shared_labels(self) -> None:
        owners: dict[str, str] = {}
        for reference in self._references:
            if reference.label and reference.label_data is None:
                owner = owners.setdefault(reference.label, reference.image)
                if owner != reference.image:
                    self._search.note("label-shared", reference.label, f"{owner} and {reference.image}")

    def report_alternatives(self) -> None:
        """The other label files of the images in use."""
        unlabelled = {each.image for each in self._unlabelled}
        for folder in sorted(self._image_folders):
            for group in self._search.label_files.get(folder, []):
                for name, path in group.by_name.items():
                    if path in self._settled or f"{folder}/{name}" not in self._images:
                        continue
                    self._settled.add(path)
                    if f"{folder}/{name}" in unlabelled:
                        self.unread[f"{folder}/{name}"] = path
                    else:
                        self._report("label-alternative", path, format_named(group.label_format))

    def report_loose_files(self) -> None:
        for folder in sorted({*self._searched, *self._label_folders, *self._near_unlabelled_images}):
            kinds: dict[str, list[str]] = {}
            for name in self._search.tree.listing(folder).visible_files:
                path = f"{folder}/{name}"
                if path in self._settled or not name.lower().endswith(LABEL_SUFFIXES):
                    continue
                if not (_ABOUT_THE_DATASET.match(name) or is_names_file(path)):
                    kinds.setdefault(name.rpartition(".")[2].lower(), []).append(path)
            for paths in kinds.values():
                self._report_one_kind(folder, paths)

    def _report_one_kind(self, folder: str, paths: list[str]) -> None:
        """Files that are named after images are judged together, and so are those of a format for single images."""
        after_images = [path for path in paths if _stem(os.path.basename(path)) in self._stems]
        others = [path for path in paths if _stem(os.path.basename(path)) not in self._stems]
        seen = witnesses(after_images)
        found = format_of_most(seen)
        is_binary = not seen and after_images and looks_like_labels(after_images[0], "", True)
        if found or is_binary or any(looks_like_labels(*each, is_named_after_an_image=True) for each in seen):
            for path in after_images:
                self._report_images_own(folder, path, found)

        is_in_use = folder in self._label_folders and paths[0][-4:].lower() in self._suffixes
        if folder in self._searched or is_in_use or self._unlabelled:
            for path in others:
                self._report_stray(folder, path, is_in_use)

    def _report_images_own(self, folder: str, path: str, found: Format | None) -> None:
        stem = _stem(os.path.basename(path))
        served = self._label_folders.get(folder, set())
        owners = self._stems[stem]
        its_own = [image for image in owners if os.path.dirname(image) in served]
        needy = self._unlabelled_by_stem.get(stem, [])
        # It may as well belong to a namesake that is not in use, or be what a model made of the image.
        is_another_images = any(image not in self._images for image in its_own or owners)
        if needy and not is_another_images and not MODEL_OUTPUT.search(self._within_the_dataset(path, needy[0])):
            self.unread |= {each.image: path for each in needy}
        elif served and not its_own and path.lower().endswith(tuple(DEFAULT_FORMATS)):
            self._search.note("label-orphan", path)
        elif folder in self._searched:
            self._report("labels-unread", path, found)

    def _within_the_dataset(self, path: str, reference: Reference) -> str:
        return path[len(os.path.commonpath([path, reference.image])) :]

    def _report_stray(self, folder: str, path: str, is_in_use: bool) -> None:
        """A file that is named after no image."""
        text = glimpse(path)
        of_many = format_of(path, text, of_many_images=True)
        name = os.path.basename(path)
        is_a_list = folder in self._image_folders and split_in(name) and not re.search(r"\d", name)
        of_one = format_of(path, text, of_many_images=False) and not name.lower().startswith("gt")  # as MOT's are
        if of_many or (not of_one and looks_like_labels(path, text, is_named_after_an_image=False)):
            if folder in self._searched or self._unlabelled:
                self._report("labels-unread", path, of_many)
        elif (is_in_use and not is_a_list) or (of_one and folder in self._searched):
            self._search.note("label-orphan", path)

    def _report(self, code: str, path: str, found: Format | None) -> None:
        """What the user's own option left out is no surprise."""
        settings = self._search.settings
        wanted = settings.label_format and format_named(settings.label_format)
        is_by_choice = bool(wanted and found is not wanted) or bool(settings.labels and found and not found.list_images)
        self._search.note(
            "labels-passed-over" if is_by_choice else code, path, found.title if found else UNKNOWN_FORMAT
        )

    def report_unlisted_images(self) -> None:
        warned = {finding.file for finding in self._search.findings if finding.code == "folder-unlabelled"}
        for folder, names in self._searched.items():
            unlisted = sum(f"{folder}/{name}" not in self._images for name in names if is_image(name))
            if unlisted and folder not in warned:
                self._search.note("images-unlisted", folder, counted(unlisted, "image"))

    @cached_property
    def _label_folders(self) -> dict[str, set[str]]:
        """Those that serve images in use, or a folder of images that is gone."""
        tree = self._search.tree
        return {
            folder: served
            for folder, served in self._search.label_folders.items()
            if any(each in self._image_folders or not any(map(is_image, tree.listing(each).files)) for each in served)
        }

    @cached_property
    def _near_unlabelled_images(self) -> set[str]:
        tops = {images_folder_of(each.folder) or f"{each.folder}/" for each in self._unlabelled}
        return {folder for top in tops for folder in self._folders_below(os.path.dirname(top), depth=3)}

    def _folders_below(self, top: str, depth: int) -> Iterator[str]:
        """Not all of them: this may be somebody's home."""
        with contextlib.suppress(OSError, StorageError):
            listing = self._search.tree.listing(top)
            if CACHE_MARK not in listing.files:
                yield top
                for name in listing.visible_folders[:MOST_SIBLINGS] if depth else []:
                    yield from self._folders_below(os.path.join(top, name), depth - 1)

    @cached_property
    def _stems(self) -> dict[str, list[str]]:
        """Every image in sight, whether in use or not."""
        served = {each for folders in self._label_folders.values() for each in folders}
        stems: dict[str, list[str]] = {}
        for folder in {*self._searched, *self._image_folders, *served, *self._near_unlabelled_images}:
            for name in filter(is_image, self._search.tree.listing(folder).visible_files):
                stems.setdefault(fold(name.rpartition(".")[0]), []).append(f"{folder}/{name}")
        return stems

    @cached_property
    def _unlabelled_by_stem(self) -> dict[str, list[Reference]]:
        by_stem: dict[str, list[Reference]] = {}
        for reference in self._unlabelled:
            by_stem.setdefault(fold(reference.name.rpartition(".")[0]), []).append(reference)
        return by_stem
