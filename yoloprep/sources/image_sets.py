"""Pascal VOC's ImageSets/: a list of image names for each split."""

from yoloprep.sources.dataset import Dataset
from yoloprep.sources.folders import read_image_folder
from yoloprep.sources.layout import is_images_folder, split_named
from yoloprep.sources.references import Reference, References
from yoloprep.sources.search import Search, read_lines
from yoloprep.storage import pathnames

KITTI_IMAGES = "/training/image_2"


def split_lists(search: Search, folder: str) -> dict[str, str]:
    """The split of each list of this dataset's folder. Empty if it has none, or no folder of images."""
    listing = search.tree.listing(folder)
    tops = [f"{folder}/{name}" for name in sorted(listing.folders | listing.dead_links) if name.lower() == "imagesets"]
    for sets in (f"{top}{below}" for top in tops if _images_of(search, folder) for below in ("/Main", "/main", "")):
        search.tree.refuse_dead_link(sets)
        names = [name for name in search.tree.listing(sets).visible_files if name.endswith(".txt")]
        if "train.txt" in names and "trainval.txt" in names:
            names.remove("trainval.txt")
        if str(_images_of(search, folder)).endswith(KITTI_IMAGES):
            names = [name for name in names if name != "test.txt"]  # its numbers are those of other images
        lists = {f"{sets}/{name}": split for name in names if (split := split_named(name[:-4]))}
        if lists:
            return lists
    return {}


def _images_of(search: Search, folder: str) -> str | None:
    names = list(filter(is_images_folder, search.tree.listing(folder).visible_folders))
    names.sort(key=lambda name: name != "JPEGImages")
    if names:
        return f"{folder}/{names[0]}"
    return folder + KITTI_IMAGES if search.tree.is_folder(folder + KITTI_IMAGES) else None


def read_image_sets(search: Search, folder: str) -> Dataset:
    images = str(_images_of(search, folder))
    by_name = {each.image[len(images) + 1 :]: each for each in read_image_folder(search, images)}
    by_name = {pathnames.splitext(name)[0]: each for name, each in by_name.items()} | by_name
    lists = split_lists(search, folder)
    dataset = Dataset({})
    for path, split in lists.items():
        search.read.add(path)
        ids = filter(None, (line.strip("\"',;") for line in read_lines(path)))
        listed = [by_name.get(each) or Reference(f"{images}/{each}", places_tried=f"listed in {path}") for each in ids]
        dataset.add(split, References.of(listed), path)
    if any(path.endswith("/trainval.txt") for path in lists):
        dataset.hold_out_val()
    return dataset
