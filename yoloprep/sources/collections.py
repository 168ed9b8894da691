"""Files that label many images, in any format: finding the images that they name."""

import os

from yoloprep.errors import DataError
from yoloprep.formats.interface import (
    MISSHAPEN,
    Collection,
    Format,
    Malformed,
    ParseOptions,
    encoding_findings,
    problem_of,
)
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.layout import split_in, split_of_file, split_of_folder
from yoloprep.sources.locate import locate_images
from yoloprep.sources.references import Reference, References
from yoloprep.sources.search import Search
from yoloprep.storage import files, pathnames
from yoloprep.storage.encoding import decode

USUAL_IMAGE_FOLDERS = ("images", "data", "JPEGImages")


class ImagesNotFound(DataError):
    pass


def read_collection(search: Search, path: str, label_format: Format, split: str = "train", *bases: str) -> Dataset:
    """All in `split`, unless the file itself has a train and another split."""
    collection = _list_collection(search, path, label_format)
    found = _locate(search, path, collection, bases)
    if found and all(reference.places_tried for reference in found):
        raise ImagesNotFound(
            f"None of the images of {path} was found. For {collection.images[0].path}, {found[0].places_tried}. "
            "Name their folder with --images."
        )
    stated = {word: split_in(word or "") for word in {image.split for image in collection.images}}
    has_splits = "train" in stated.values() and len(set(stated.values()) - {None}) > 1
    shares: dict[str | None, list[tuple[Reference, bytes]]] = {} if has_splits else {split: []}
    for reference, image in zip(found, collection.images, strict=True):
        shares.setdefault(stated[image.split] if has_splits else split, []).append((reference, image.share))
    if None in shares:
        subsets = ", ".join(sorted(str(word) for word in stated if not stated[word]))
        search.note("labels-unread", path, f"the {len(shares[None]):,} images of the subset {subsets}")

    dataset = Dataset({}, collection.facts, names_from=path if collection.facts.names else None)
    for name in filter(None, shares):
        dataset.add(name, _references(shares[name], path, label_format), path)
    return dataset


def _list_collection(search: Search, path: str, label_format: Format) -> Collection:
    assert label_format.list_images
    text, assumed_encoding = decode(files.read(path, label_format.max_bytes))
    try:
        collection = label_format.list_images(text)
    except MISSHAPEN as error:
        advice = "" if isinstance(error, Malformed) else f" {label_format.expects}"
        raise DataError(f"{path} is not {label_format.title} that can be read: {problem_of(error)}.{advice}") from None
    names = collection.facts.names
    if assumed_encoding and not names:  # then they are in the shares
        shares = [image.share for image in collection.images if not image.share.isascii()][:100]
        parsed = label_format.parse(shares, ParseOptions())
        names = parsed.field("instances").flatten().field("class_name").to_pylist()
    search.adopt(path, [*collection.findings, *encoding_findings(names or [], assumed_encoding)])
    return collection


def _references(shares: list[tuple[Reference, bytes]], path: str, label_format: Format) -> References:
    if label_format.shares_are_lines:
        lines: dict[Reference, list[bytes]] = {}
        for reference, share in shares:
            lines.setdefault(reference, []).append(share)
        shares = [(reference, b"\n".join(own)) for reference, own in lines.items()]
    return References.of(Reference(each.image, path, label_format.name, share, *each[4:]) for each, share in shares)


def _locate(search: Search, path: str, collection: Collection, other_bases: tuple[str, ...]) -> list[Reference]:
    if search.settings.images:
        search = Search(search.tree, os.fspath(search.settings.images), search.settings)
        tops = [search.root]
    else:
        tops = [pathnames.dirname(path), *other_bases, pathnames.dirname(pathnames.dirname(path)), search.root]
    bases = []
    for top in dict.fromkeys(tops):
        if search.holds(top):
            bases += _folders_of_its_split(search, path, top)
        bases += [top, *(pathnames.join(top, name) for name in USUAL_IMAGE_FOLDERS if search.holds(top))]
    bases = list(filter(search.tree.is_folder, dict.fromkeys(bases)))
    images = collection.images
    found = dict(locate_images(search, (image.path for image in images), bases))
    lost = [at for at, image in enumerate(images) if found[at].places_tried and image.other_path]
    for number, second in locate_images(search, (str(images[at].other_path) for at in lost), bases):
        at = lost[number]
        if not second.places_tried:
            found[at] = second._replace(guessed_from=images[at].path)
    return [found[at] for at in range(len(images))]


def _folders_of_its_split(search: Search, path: str, top: str) -> list[str]:
    """instances_val2017.json has its images in val2017/, images/val2017/ or val2017/images/."""
    split = split_of_file(search, path)
    if not split or split_of_folder(search, top):
        return []
    children = _folders_in(search, top)
    below = [*children, *(folder for child in children for folder in _folders_in(search, child))]
    own = [folder for folder in below if split_of_folder(search, folder) == split]
    return sorted(own, key=lambda folder: pathnames.basename(folder) not in pathnames.basename(path))


def _folders_in(search: Search, folder: str) -> list[str]:
    return [pathnames.join(folder, name) for name in search.tree.listing(folder).visible_folders]
