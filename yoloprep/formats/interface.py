"""What a format's module provides. It states what a file says; checking and repairing are done later, for all alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.labels import Labels, labels_array
from yoloprep.settings import KptShape

MAX_LABEL_BYTES = 64 * 2**20  # of a file that labels one image


@dataclass(frozen=True)
class ParseOptions:
    """All that a parser is told beside the bytes. Parsed labels are reused only under equal options."""

    kpt_shape: KptShape | None = None


Parser = Callable[[Sequence[bytes], ParseOptions], pa.StructArray]  # a row of model.labels.LABELS for each


class ListedImage(NamedTuple):
    path: str  # as the file writes it
    share: bytes  # the image's own labels, which a worker gives to the format's parser


@dataclass
class Collection:
    """What a file that labels many images holds."""

    images: list[ListedImage]
    facts: DatasetFacts = field(default_factory=DatasetFacts)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    recognises: Callable[[str], bool]  # from the start of a file's text
    parse: Parser
    by_number: bool = False  # whether classes are stated as numbers rather than names
    # A format has one of these two.
    folders: tuple[str, ...] = ()  # where a file for each image is kept, if not beside it
    list_images: Callable[[str], Collection] | None = None  # from the text of one file; raises ValueError
    shares_are_lines: bool = False  # so that those of one image can be joined, however its path was spelt


def one_by_one(parse: Callable[[bytes], Labels]) -> Parser:
    return lambda files, _options: labels_array(map(parse, files))


def encoding_findings(names: Sequence[str | None], assumed_encoding: str | None) -> list[Finding]:
    """A warning if a class name depends on a guess at its file's encoding."""
    doubtful = [name for name in names if name and not name.isascii()]
    if assumed_encoding and doubtful:
        return [Finding("names-encoding", f"taken as {assumed_encoding}, which gives {doubtful[0]}")]
    return []
