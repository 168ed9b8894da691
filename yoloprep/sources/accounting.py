"""Accounting for what was not read: every file that looks like labels gets a finding."""

import re

from yoloprep.errors import DataError
from yoloprep.formats import format_named
from yoloprep.formats.interface import MISSHAPEN, Format, ParseOptions
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.layout import split_in, split_named
from yoloprep.sources.nearby_names import is_names_file
from yoloprep.sources.pairing import DEFAULT_FORMATS, MODEL_OUTPUT
from yoloprep.sources.recognising import (
    LABEL_SUFFIXES,
    format_of,
    format_of_most,
    glimpse,
    looks_like_labels,
    witnesses,
)
from yoloprep.sources.search import Search
from yoloprep.sources.surroundings import Surroundings
from yoloprep.storage import files, pathnames
from yoloprep.storage.encoding import decode_text
from yoloprep.support.ragged import lengths_of
from yoloprep.support.text import counted, fold

MOST_NAMESAKES = 100  # among more images of one name, a stray file is nobody's in particular
MOST_BYTES_TO_CONSULT = 2**27  # of a file that is not read, for what it says of the images with no label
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


def _is_an_images_label(path: str) -> bool:
    text = glimpse(path)
    return bool(format_of(path, text, of_many_images=False)) or looks_like_labels(
        path, text, is_named_after_an_image=True
    )


class _Accounts:
    def __init__(self, search: Search, dataset: Dataset, searched: dict[str, list[str]]) -> None:
        self._search = search
        self._references = list(dataset.references())
        self._seen = Surroundings(search, self._references, searched)
        self._settled = search.read | {each.label for each in self._references if each.label}
        self._suffixes = {label[-4:].lower() for label in self._settled - search.read} or {".txt"}
        self._lacks_val = "val" not in dataset.splits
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
        unlabelled = {each.image for each in self._seen.unlabelled}
        for folder in sorted(self._seen.image_folders):
            for group in self._search.label_files.get(folder, []):
                for name, path in group.by_name.items():
                    if path in self._settled or f"{folder}/{name}" not in self._seen.images:
                        continue
                    self._settled.add(path)
                    if f"{folder}/{name}" in unlabelled:
                        self.unread[f"{folder}/{name}"] = path
                    else:
                        self._report("label-alternative", path, format_named(group.label_format))

    def report_loose_files(self) -> None:
        for folder in sorted({*self._seen.searched, *self._seen.label_folders, *self._seen.near_unlabelled_images}):
            kinds: dict[str, list[str]] = {}
            for name in self._search.tree.listing(folder).visible_files:
                path = f"{folder}/{name}"
                if path in self._settled or not name.lower().endswith(LABEL_SUFFIXES):
                    continue
                if not (self._is_about_the_dataset(name) or is_names_file(path)):
                    kinds.setdefault(name.rpartition(".")[2].lower(), []).append(path)
            for paths in kinds.values():
                self._report_one_kind(folder, paths)

    def _is_about_the_dataset(self, name: str) -> bool:
        """Unless an image is called so too, as pictures of licence plates often are."""
        return bool(_ABOUT_THE_DATASET.match(name)) and _stem(name) not in self._seen.stems

    def _report_one_kind(self, folder: str, paths: list[str]) -> None:
        """Files that are named after images are judged by a few of them, unless an image may depend on one."""
        stems = {path: _stem(pathnames.basename(path)) for path in paths}
        after_images = [path for path in paths if stems[path] in self._seen.stems]
        seen = witnesses(after_images)
        found = format_of_most(seen)
        are_labels = bool(found) or any(looks_like_labels(*each, is_named_after_an_image=True) for each in seen)
        for path in after_images:
            if are_labels or (stems[path] in self._seen.unlabelled_by_stem and _is_an_images_label(path)):
                self._report_images_own(folder, path, found)

        is_in_use = folder in self._seen.label_folders and paths[0][-4:].lower() in self._suffixes
        if folder in self._seen.searched or is_in_use or self._seen.unlabelled:
            for path in paths:
                if stems[path] not in self._seen.stems:
                    self._report_stray(folder, path, is_in_use)

    def _report_images_own(self, folder: str, path: str, found: Format | None) -> None:
        stem = _stem(pathnames.basename(path))
        served = self._seen.label_folders.get(folder, set())
        namesakes = self._seen.stems[stem]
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
        if not needy or len(self._seen.stems[stem]) > MOST_NAMESAKES:
            return False
        shared = {image: len(pathnames.common_folder([path, image])) for image in self._seen.stems[stem].values()}
        closest = max(shared.values())
        owners = its_own or [image for image in shared if shared[image] == closest]
        if not self._seen.images.issuperset(owners) or MODEL_OUTPUT.search(pathnames.dirname(path), closest):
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
        for folder, names in self._seen.searched.items():
            unlisted = sum(f"{folder}/{name}" not in self._seen.images for name in names if is_image(name))
            if unlisted and folder not in warned:
                self._search.note("images-unlisted", folder, counted(unlisted, "image"))
