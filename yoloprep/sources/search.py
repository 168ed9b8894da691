"""What the readers of one source share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.formats import format_named
from yoloprep.formats.image_lists import MAX_LIST_BYTES
from yoloprep.formats.interface import Format
from yoloprep.model.image_names import IMAGE_SUFFIXES
from yoloprep.settings import Settings
from yoloprep.sources.path_columns import names_column
from yoloprep.sources.references import References
from yoloprep.storage import files
from yoloprep.storage.encoding import decode_text
from yoloprep.storage.file_names import FileNames
from yoloprep.storage.tree import FileTree
from yoloprep.support.text import path_text, stripped_lines


class LabelFiles(NamedTuple):
    """The files of one folder and one format that are named after the images of one folder."""

    label_format: str
    folder: str
    images: pa.Array  # the names of all the images
    labels: pa.Array  # for each, the name of its file, or null


@dataclass
class Search:
    tree: FileTree
    root: str  # the source's folder: paths from other machines are looked for below it
    settings: Settings
    findings: list[Finding] = field(default_factory=list)
    read: set[str] = field(default_factory=set)  # lists, names files and the like
    left_out: list[References] = field(default_factory=list)  # at the user's word, so their labels need no warning
    walked: dict[str, FileNames] | None = None  # `contents`, once they were needed
    image_names: dict[str, pa.Array] = field(default_factory=dict)  # by folder, for `images_in`
    label_files: dict[str, list[LabelFiles]] = field(default_factory=dict)  # by folder of images, the best first
    label_folders: dict[str, set[str]] = field(default_factory=dict)  # the folders of images that each one serves
    tails: dict[str, Any] = field(default_factory=dict)  # by root, for `locate`

    @property
    def contents(self) -> dict[str, FileNames]:
        """The file names in each folder at or below the root."""
        if self.walked is None:
            self.walked = {}
            caches: tuple[str, ...] = ()
            for folder, names in self.tree.walk(self.root):
                if self.is_cache(folder):
                    caches += (f"{folder}/",)
                if not f"{folder}/".startswith(caches):
                    self.walked[folder] = names
        return self.walked

    @property
    def wanted_format(self) -> Format | None:
        """The one that --label-format names."""
        return format_named(self.settings.label_format) if self.settings.label_format else None

    def images_in(self, folder: str) -> pa.Array:
        """Their names."""
        if folder not in self.image_names:
            self.image_names[folder] = names_column(self.tree.listing(folder).visible_files.ending(*IMAGE_SUFFIXES))
        return self.image_names[folder]

    def is_cache(self, folder: str) -> bool:
        """One may lie inside its dataset, and it names the images."""
        listing = self.tree.listing(folder)
        return "manifest.json" in listing.files and {"index", "versions"} <= listing.folders

    def paths_ending(self, *suffixes: str) -> list[str]:
        return [f"{folder}/{name}" for folder, names in self.contents.items() for name in names.ending(*suffixes)]

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.root.rstrip('/')}/")

    def attempt(self) -> Search:
        """For a reading that may not be chosen. What it finds counts only once it is given to `accept`."""
        return replace(self, findings=[], read=set())

    def accept(self, attempt: Search) -> None:
        self.findings += attempt.findings
        self.read |= attempt.read

    def note(
        self, code: str, file: str, before: str | None = None, after: str | None = None, split: str | None = None
    ) -> None:
        before, after = (text and path_text(text) for text in (before, after))
        self.findings.append(Finding(code, before, after, file=path_text(file), split=split))

    def adopt(self, file: str, findings: Iterable[Finding]) -> None:
        """This file was read, with these findings from code that saw only its text."""
        self.read.add(file)
        self.findings += [finding._replace(file=path_text(file)) for finding in findings]


def read_lines(path: str, limit: int = MAX_LIST_BYTES) -> list[str]:
    return stripped_lines(decode_text(files.read(path, limit)))
