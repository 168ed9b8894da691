"""Where the curating commands may write: over nothing of the user's, and never among a dataset's images."""

import os

import pyarrow.compute as pc

from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.reading import read_index
from yoloprep.errors import UsageError
from yoloprep.storage import files

MAKER = "made by yoloprep"  # near the start of each file that a later run may replace
MAKER_WITHIN_BYTES = 1024


def require_new_folder(output: str | os.PathLike[str]) -> str:
    folder = files.absolute(output)
    if files.entries(folder) or files.size_of(folder) is not None:
        raise UsageError(f"{folder} already holds something. Give a new or an empty folder.")
    return folder


def require_own_file(output: str | os.PathLike[str]) -> str:
    path = files.absolute(output)
    if files.size_of(path) and MAKER.encode() not in files.read_range(path, 0, MAKER_WITHIN_BYTES):
        raise UsageError(f"{path} exists, and yoloprep did not write it. Give another name, or delete the file.")
    return path


def require_outside_source(path: str, version: HeldVersion) -> None:
    """The next build would take a picture for a sample: below a folder of images, or at the top of a split."""
    target = _real(path)
    for split in version.manifest.splits:
        paths = read_index(version.cache, version.manifest, split, ["path"])["path"]
        folders = [_real(each) for each in pc.replace_substring_regex(paths, "/[^/]*$", "").unique().to_pylist()]
        at_the_top = folders and os.path.dirname(target) == os.path.commonpath(folders)
        if at_the_top or target.startswith(tuple(f"{folder}/" for folder in folders)):
            raise UsageError(f"{path} would lie among the images of {split}. Give a place outside the dataset.")


def _real(path: str) -> str:
    """For comparing only."""
    return os.path.normpath(f"/{path}") if files.is_remote(path) else os.path.realpath(path)
