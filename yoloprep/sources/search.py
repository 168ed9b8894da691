"""What the readers of one source share."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from yoloprep.findings import Finding
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.storage.encoding import decode_text
from yoloprep.storage.tree import FileTree
from yoloprep.support.text import path_text, stripped_lines

MAX_LIST_BYTES = 8 * 2**30


@dataclass
class Search:
    tree: FileTree
    root: str  # the source's folder: paths from other machines are looked for below it
    settings: Settings
    findings: list[Finding] = field(default_factory=list)
    # The folders of images that each (folder of labels, suffix) serves.
    paired_folders: dict[tuple[str, str], set[str]] = field(default_factory=dict)
    walked: dict[str, list[str]] | None = None  # `contents`, once they were needed

    @property
    def contents(self) -> dict[str, list[str]]:
        """The file names in each folder at or below the root."""
        if self.walked is None:
            self.walked = dict(self.tree.walk(self.root))
        return self.walked

    def paths_ending(self, *suffixes: str) -> list[str]:
        return [
            f"{folder}/{name}"
            for folder, names in self.contents.items()
            for name in names
            if name.lower().endswith(suffixes)
        ]

    def note(
        self, code: str, file: str, before: str | None = None, after: str | None = None, split: str | None = None
    ) -> None:
        before, after = (text and path_text(text) for text in (before, after))
        self.findings.append(Finding(code, before, after, file=path_text(file), split=split))

    def adopt(self, file: str, findings: Iterable[Finding]) -> None:
        """Findings about this file, from code that saw only its text."""
        self.findings += [finding._replace(file=path_text(file)) for finding in findings]


def read_lines(path: str, limit: int = MAX_LIST_BYTES) -> list[str]:
    return stripped_lines(decode_text(files.read(path, limit)))
