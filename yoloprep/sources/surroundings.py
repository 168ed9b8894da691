"""The folders and images around a dataset, in which its unread labels may lie."""

import contextlib
from collections.abc import Iterator
from functools import cached_property

from yoloprep.errors import StorageError
from yoloprep.model.image_names import is_image
from yoloprep.sources.dataset import Reference
from yoloprep.sources.layout import images_folder_of
from yoloprep.sources.pairing import MOST_SIBLINGS
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames
from yoloprep.support.text import fold


class Surroundings:
    """Each is worked out only when it is asked for, so a clean dataset pays for few."""

    def __init__(self, search: Search, references: list[Reference], searched: dict[str, list[str]]) -> None:
        self._search = search
        self.searched = searched
        self.images = {each.image for each in references}
        self.image_folders = {image.rpartition("/")[0] or "/" for image in self.images}
        self.unlabelled = [each for each in references if not (each.label or each.places_tried)]

    @cached_property
    def label_folders(self) -> dict[str, set[str]]:
        """Those that serve images in use, or a folder of images that is gone."""
        tree = self._search.tree
        return {
            folder: served
            for folder, served in self._search.label_folders.items()
            if any(each in self.image_folders or not any(map(is_image, tree.listing(each).files)) for each in served)
        }

    @cached_property
    def near_unlabelled_images(self) -> set[str]:
        tops = {images_folder_of(each.folder) or f"{each.folder}/" for each in self.unlabelled}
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

    @cached_property
    def stems(self) -> dict[str, dict[str, str]]:
        """Every image in sight, whether in use or not, by its stem and its folder."""
        served = {each for folders in self.label_folders.values() for each in folders}
        stems: dict[str, dict[str, str]] = {}
        for folder in {*self.searched, *self.image_folders, *served, *self.near_unlabelled_images}:
            for name in filter(is_image, self._search.tree.listing(folder).visible_files):
                stems.setdefault(fold(name.rpartition(".")[0]), {})[folder] = f"{folder}/{name}"
        return stems

    @cached_property
    def unlabelled_by_stem(self) -> dict[str, set[str]]:
        by_stem: dict[str, set[str]] = {}
        for reference in self.unlabelled:
            by_stem.setdefault(fold(reference.name.rpartition(".")[0]), set()).add(reference.image)
        return by_stem
