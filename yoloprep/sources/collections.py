"""Files that label many images, in any format: finding the images that they name."""

import os

from yoloprep.errors import DataError
from yoloprep.formats.interface import Collection, Format, encoding_findings
from yoloprep.sources.dataset import Dataset, Reference, split_of_file, split_of_folder
from yoloprep.sources.locate import locate_images
from yoloprep.sources.search import MAX_LIST_BYTES, Search
from yoloprep.storage import files
from yoloprep.storage.encoding import decode

USUAL_IMAGE_FOLDERS = ("images", "data", "JPEGImages")


def read_collection(search: Search, path: str, label_format: Format) -> Dataset:
    collection = list_collection(search, path, label_format)
    written = [image.path for image in collection.images]
    found = _locate(search, path, written)
    if found and all(reference.places_tried for reference in found):
        raise DataError(
            f"None of the images of {path} was found. For {written[0]}, {found[0].places_tried}. "
            "Name their folder with --images."
        )
    return Dataset({"train": with_shares(found, collection, path, label_format)}, collection.facts)


def list_collection(search: Search, path: str, label_format: Format) -> Collection:
    assert label_format.list_images
    text, assumed_encoding = decode(files.read(path, MAX_LIST_BYTES))
    try:
        collection = label_format.list_images(text)
    except ValueError as error:
        raise DataError(f"{path} {error}") from None
    search.adopt(path, [*collection.findings, *encoding_findings(collection.facts.names or [], assumed_encoding)])
    return collection


def with_shares(found: list[Reference], collection: Collection, path: str, label_format: Format) -> list[Reference]:
    shares = [(reference, image.share) for reference, image in zip(found, collection.images, strict=True)]
    if label_format.shares_are_lines:
        lines: dict[Reference, list[bytes]] = {}
        for reference, share in shares:
            lines.setdefault(reference, []).append(share)
        shares = [(reference, b"\n".join(own)) for reference, own in lines.items()]
    return [
        reference._replace(label=path, label_format=label_format.name, label_data=share) for reference, share in shares
    ]


def _locate(search: Search, path: str, written: list[str]) -> list[Reference]:
    if search.settings.images:
        search = Search(search.tree, os.fspath(search.settings.images), search.settings)
        tops = [search.root]
    else:
        tops = [os.path.dirname(path), search.root]
    bases = []
    for top in tops:
        bases += _folders_of_its_split(search, path, top)
        bases += [top, *(os.path.join(top, name) for name in USUAL_IMAGE_FOLDERS)]
    return locate_images(search, written, list(filter(search.tree.is_folder, dict.fromkeys(bases))))


def _folders_of_its_split(search: Search, path: str, top: str) -> list[str]:
    """instances_val2017.json has its images in val2017/, images/val2017/ or val2017/images/."""
    split = split_of_file(path, search.root)
    children = [os.path.join(top, name) for name in sorted(search.tree.listing(top).folders)]
    grandchildren = [
        os.path.join(child, name) for child in children for name in sorted(search.tree.listing(child).folders)
    ]
    own = [folder for folder in (*children, *grandchildren) if split and split_of_folder(folder, top) == split]
    return sorted(own, key=lambda folder: os.path.basename(folder) not in os.path.basename(path))
