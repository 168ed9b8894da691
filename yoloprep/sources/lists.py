"""A file that gives one split's images: a list of them, or a file that labels them all."""

import re
from collections.abc import Iterator

from yoloprep.errors import DataError
from yoloprep.formats import box_list, coco
from yoloprep.formats.image_lists import MAX_LIST_BYTES, parse_list
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import is_image
from yoloprep.sources.collections import read_collection
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.locate import locate_images
from yoloprep.sources.pairing import pair
from yoloprep.sources.recognising import format_of, glimpse
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.storage import files, pathnames
from yoloprep.storage.encoding import decode_text
from yoloprep.support.text import excerpt

_PIECE_OF_LINES = re.compile(r".{1,1000000}[^\r\n]*", re.DOTALL)


def read_list(search: Search, path: str, split: str = "train", *other_bases: str) -> Dataset:
    label_format = _collection_format(search, path)
    if label_format:
        return read_collection(search, path, label_format, split, *other_bases)
    paths = _listed_paths(path)
    if paths is None:
        return read_collection(search, path, box_list.FORMAT, split, *other_bases)
    search.read.add(path)
    folder = pathnames.dirname(path)
    bases = [folder, *other_bases, search.root, pathnames.dirname(folder)]
    dataset = Dataset({})
    images = References.of(reference for _, reference in locate_images(search, paths, bases))
    dataset.add(split, pair(search, images), path)
    return dataset


def _listed_paths(path: str) -> Iterator[str] | None:
    """None if the lines have boxes too. A long list is parsed in pieces, and its paths wait as text."""
    text = decode_text(files.read(path, MAX_LIST_BYTES))
    pieces = []
    has_images = False
    for piece in _PIECE_OF_LINES.finditer(text):
        lines = parse_list(piece[0])
        if any(line.boxes for line in lines):
            return None
        has_images = has_images or any(is_image(line.path) for line in lines)
        if lines:
            pieces.append("\n".join(line.path for line in lines))
    if pieces and not has_images:
        first = parse_list(text)[0]
        raise DataError(
            f"{path} is not a list of images: line {first.number} is {excerpt(first.path)!r}. "
            "Each line must be the path of an image, with its extension. Nor is it in a format that yoloprep reads."
        )
    return (line for piece in pieces for line in piece.split("\n"))


def _collection_format(search: Search, path: str) -> Format | None:
    wanted = search.wanted_format
    if wanted and wanted.list_images and path.lower().endswith(wanted.suffixes):
        return wanted
    text = glimpse(path)
    own = format_of(path, text, of_many_images=False)
    found = format_of(path, text, of_many_images=True)
    if own and not found and not path.lower().endswith(".txt"):
        raise DataError(f"{path} is not a dataset, but one image's labels in {own.title}. Give its folder.")
    if not found and path.lower().endswith(".json") and text.lstrip().startswith("{"):
        return coco.FORMAT  # its lists may come after much else
    return found
