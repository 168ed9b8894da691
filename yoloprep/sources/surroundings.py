"""The folders and images around a dataset, in which its unread labels may lie."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property

from yoloprep.errors import StorageError
from yoloprep.model.image_names import IMAGE_SUFFIXES
from yoloprep.sources.layout import images_folder_of
from yoloprep.sources.pairing import MOST_SIBLINGS
from yoloprep.sources.path_columns import FilesByFolder, texts_of
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.storage.file_names import FileNames
from yoloprep.support.text import fold


class Surroundings:
    """Each is worked out only when it is asked for, so a clean dataset pays for few."""

    def __init__(self, search: Search, splits: Iterable[References], searched: dict[str, FileNames]) -> None:
        self._search = search
        self.searched = searched
        splits = list(splits)
        self.images = FilesByFolder(part.images for part in splits)
        self.image_folders = self.images.folders
        self.unlabelled = FilesByFolder(
            part.where(~(part.has("label") | part.has("places_tried"))).images for part in splits
        )

    @cached_property
    def label_folders(self) -> dict[str, set[str]]:
        """Those that serve images in use, or a folder of images that is gone."""
        return {
            folder: served
            for folder, served in self._search.label_folders.items()
            if any(each in self.image_folders or not self._has_images(each) for each in served)
        }

    def _has_images(self, folder: str) -> bool:
        return any(self._search.tree.listing(folder).files.ending(*IMAGE_SUFFIXES))

    @cached_property
    def near_unlabelled_images(self) -> set[str]:
        tops = {images_folder_of(folder) or f"{folder}/" for folder in self.unlabelled.folders}
        return {folder for top in tops for folder in self._folders_below(pathnames.dirname(top), depth=3)}

    def _folders_below(self, top: str, depth: int) -> Iterator[str]:
        """Not all of them: this may be somebody's home."""
        with contextlib.suppress(OSError, StorageError):
            listing = self._search.tree.listing(top)
            if not self._search.is_cache(top):
                yield top
                for name in listing.visible_folders[:MOST_SIBLINGS] if depth else []:
                    yield from self._folders_below(pathnames.join(top, name), depth - 1)

    @cached_property
    def around_the_images(self) -> set[str]:
        tops = {pathnames.dirname(images_folder_of(each) or f"{each}/") for each in self.image_folders}
        return {*self.label_folders, *(folder for top in tops for folder in self._folders_below(top, depth=1))}

    def images_by_stem(self, wanted: set[str]) -> dict[str, dict[str, str]]:
        """Every image in sight that has one of these stems, whether in use or not, by its stem and its folder."""
        if not wanted:
            return {}
        served = {each for folders in self.label_folders.values() for each in folders}
        found: dict[str, dict[str, str]] = {}
        for folder in {*self.searched, *self.image_folders, *served, *self.near_unlabelled_images}:
            for name in self._search.tree.listing(folder).visible_files.ending(*IMAGE_SUFFIXES):
                if (stem := _stem_of_image(name)) in wanted:
                    found.setdefault(stem, {})[folder] = f"{folder}/{name}"
        return found

    @cached_property
    def unlabelled_by_stem(self) -> dict[str, set[str]]:
        by_stem: dict[str, set[str]] = {}
        for folder in self.unlabelled.folders:
            for name in texts_of(self.unlabelled.names_in(folder)):
                by_stem.setdefault(_stem_of_image(name), set()).add(f"{folder}/{name}")
        return by_stem


def _stem_of_image(name: str) -> str:
    return fold(name.rpartition(".")[0])
