"""Splits that a data.yaml or an obj.data names: each a folder, a list, or several of those."""

from collections.abc import Sequence

from yoloprep.errors import DataError
from yoloprep.model.image_names import is_video
from yoloprep.sources.collections import ImagesNotFound
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.folders import read_image_folder
from yoloprep.sources.lists import read_list
from yoloprep.sources.locate import locate_entry
from yoloprep.sources.names import merged
from yoloprep.sources.references import Reference, References
from yoloprep.sources.search import Search
from yoloprep.sources.videos import read_videos, videos_below


class TrainNotFound(DataError):
    """The file may be left over from another dataset."""


def read_splits(search: Search, file: str, entries: dict[str, list[str]], bases: Sequence[str]) -> Dataset:
    if not (entries.get("train") or ("train" in entries and any(entries.values()))):  # an export may have val alone
        raise DataError(f"{file} has no train entry. Add one that names the folder or the list of training images.")
    search.read.add(file)
    parts = []
    for split, written_entries in entries.items():
        for written in written_entries:
            found = locate_entry(search, written, bases)
            if found.places_tried and split == "train":
                raise TrainNotFound(
                    f"{file} says that train is {written}, which was not found: {found.places_tried}. "
                    "Correct it, or give the folder of images as the source."
                )
            if found.places_tried:
                search.note("split-missing", file, f"{written}: {found.places_tried}", split=split)
                continue
            part = _read_entry(search, found, split, bases)
            # A val or a test with no images at all is reported later.
            if not part.splits[split] and (len(written_entries) > 1 or split == "train"):
                raise no_images(f"{found.image}, which {file} names for {split},")
            part.splits_from = {split: [file]}
            parts.append((found.image, part))
    return merged(parts)


def _read_entry(search: Search, found: Reference, split: str, bases: Sequence[str]) -> Dataset:
    if search.tree.is_folder(found.image):
        images = read_image_folder(search, found.image, found.guessed_from)
        videos = [] if images else videos_below(search, found.image)
        return read_videos(search, videos, split) if videos else Dataset({split: images})
    if is_video(found.image):
        return read_videos(search, [found.image], split)
    try:
        dataset = read_list(search, found.image, split, *bases)
    except ImagesNotFound:
        if split == "train":
            raise
        return Dataset({split: References()})
    dataset.splits = {split: dataset.splits.get(split, References())}
    return dataset


def no_images(place: str) -> DataError:
    return DataError(f"{place} is empty: it holds no images. If it is a drive, mount it. Otherwise leave it out.")
