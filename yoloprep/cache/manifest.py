"""manifest.json: the one file that says what a cache is. Writing it commits a build."""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import msgspec

from yoloprep.errors import CacheError
from yoloprep.findings import CAUSES, Finding
from yoloprep.settings import MAX_IMG_SIZE, MIN_IMG_SIZE
from yoloprep.storage import files
from yoloprep.storage.entries import TooLarge
from yoloprep.text import excerpt

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 2**28
_FILE_NAME = re.compile(r"(?:shards/|(?:index|memo)/[a-z-]+-)([0-9a-f]{32})\.(?:npy|parquet)")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
SplitName = Literal["train", "val", "test"]


class StoredSettings(TypedDict):
    img_size: Annotated[int, msgspec.Meta(ge=MIN_IMG_SIZE, le=MAX_IMG_SIZE)]
    resize: Literal["linear", "area"]
    batch_size: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
    stride: Annotated[int, msgspec.Meta(ge=1, le=MAX_IMG_SIZE)]
    pixels: Literal["npy", "jpeg"]
    jpeg_quality: NotRequired[int]
    kpt_shape: tuple[Annotated[int, msgspec.Meta(ge=1, le=100_000)], Literal[2, 3]] | None


class MemoEntry(TypedDict):
    file: str
    version: int
    split: str
    first: str
    last: str
    kpt_shape: str


@dataclass(frozen=True)
class StoredFile:
    size: Count
    checksum: str


class Shard(NamedTuple):
    cache: str
    name: str
    stored: StoredFile

    @property
    def path(self) -> str:
        return f"{self.cache}/{self.name}"


@dataclass(frozen=True)
class Split:
    images: Count
    boxes: Count
    backgrounds: Count
    rejected: Count
    index: list[str]  # files with a row per image, in order
    rect: str  # the file with a row per rect batch


@dataclass(frozen=True)
class Manifest:
    settings: dict[str, Any]
    names: list[str]
    splits: dict[str, Split]
    findings: dict[str, int]  # by code
    examples: dict[str, dict[str, Any]]  # the first finding of each code
    finding_files: list[str]
    files: dict[str, StoredFile]  # by path within the cache
    memo: list[dict[str, Any]] = field(default_factory=list)  # what the next build may reuse; readers ignore it

    @cached_property
    def encoded(self) -> bytes:
        document = {"format": "yoloprep", "format_version": FORMAT_VERSION, **asdict(self)}
        return json.dumps(document, indent=1).encode()

    def version_file(self) -> str:
        """A copy of the manifest, which readers of this version lock. It is named after the files that it lists."""
        return f"versions/{files.checksum(' '.join(self.files).encode())}.json"

    def commit(self, cache: str) -> None:
        # A new local file would lose its readers' locks. In a bucket, a failed upload may have left a part of it.
        version = os.path.join(cache, self.version_file())
        if files.is_remote(cache) or not files.size_of(version):
            files.write(version, self.encoded)
        for folder in {os.path.dirname(name) for name in self.files}:
            files.sync_folder(os.path.join(cache, folder))
        files.sync_folder(cache)
        files.write(os.path.join(cache, MANIFEST), self.encoded)
        files.sync_folder(cache)

    def info(self) -> dict[str, Any]:
        counts = ("images", "boxes", "backgrounds", "rejected")
        return {
            "names": self.names,
            "splits": {name: {key: getattr(split, key) for key in counts} for name, split in self.splits.items()},
            "findings": self.findings,
            "examples": self.examples,
            "settings": self.settings,
            "bytes": sum(file.size for file in self.files.values()),
        }


class UnreadableManifest(CacheError):
    """A build can replace it."""


def is_cache(path: str) -> bool:
    return files.size_of(os.path.join(path, MANIFEST)) is not None


def read_manifest(cache: str, name: str = MANIFEST) -> Manifest:
    path = os.path.join(cache, name)
    try:
        document = json.loads(files.read(path, MAX_MANIFEST_BYTES))
        if document.pop("format") != "yoloprep":
            raise ValueError("it belongs to another program")
        if (version := document.pop("format_version")) > FORMAT_VERSION:
            raise CacheError(
                f"{cache} has cache format {version}, and this yoloprep reads up to {FORMAT_VERSION}. Upgrade yoloprep."
            )
        return _checked(msgspec.convert(document, Manifest))
    except (FileNotFoundError, NotADirectoryError):
        raise UnreadableManifest(
            f"{cache} is not a cache: it has no {MANIFEST}. Make one with: yoloprep build SOURCE -o CACHE"
        ) from None
    except (
        *files.LASTING_ERRORS,
        TooLarge,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise UnreadableManifest(f"{path} cannot be read ({error}). Build the cache again.") from None


def _checked(manifest: Manifest) -> Manifest:
    """A cache may be someone else's. Its names become paths, and its counts become the sizes of arrays."""
    msgspec.convert(manifest.settings, StoredSettings)
    msgspec.convert(list(manifest.splits), Annotated[list[SplitName], msgspec.Meta(min_length=1)])
    msgspec.convert(manifest.memo, list[MemoEntry])
    examples = msgspec.convert([Finding.of(each) for each in manifest.examples.values()], list[Finding])
    if not (list(manifest.findings) == [each.code for each in examples] == list(manifest.examples)):
        raise ValueError("its findings and their examples differ")
    if unknown := manifest.findings.keys() - CAUSES.keys():
        raise ValueError(f"the finding {excerpt(min(unknown))} may be from a newer yoloprep")

    for name, file in manifest.files.items():
        if not (found := _FILE_NAME.fullmatch(name)) or found[1] != file.checksum:
            raise ValueError(f"{excerpt(name)} is not the name of a cache's file")
    lists_of_tables = [manifest.finding_files, *(split.index for split in manifest.splits.values())]
    tables = [name for names in lists_of_tables for name in names] + [entry["file"] for entry in manifest.memo]
    if not all(lists_of_tables) or not all(name in manifest.files and name.endswith(".parquet") for name in tables):
        raise ValueError("it names a table that it does not list")
    return manifest


def info(cache: str | os.PathLike[str], details: bool = False) -> dict[str, Any]:
    """A cache's class names, counts by split, findings by code, settings and size. `details` lists every finding."""
    folder = files.absolute(cache)
    manifest = read_manifest(folder)
    if not details:
        return manifest.info()
    from yoloprep.cache.tables import read_findings  # pyarrow takes longer to import than all the rest

    return manifest.info() | {"details": read_findings(folder, manifest).to_pylist()}
