"""What local folders and buckets have in common."""

from typing import NamedTuple

from yoloprep.errors import DataError
from yoloprep.support.text import byte_size

TEMPORARY_SUFFIX = ".yoloprep-tmp"


class Entry(NamedTuple):
    is_folder: bool
    size: int
    mtime_ns: int


class TooLarge(DataError):
    def __init__(self, path: str, size: int = 0, limit: float = 0) -> None:
        super().__init__(f"{path} has {byte_size(size)}, and the limit for such a file is {byte_size(limit)}.")
        self.size_text = byte_size(size)
