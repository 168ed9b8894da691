"""What the names of folders and files say: splits, folders of images, and which folders make one set."""

import re

from yoloprep.settings import SPLITS
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames

_SPLITS = r"(?:(train(?:ing|val)?)|(val(?:id|idation)?)|(test(?:ing)?))(?:[-_ ]?set)?\d*"
_SPLIT_WORD = re.compile(_SPLITS, re.IGNORECASE)
_SPLIT_IN_A_NAME = re.compile(rf"(?<![^\W_]){_SPLITS}(?![^\W_])", re.IGNORECASE)
_USUAL_IMAGES = ("images", "jpegimages")
_OTHER_IMAGES = re.compile(r"(image|img|imgs|pngimages|photos|pictures|frames|image_2)", re.IGNORECASE)
_NO_OBJECTS = re.compile(r"(?<![a-z])(backgrounds?|bg|neg|negatives?|empty|no.?objects?)(?![a-z])", re.IGNORECASE)


def _split_of(found: re.Match[str] | None) -> str | None:
    return SPLITS[found.lastindex - 1] if found and found.lastindex else None


def split_named(word: str) -> str | None:
    """The split that a key or folder name, such as `valid` or `train2017`, stands for."""
    return _split_of(_SPLIT_WORD.fullmatch(word))


def split_in(name: str) -> str | None:
    """From a word of a name, as in `instances_val2017.json`."""
    return _split_of(_SPLIT_IN_A_NAME.search(name))


def without_split(name: str) -> str:
    """What the files of one set's splits have in common."""
    return _SPLIT_IN_A_NAME.sub("", name, count=1).lower()


def _folders_down_to(search: Search, folder: str) -> list[str]:
    """From just below the root."""
    folders = []
    while search.holds(folder) and folder != search.root:
        folders.append(folder)
        folder = pathnames.dirname(folder)
    return folders[::-1]


def _own_split(search: Search, folder: str) -> str | None:
    """`cars-train` is a split only beside a `cars-val` or the like. Alone, it may be of trains."""
    parent, name = pathnames.split(folder)
    found = _SPLIT_IN_A_NAME.search(name)
    if not found or found[0] == name:
        return _split_of(found)
    for sibling in search.tree.listing(parent).visible_folders:
        other = _SPLIT_IN_A_NAME.search(sibling)
        if other and _split_of(other) != _split_of(found) and _rest_of(other) == _rest_of(found):
            return _split_of(found)
    return None


def _rest_of(found: re.Match[str]) -> str:
    return (found.string[: found.start()] or found.string[found.end() :]).lower()


def split_of_folder(search: Search, folder: str) -> str | None:
    return next(filter(None, (_own_split(search, each) for each in _folders_down_to(search, folder))), None)


def split_of_file(search: Search, path: str) -> str | None:
    folder, name = pathnames.split(path)
    return split_in(name) or split_of_folder(search, folder)


def is_images_folder(name: str) -> bool:
    return name.lower() in _USUAL_IMAGES or bool(_OTHER_IMAGES.fullmatch(name))


def images_folder_of(folder: str) -> str | None:
    """The last `images` or the like in a path. The labels' folder stands beside it."""
    parts = folder.split("/")
    places = [at for at, part in enumerate(parts) if part.lower() in _USUAL_IMAGES]
    places = places or [at for at, part in enumerate(parts) if is_images_folder(part)]
    return "/".join(parts[: places[-1] + 1]) if places else None


def set_of(search: Search, folder: str) -> str:
    """The folders of one set, such as v1/train/images and v1/val/images, give v1/. Any other gives itself."""
    for each in _folders_down_to(search, folder):
        if _own_split(search, each) or is_images_folder(pathnames.basename(each)):
            return f"{pathnames.dirname(each)}/"
    return f"{search.root}/" if is_images_folder(pathnames.basename(search.root)) else folder


def is_named_as_background(search: Search, folder: str) -> bool:
    return bool(_NO_OBJECTS.search(folder[len(search.root) :]))
