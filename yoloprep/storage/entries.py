"""What local folders and buckets have in common."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from yoloprep.errors import DataError
from yoloprep.storage.file_names import FileNames
from yoloprep.support.text import byte_size

TEMPORARY_SUFFIX = ".yoloprep-tmp"
_OF_THE_SYSTEM = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information")


class Entry(NamedTuple):
    is_folder: bool
    size: int
    mtime_ns: int


@dataclass(frozen=True)
class Listing:
    files: FileNames = field(default_factory=FileNames)
    folders: frozenset[str] = frozenset()
    linked_folders: frozenset[str] = frozenset()  # among the folders
    dead_links: frozenset[str] = frozenset()  # among the files, though they may have led to folders

    @cached_property
    def visible_files(self) -> FileNames:
        has_hidden = any(map(is_hidden, self.files))
        return FileNames(name for name in self.files if not is_hidden(name)) if has_hidden else self.files

    @cached_property
    def visible_folders(self) -> list[str]:
        return sorted(name for name in self.folders if not is_hidden(name))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _OF_THE_SYSTEM


class TooLarge(DataError):
    def __init__(self, path: str, size: int = 0, limit: float = 0) -> None:
        super().__init__(f"{path} has {byte_size(size)}, and the limit for such a file is {byte_size(limit)}.")
        self.size_text = byte_size(size)
