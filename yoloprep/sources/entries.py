"""Splits that a data.yaml or an obj.data names: each a folder, a list, or several of those."""

from collections.abc import Sequence

from yoloprep.errors import DataError
from yoloprep.sources.dataset import Reference
from yoloprep.sources.folders import read_image_folder
from yoloprep.sources.lists import read_list
from yoloprep.sources.locate import locate_entry
from yoloprep.sources.search import Search


def read_splits(
    search: Search, file: str, entries: dict[str, list[str]], bases: Sequence[str]
) -> dict[str, list[Reference]]:
    if not entries.get("train"):
        raise DataError(f"{file} has no train entry. Add one that names the folder or the list of training images.")
    splits: dict[str, list[Reference]] = {}
    for split, written_entries in entries.items():
        for written in written_entries:
            found = locate_entry(search, written, bases)
            if found.places_tried and split == "train":
                raise DataError(
                    f"{file} says that train is {written}, which was not found: {found.places_tried}. "
                    "Correct it, or give the folder of images as the source."
                )
            if found.places_tried:
                search.note("split-missing", file, f"{written}: {found.places_tried}", split=split)
                continue
            if search.tree.is_folder(found.image):
                references = read_image_folder(search, found.image, found.guessed_from)
            else:
                references = read_list(search, found.image, *bases)
            if not references and len(written_entries) > 1:  # a split with no images at all is reported later
                raise no_images(f"{found.image}, which {file} names for {split},")
            splits.setdefault(split, []).extend(references)
    return splits


def no_images(place: str) -> DataError:
    return DataError(f"{place} holds no images. If it is a drive, mount it. Otherwise leave it out.")
