"""Accounting for what was not read: every file that looks like labels gets a finding."""

import re
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from yoloprep.errors import DataError
from yoloprep.formats import format_named
from yoloprep.formats.interface import MISSHAPEN, Format, ParseOptions
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.layout import split_in, split_named
from yoloprep.sources.nearby_names import is_names_file
from yoloprep.sources.pairing import DEFAULT_FORMATS, MODEL_OUTPUT
from yoloprep.sources.path_columns import FilesByFolder, names_column, texts_of
from yoloprep.sources.recognising import (
    LABEL_SUFFIXES,
    format_of,
    format_of_most,
    glimpse,
    looks_like_labels,
    witnesses,
)
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.sources.surroundings import Surroundings
from yoloprep.storage import files, pathnames
from yoloprep.storage.encoding import decode_text
from yoloprep.storage.file_names import FileNames
from yoloprep.support.ragged import lengths_of
from yoloprep.support.text import counted, fold

MOST_NAMESAKES = 100  # among more images of one name, a stray file is nobody's in particular
MOST_BYTES_TO_CONSULT = 2**27  # of a file that is not read, for what it says of the images with no label
UNKNOWN_FORMAT = "in a format that yoloprep does not read"
_ABOUT_THE_DATASET = re.compile(r"readme|licen[cs]e|notes|requirements|changelog", re.IGNORECASE)


def account_for_the_rest(whole: Search, dataset: Dataset, searched: dict[str, FileNames]) -> None:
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
            dataset.splits[split] = _with_unread_labels(part, accounts.unread)


def _with_unread_labels(references: References, unread: dict[str, str]) -> References:
    rows = np.flatnonzero(references.images.are_among(list(unread)))
    return references.with_rows(rows, (each._replace(label=unread[each.image]) for each in references.take(rows)))


def _stem(name: str) -> str:
    """Of a label: a.jpg.txt is named after a.jpg."""
    stem = name.rpartition(".")[0]
    return fold(stem.rpartition(".")[0] if is_image(stem) else stem)


def _is_an_images_label(path: str) -> bool:
    text = glimpse(path)
    return bool(format_of(path, text, of_many_images=False)) or looks_like_labels(
        path, text, is_named_after_an_image=True
    )


class _Accounts:
    def __init__(self, search: Search, dataset: Dataset, searched: dict[str, FileNames]) -> None:
        self._search = search
        self._dataset = dataset
        self._seen = Surroundings(search, dataset.splits.values(), searched)
        self._labels = FilesByFolder(part.labels for part in (*dataset.splits.values(), *search.left_out))
        self._settled = set(search.read)  # the files beside those labels that need no more thought
        self._lacks_val = "val" not in dataset.splits
        self._stems: dict[str, dict[str, str]] = {}  # the images that loose files may be named after
        self.unread: dict[str, str] = {}  # by image

    @cached_property
    def _suffixes(self) -> set[str]:
        """Of the label files in use."""
        own_files = [part.where(~part.has("label_data")).labels.names for part in self._dataset.splits.values()]
        endings = (pc.binary_slice(names.drop_null(), -4, 2**31 - 1).unique() for names in own_files)
        return {suffix.lower() for each in endings for suffix in texts_of(each)} or {".txt"}

    def report_shared_labels(self) -> None:
        owners = References.joined(
            part.where(part.has("label") & ~part.has("label_data")) for part in self._dataset.splits.values()
        )
        firsts = owners.labels.first_rows()
        is_later = firsts != np.arange(len(firsts))
        for owner, other in zip(owners.take(firsts[is_later]), owners.where(is_later), strict=True):
            if owner.image != other.image:
                self._search.note("label-shared", str(other.label), f"{owner.image} and {other.image}")

    def report_alternatives(self) -> None:
        """The other label files of the images in use."""
        for folder in sorted(self._seen.image_folders):
            for group in self._search.label_files.get(folder, []):
                is_spare = np.asarray(group.labels.is_valid()) & ~self._labels.has_each(group.folder, group.labels)
                if not is_spare.any():
                    continue
                is_spare &= self._seen.images.has_each(folder, group.images)
                images, labels = (texts_of(names.filter(is_spare)) for names in (group.images, group.labels))
                for image, label in zip(images, labels, strict=True):
                    self._report_alternative(f"{folder}/{image}", f"{group.folder}/{label}", group.label_format)

    def _report_alternative(self, image: str, path: str, label_format: str) -> None:
        if path in self._settled:
            return
        self._settled.add(path)
        if image in self._seen.unlabelled:
            self.unread[image] = path
        else:
            self._report("label-alternative", path, format_named(label_format))

    def report_loose_files(self) -> None:
        folders = sorted({*self._seen.searched, *self._seen.label_folders, *self._seen.near_unlabelled_images})
        loose = {folder: self._loose_names(folder) for folder in folders}
        self._stems = self._seen.images_by_stem({_stem(name) for names in loose.values() for name in names})
        for folder, names in loose.items():
            kinds: dict[str, list[str]] = {}
            for name in names:
                if not (self._is_about_the_dataset(name) or is_names_file(f"{folder}/{name}")):
                    kinds.setdefault(name.rpartition(".")[2].lower(), []).append(f"{folder}/{name}")
            for paths in kinds.values():
                self._report_one_kind(folder, paths)

    def _loose_names(self, folder: str) -> list[str]:
        names = names_column(self._search.tree.listing(folder).visible_files.ending(*LABEL_SUFFIXES))
        unused = texts_of(names.filter(~self._labels.has_each(folder, names)))
        return [name for name in unused if f"{folder}/{name}" not in self._settled]

    def _is_about_the_dataset(self, name: str) -> bool:
        """Unless an image is called so too, as pictures of licence plates often are."""
        return bool(_ABOUT_THE_DATASET.match(name)) and _stem(name) not in self._stems

    def _report_one_kind(self, folder: str, paths: list[str]) -> None:
        """Files that are named after images are judged by a few of them, unless an image may depend on one."""
        stems = {path: _stem(pathnames.basename(path)) for path in paths}
        after_images = [path for path in paths if stems[path] in self._stems]
        seen = witnesses(after_images)
        found = format_of_most(seen)
        are_labels = bool(found) or any(looks_like_labels(*each, is_named_after_an_image=True) for each in seen)
        for path in after_images:
            if are_labels or (stems[path] in self._seen.unlabelled_by_stem and _is_an_images_label(path)):
                self._report_images_own(folder, path, found)

        is_in_use = folder in self._seen.label_folders and paths[0][-4:].lower() in self._suffixes
        if folder in self._seen.searched or is_in_use or self._seen.unlabelled:
            for path in paths:
                if stems[path] not in self._stems:
                    self._report_stray(folder, path, is_in_use)

    def _report_images_own(self, folder: str, path: str, found: Format | None) -> None:
        stem = _stem(pathnames.basename(path))
        served = self._seen.label_folders.get(folder, set())
        namesakes = self._stems[stem]
        its_own = [namesakes[each] for each in served if each in namesakes]
        if self._blame(path, stem, its_own):
            return
        if served and not its_own and path.lower().endswith(tuple(DEFAULT_FORMATS)):
            self._search.note("label-orphan", path)
        elif folder in self._seen.searched:
            self._report("labels-unread", path, found)

    def _blame(self, path: str, stem: str, its_own: list[str]) -> bool:
        """Whether this file is now held against an image with no label.

        It is not if it may as well be a namesake's that is not in use, or is what a model made of the image.
        """
        needy = self._seen.unlabelled_by_stem.get(stem)
        if not needy or len(self._stems[stem]) > MOST_NAMESAKES:
            return False
        shared = {image: len(pathnames.common_folder([path, image])) for image in self._stems[stem].values()}
        closest = max(shared.values())
        owners = its_own or [image for image in shared if shared[image] == closest]
        if any(owner not in self._seen.images for owner in owners) or MODEL_OUTPUT.search(
            pathnames.dirname(path), closest
        ):
            return False
        self.unread |= dict.fromkeys(needy.intersection(owners), path)
        return not needy.isdisjoint(owners)

    def _report_stray(self, folder: str, path: str, is_in_use: bool) -> None:
        """A file that is named after no image."""
        text = glimpse(path)
        name = pathnames.basename(path)
        of_many = format_of(path, text, of_many_images=True)
        of_one = format_of(path, text, of_many_images=False) and not name.lower().startswith("gt")  # as MOT's are
        is_a_list = folder in self._seen.image_folders and split_in(name) and not re.search(r"\d", name)
        if of_many:
            is_cleared = self._blame_collection(path, of_many)
            if folder in self._seen.searched or not is_cleared:
                self._report("labels-unread", path, of_many)
        elif not of_one and looks_like_labels(path, text, is_named_after_an_image=False):
            if folder in self._seen.searched or (self._seen.unlabelled and folder in self._seen.around_the_images):
                self._report("labels-unread", path, None)
        elif (is_in_use and not is_a_list) or (of_one and folder in self._seen.searched):
            self._search.note("label-orphan", path)
        elif self._lacks_val and folder in self._seen.searched and split_named(name[:-4]) == "val" and text.strip():
            self._search.note("split-missing", path, "this list was not used, since none was found for train")

    def _blame_collection(self, path: str, label_format: Format) -> bool:
        """Holds it against the images with no label that have objects in it. False if that could not be found out."""
        assert label_format.list_images
        if not self._seen.unlabelled:
            return True
        try:
            listed = label_format.list_images(decode_text(files.read(path, MOST_BYTES_TO_CONSULT))).images
        except (DataError, *MISSHAPEN):
            return False
        stems = [fold(re.split(r"[\\/]", each.other_path or each.path)[-1].rpartition(".")[0]) for each in listed]
        of_concern = [at for at, stem in enumerate(stems) if stem in self._seen.unlabelled_by_stem]
        self._stems |= self._seen.images_by_stem({stems[at] for at in of_concern} - self._stems.keys())
        parsed = label_format.parse([listed[at].share for at in of_concern], ParseOptions())
        for at, count in zip(of_concern, lengths_of(parsed.field("instances")), strict=True):
            if count:
                self._blame(path, stems[at], [])
        return True

    def _report(self, code: str, path: str, found: Format | None) -> None:
        """What the user's own option left out is no surprise."""
        settings = self._search.settings
        wanted = self._search.wanted_format
        is_by_choice = bool(wanted and found is not wanted) or bool(settings.labels and found and not found.list_images)
        self._search.note(
            "labels-passed-over" if is_by_choice else code, path, found.title if found else UNKNOWN_FORMAT
        )

    def report_unlisted_images(self) -> None:
        warned = {finding.file for finding in self._search.findings if finding.code == "folder-unlabelled"}
        for folder in self._seen.searched:
            unlisted = int(np.count_nonzero(~self._seen.images.has_each(folder, self._search.images_in(folder))))
            if unlisted and folder not in warned:
                self._search.note("images-unlisted", folder, counted(unlisted, "image"))
