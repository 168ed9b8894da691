"""manifest.json: the one file that says what a cache is. Writing it commits a build."""

import json
import re
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from yoloprep.errors import CacheError
from yoloprep.findings import CAUSES, Finding
from yoloprep.model.facts import DatasetFacts, Origin, SourceId, Task
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import MAX_CHANNELS, MAX_IMG_SIZE, MAX_KEYPOINTS, MIN_IMG_SIZE, SPLITS
from yoloprep.storage import files, pathnames
from yoloprep.storage.entries import TooLarge
from yoloprep.support.text import excerpt

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 2**28
_FILE_NAME = re.compile(r"(?:shards/|(?:index|memo)/[a-z-]+-)([0-9a-f]{32})\.(?:npy|parquet)")

Count = Annotated[int, Meta(ge=0, le=2**62)]


class StoredFile(Struct, frozen=True):
    size: Count
    checksum: str


class NamedFile(NamedTuple):
    name: str  # its path within the cache
    stored: StoredFile


class StoredSettings(Struct, frozen=True, omit_defaults=True):
    """What a reader needs to know of the build's settings."""

    img_size: Annotated[int, Meta(ge=MIN_IMG_SIZE, le=MAX_IMG_SIZE)]
    resize: Literal["linear", "area", "stretch"]
    batch_size: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    stride: Annotated[int, Meta(ge=1, le=MAX_IMG_SIZE)]
    pixels: Literal["npy", "jpeg"]
    kpt_shape: tuple[Annotated[int, Meta(ge=1, le=MAX_KEYPOINTS)], Literal[2, 3]] | None
    jpeg_quality: int | None = None
    tile: int | None = None


class Split(Struct, frozen=True):
    images: Count
    boxes: Count
    backgrounds: Count
    rejected: Count
    index: Annotated[list[str], Meta(min_length=1)]  # files with a row for each sample, in order
    rect: str  # the file with a row for each rect batch
    set_aside: list[str] = []  # files with a row for each image that is stored, but whose labels were rejected


class Recipe(Struct, frozen=True):
    """What the build was told."""

    sources: list[str]
    options: dict[str, Any]  # the fields of Settings
    custom_graph: bool = False


class MemoEntry(Struct, frozen=True):
    """A part that the next build may reuse."""

    file: str
    version: int | str
    split: str
    first: str  # its first and last path, in hexadecimal
    last: str


class Manifest(Struct, frozen=True, kw_only=True):
    """The keys that format 2 added have defaults, which are what format 1 meant."""

    format: Literal["yoloprep"] = "yoloprep"
    format_version: Literal[1, 2] = 2
    settings: StoredSettings
    pixel_format: PixelFormat = PixelFormat()
    names: list[str]
    task: Task | None = None
    flip_idx: list[Count] | None = None
    keypoint_names: list[str] | None = None
    category_ids: dict[str, SourceId] = {}
    origin: Origin | None = None
    recipe: Recipe | None = None
    splits: Annotated[dict[str, Split], Meta(min_length=1)]
    findings: dict[str, Count]  # by code
    examples: dict[str, dict[str, Any]]  # the first finding of each code
    advice: dict[str, str] = {}  # by code, where this dataset has a remedy of its own
    finding_files: Annotated[list[str], Meta(min_length=1)]
    files: dict[str, StoredFile]  # by path within the cache
    memo: list[MemoEntry] = []

    @property
    def facts(self) -> DatasetFacts:
        return DatasetFacts(
            names=self.names,
            task=self.task,
            kpt_shape=self.settings.kpt_shape,
            flip_idx=self.flip_idx,
            category_ids=self.category_ids,
            keypoint_names=self.keypoint_names,
            channels=self.pixel_format.channels,
        )

    def remedy(self, code: str) -> str:
        return self.advice.get(code, CAUSES[code].remedy)

    @property
    def total_bytes(self) -> int:
        return sum(file.size for file in self.files.values())

    def version_file(self) -> str:
        """A copy of the manifest, which readers of this version lock. It is named after the files that it lists."""
        return f"versions/{files.checksum(' '.join(self.files).encode())}.json"

    def commit(self, cache: str) -> None:
        document = msgspec.to_builtins(self)
        encoded = json.dumps(document | {"checksum": _checksum_of(document)}, indent=1).encode()
        # A new local file would lose its readers' locks. In a bucket, a failed upload may have left a part of it.
        version = pathnames.join(cache, self.version_file())
        if pathnames.is_remote(cache) or not files.size_of(version):
            files.write_if_changed(version, encoded)
        for folder in {pathnames.dirname(name) for name in self.files}:
            files.sync_folder(pathnames.join(cache, folder))
        files.sync_folder(cache)
        files.write_if_changed(pathnames.join(cache, MANIFEST), encoded)
        files.sync_folder(cache)


class UnreadableManifest(CacheError):
    """A build can replace it."""


def is_cache(path: str) -> bool:
    return files.size_of(pathnames.join(path, MANIFEST)) is not None


def read_manifest(cache: str, name: str = MANIFEST) -> Manifest:
    path = pathnames.join(cache, name)
    try:
        document = json.loads(files.read(path, MAX_MANIFEST_BYTES))
        if document["format"] != "yoloprep":
            raise ValueError("it belongs to another program")
        if document["format_version"] > FORMAT_VERSION:
            raise _too_new(cache, f"cache format {document['format_version']}")
        manifest = msgspec.convert(document, Manifest)
        _check(manifest)
    except FileNotFoundError, NotADirectoryError:
        raise UnreadableManifest(
            f"{cache} is not a cache: it has no {MANIFEST}. Make one with: yoloprep build SOURCE -o CACHE"
        ) from None
    except (*files.LASTING_ERRORS, TooLarge, ValueError, LookupError, TypeError, RecursionError) as error:
        raise UnreadableManifest(f"{path} cannot be read ({error}). Build the cache again.") from None
    if not 1 <= manifest.pixel_format.channels <= MAX_CHANNELS:
        raise _too_new(cache, f"images of {manifest.pixel_format.channels} channels")
    return manifest


def is_as_committed(cache: str) -> bool:
    """Whether the manifest matches its own checksum. Format 1 has none."""
    document = json.loads(files.read(pathnames.join(cache, MANIFEST)))
    stated = document.pop("checksum", None)
    return document["format_version"] == 1 or stated == _checksum_of(document)


def _checksum_of(document: dict[str, Any]) -> str:
    return files.checksum(json.dumps(document).encode())


def _too_new(cache: str, what: str) -> CacheError:
    return CacheError(f"{cache} has {what}, which this yoloprep does not read. Upgrade yoloprep.")


def _check(manifest: Manifest) -> None:
    """What its types cannot say. A cache may be someone else's, and its names become paths."""
    if not manifest.splits.keys() <= set(SPLITS):
        raise ValueError("it has an unknown split")
    examples = msgspec.convert([Finding.of(each) for each in manifest.examples.values()], list[Finding])
    if not list(manifest.findings) == list(manifest.examples) == [each.code for each in examples]:
        raise ValueError("its findings and their examples differ")
    if unknown := manifest.findings.keys() - CAUSES.keys():
        raise ValueError(f"the finding {excerpt(min(unknown))} may be from a newer yoloprep")

    for name, file in manifest.files.items():
        found = _FILE_NAME.fullmatch(name)
        if not found or found[1] != file.checksum:
            raise ValueError(f"{excerpt(name)} is not the name of a cache's file")
    tables = [*manifest.finding_files, *(entry.file for entry in manifest.memo)]
    for split in manifest.splits.values():
        tables += [*split.index, *split.set_aside]
    if not all(name in manifest.files and name.endswith(".parquet") for name in tables):
        raise ValueError("it names a table that it does not list")
