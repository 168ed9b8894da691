"""Lists with an image on each line."""

import os

from yoloprep.errors import DataError
from yoloprep.formats import box_list
from yoloprep.formats.image_lists import parse_list
from yoloprep.model.image_names import is_image
from yoloprep.sources.collections import with_shares
from yoloprep.sources.dataset import Reference
from yoloprep.sources.locate import locate_images
from yoloprep.sources.pairing import pair
from yoloprep.sources.search import MAX_LIST_BYTES, Search
from yoloprep.storage import files
from yoloprep.storage.encoding import decode_text
from yoloprep.support.text import excerpt


def read_list(search: Search, path: str, *other_bases: str) -> list[Reference]:
    text = decode_text(files.read(path, MAX_LIST_BYTES))
    lines = parse_list(text)
    if lines and not any(is_image(line.path) for line in lines):
        raise DataError(
            f"{path} is not a list of images: line {lines[0].number} is {excerpt(lines[0].path)!r}. "
            "Each line must be the path of an image, with its extension."
        )
    folder = os.path.dirname(path)
    bases = [folder, *other_bases, search.root, os.path.dirname(folder)]
    if not any(line.boxes for line in lines):
        return pair(search, locate_images(search, [line.path for line in lines], bases))
    collection = box_list.list_images(text)
    found = locate_images(search, [image.path for image in collection.images], bases)
    return with_shares(found, collection, path, box_list.FORMAT)
