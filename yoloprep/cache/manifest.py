"""manifest.json: the one file that says what a cache is. Writing it commits a build."""

import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from yoloprep.errors import CacheError
from yoloprep.storage import files

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class StoredFile:
    size: int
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
    images: int
    boxes: int
    backgrounds: int
    rejected: int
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
        document = json.loads(files.read(path))
        if document.pop("format") != "yoloprep":
            raise ValueError("it belongs to another program")
        if (version := document.pop("format_version")) > FORMAT_VERSION:
            raise CacheError(
                f"{cache} has cache format {version}, and this yoloprep reads up to {FORMAT_VERSION}. Upgrade yoloprep."
            )
        document["splits"] = {key: Split(**split) for key, split in document["splits"].items()}
        document["files"] = {key: StoredFile(**file) for key, file in document["files"].items()}
        return Manifest(**document)
    except (FileNotFoundError, NotADirectoryError):
        raise UnreadableManifest(
            f"{cache} is not a cache: it has no {MANIFEST}. Make one with: yoloprep build SOURCE -o CACHE"
        ) from None
    except (PermissionError, IsADirectoryError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UnreadableManifest(f"{path} cannot be read ({error}). Build the cache again.") from None


def info(cache: str | os.PathLike[str], details: bool = False) -> dict[str, Any]:
    """A cache's class names, counts by split, findings by code, settings and size. `details` lists every finding."""
    folder = files.absolute(cache)
    manifest = read_manifest(folder)
    if not details:
        return manifest.info()
    from yoloprep.cache.tables import read_findings  # pyarrow takes longer to import than all the rest

    return manifest.info() | {"details": read_findings(folder, manifest).to_pylist()}
