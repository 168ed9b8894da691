"""What a format's module provides. It states what a file says; checking and repairing are done later, for all alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels, labels_array, refused
from yoloprep.settings import KptShape
from yoloprep.storage.encoding import decode
from yoloprep.support.text import excerpt

MAX_LABEL_BYTES = 64 * 2**20  # of a file that labels one image
MAX_COLLECTION_BYTES = 2 * 2**30
# What a reader meets in a file that is not as its format says. It need not catch them.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class ParseOptions:
    """All that a parser is told beside the bytes. Parsed labels are reused only under equal options."""

    kpt_shape: KptShape | None = None


Parser = Callable[[Sequence[bytes], ParseOptions], pa.StructArray]  # a row of model.labels.LABELS for each


class ListedImage(NamedTuple):
    path: str  # as the file writes it
    share: bytes  # the image's own labels, which a worker gives to the format's parser
    split: str | None = None  # in the file's own word
    other_path: str | None = None  # to try if `path` is not found


@dataclass
class Collection:
    """What a file that labels many images holds."""

    images: list[ListedImage]
    facts: DatasetFacts = field(default_factory=DatasetFacts)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    suffixes: tuple[str, ...]
    recognises: Callable[[str], bool]  # from the start of a file's text
    parse: Parser
    expects: str  # a sentence that says what a good label looks like
    by_number: bool = False  # whether classes are stated as numbers rather than names
    names: tuple[str, ...] = ()  # of those numbers, where the format fixes them
    # A format has one of these two.
    folders: tuple[str, ...] = ()  # where a file for each image is kept, if not beside it
    list_images: Callable[[str], Collection] | None = None  # from the text of one file
    shares_are_lines: bool = False  # so that those of one image can be joined, however its path was spelt
    max_bytes: int = MAX_COLLECTION_BYTES  # of such a file


class Malformed(ValueError):
    """A reader's own words for what is wrong."""

    def __init__(self, problem: str, line: int | None = None, code: str = "label-malformed") -> None:
        super().__init__(problem)
        self.line = line
        self.code = code


def problem_of(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, TypeError | AttributeError):  # their own words are about Python
        return "a value is null, or of the wrong kind"
    return excerpt(str(error), 200)


def one_by_one(read: Callable[[str], Labels]) -> Parser:
    """A parser from a reader of one image's text. What the reader cannot read rejects that image alone."""
    return lambda files, _options: labels_array(_labels_of(data, read) for data in files)


def _labels_of(data: bytes, read: Callable[[str], Labels]) -> Labels:
    text, assumed_encoding = decode(data)
    try:
        labels = read(text)
        for instance in labels.instances:
            _require_whole(instance)
        if any(instance.mask for instance in labels.instances):
            labels = labels._replace(instances=[_with_its_mask_traced(each, labels) for each in labels.instances])
        if labels.crowds:  # training does without a damaged one anyway
            labels = labels._replace(crowds=list(filter(_is_finite, labels.crowds)))
        size_is_stated = math.isfinite(labels.stated_width + labels.stated_height)
    except Malformed as error:
        return refused(error.code, str(error), error.line)
    except MISSHAPEN as error:
        return refused("label-malformed", problem_of(error))
    if not size_is_stated:
        labels = labels._replace(stated_width=0, stated_height=0)
    if assumed_encoding:
        doubts = encoding_findings([each.class_name for each in labels.instances], assumed_encoding)
        labels = labels._replace(findings=[*labels.findings, *doubts])
    return labels


def _with_its_mask_traced(instance: Instance, labels: Labels) -> Instance:
    """Training warps outlines alone."""
    mask = instance.mask
    if not mask or instance.parts:
        return instance
    width, height = labels.stated_width, labels.stated_height
    is_stated = width > 0 and height > 0 and math.isfinite(width + height)
    gains = (width / mask.width, height / mask.height) if is_stated else (1, 1)
    return instance._replace(parts=[(outline * gains).ravel().tolist() for outline in mask.outlines()])


def _require_whole(instance: Instance) -> None:
    if instance.class_id is None and not instance.class_name:
        raise Malformed("an object has no class", instance.line)
    if not _is_finite(instance) or len(instance.keypoints) % 3:
        of_class = instance.class_name or instance.class_id
        raise Malformed(
            f"an object of class {of_class} lacks a coordinate, or has one that is no number", instance.line
        )


def _is_finite(instance: Instance) -> bool:
    box = instance.x1 + instance.y1 + instance.x2 + instance.y2
    return math.isfinite(box + sum(map(sum, instance.parts)) + sum(instance.keypoints))


def encoding_findings(names: Sequence[str | None], assumed_encoding: str | None) -> list[Finding]:
    """A warning if a class name depends on a guess at its file's encoding."""
    doubtful = [name for name in names if name and not name.isascii()]
    if assumed_encoding and doubtful:
        return [Finding("names-encoding", f"taken as {assumed_encoding}, which gives {doubtful[0]}")]
    return []
