"""Where the curating commands may write: over nothing of the user's, and never among a dataset's images."""

import os

import pyarrow.compute as pc

from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.reading import read_index
from yoloprep.errors import UsageError
from yoloprep.storage import files, pathnames
from yoloprep.storage.tree import FileTree

MAKER = "made by yoloprep"  # near the start of each file that a later run may replace
MAKER_WITHIN_BYTES = 1024


def require_new_folder(output: str | os.PathLike[str]) -> str:
    folder = pathnames.absolute(output)
    if files.entries(folder) or files.size_of(folder) is not None:
        raise UsageError(f"{folder} already holds something. Give a new or an empty folder.")
    return folder


def require_own_file(output: str | os.PathLike[str]) -> str:
    path = pathnames.absolute(output)
    if files.size_of(path) and MAKER.encode() not in files.read_range(path, 0, MAKER_WITHIN_BYTES):
        raise UsageError(f"{path} exists, and yoloprep did not write it. Give another name, or delete the file.")
    return path


def require_outside_source(path: str, version: HeldVersion) -> None:
    """The next build would take a picture for a sample: below a folder of images, or at the top of a split."""
    tree = FileTree()
    target = tree.as_listed(pathnames.real_path(path))
    for split in version.manifest.splits:
        paths = read_index(version.cache, version.manifest, split, ["path"])["path"]
        stated = pc.replace_substring_regex(paths, "/[^/]*$", "").unique().to_pylist()
        folders = [tree.as_listed(pathnames.real_path(folder)) for folder in stated]
        at_the_top = folders and pathnames.dirname(target) == pathnames.common_folder(folders)
        if at_the_top or target.startswith(tuple(f"{folder}/" for folder in folders)):
            raise UsageError(f"{path} would lie among the images of {split}. Give a place outside the dataset.")
