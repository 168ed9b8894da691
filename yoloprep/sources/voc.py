"""Pascal VOC: JPEGImages/, Annotations/ and, for the splits, ImageSets/Main/."""

import os

from yoloprep.sources.dataset import Dataset, Reference, split_named
from yoloprep.sources.folders import read_image_folder
from yoloprep.sources.search import Search, read_lines


def is_voc(search: Search, folder: str) -> bool:
    return {"Annotations", "JPEGImages"} <= search.tree.listing(folder).folders


def read_voc(search: Search, folder: str) -> Dataset:
    images = os.path.join(folder, "JPEGImages")
    references, sets = read_image_folder(search, images), os.path.join(folder, "ImageSets", "Main")
    search.tree.refuse_dead_link(sets)
    lists = {name: split_named(name[:-4]) for name in sorted(search.tree.listing(sets).files) if name.endswith(".txt")}
    if "train.txt" in lists:
        lists.pop("trainval.txt", None)
    if not any(lists.values()):
        return Dataset({"train": references})

    by_name = {each.image[len(images) + 1 :]: each for each in references}
    by_name = {os.path.splitext(name)[0]: each for name, each in by_name.items()} | by_name
    splits: dict[str, list[Reference]] = {}
    for name, split in lists.items():
        if split:
            ids = (line.strip("\"',;") for line in read_lines(os.path.join(sets, name)))
            splits.setdefault(split, []).extend(
                by_name.get(each) or Reference(f"{images}/{each}", places_tried=f"listed in {sets}/{name}")
                for each in ids
                if each
            )
    if "trainval.txt" in lists:  # it stands in for train, which must not hold the validation images
        held_out = set(splits.get("val", []))
        splits["train"] = [each for each in splits["train"] if each not in held_out]
    return Dataset(splits)
