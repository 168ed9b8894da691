"""Files in gs:// and s3:// buckets."""

import contextlib
import io
import os
import shutil
import tempfile
import uuid
from typing import BinaryIO

from pyarrow import fs

from yoloprep.errors import TEMPORARY_PREFIX, naming
from yoloprep.storage import pathnames
from yoloprep.storage.connections import retried
from yoloprep.storage.entries import TEMPORARY_SUFFIX, Entry, TooLarge

UPLOAD_CHUNK_BYTES = 2**23


def read(url: str, start: int, count: int | None, limit: float) -> bytes:
    def attempt(system: fs.FileSystem, path: str) -> bytes:
        # On GCS a random-access file holds the GIL while it connects, so a stream serves wherever it can.
        streamed = system.type_name == "gcs" and not start
        file = system.open_input_stream(path, compression=None) if streamed else system.open_input_file(path)
        with file:
            size = (system.get_file_info(path).size or 0) if streamed else file.size()
            if size > limit:
                raise TooLarge(url, size, limit)
            wanted = min(size - start, size if count is None else count)
            if wanted <= 0:
                return b""
            data = bytes(file.read(wanted) if streamed else file.read_at(wanted, start))
        if len(data) != wanted:
            raise OSError(f"The connection broke after {len(data):,} of {wanted:,} bytes.")
        return data

    return retried(url, attempt, may_be_missing=True)


def lists_recursively(url: str) -> bool:
    """On GCS, pyarrow's listing of one level leaves out the folders that exist only in the names of objects."""
    return url.startswith("gs://")


def listings(url: str) -> dict[str, dict[str, Entry]]:
    """The entries of this folder, and of all below it if it `lists_recursively`, by URL. Empty folders are absent."""

    def attempt(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
        selector = fs.FileSelector(path, allow_not_found=True, recursive=lists_recursively(url))
        try:
            return list(system.get_file_info(selector))
        except OSError as error:
            if "non-directory" in str(error):
                return []
            raise

    scheme, _, top = url.partition("://")
    found: dict[str, dict[str, Entry]] = {}
    for each in retried(url, attempt) if top else []:
        path = f"{scheme}://{each.path.rstrip('/')}"
        entry = Entry(not each.is_file, each.size or 0, each.mtime_ns or 0)
        while len(path) > len(url):  # the object, and then each folder that its name implies
            path, _, name = path.rpartition("/")
            found.setdefault(path, {})[name] = entry
            entry = Entry(True, 0, 0)
    return found


def entries(url: str) -> dict[str, Entry]:
    return listings(url).get(url, {})


def size_of(url: str) -> int | None:
    found = retried(url, lambda system, path: system.get_file_info(path))
    return int(found.size) if found.is_file else None


def remove(url: str) -> None:
    def attempt(system: fs.FileSystem, path: str) -> None:
        if system.get_file_info(path).is_file:
            system.delete_file(path)

    retried(url, attempt)


def upload(source: BinaryIO, url: str) -> None:
    """A failed upload can still publish a part of the file, so only a checked copy may take a name that is in use."""
    size = source.seek(0, os.SEEK_END)

    def attempt(system: fs.FileSystem, path: str) -> None:
        source.seek(0)
        with system.open_output_stream(path, compression=None) as stream:
            shutil.copyfileobj(source, stream, UPLOAD_CHUNK_BYTES)
        if system.get_file_info(path).size != size:
            raise OSError("The upload was cut short.")

    if not size or size_of(url) is None:
        retried(url, attempt)
        return
    staged = f"{pathnames.dirname(url)}/{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
    retried(staged, attempt)
    retried(url, lambda system, path: system.copy_file(staged.partition("://")[2], path))
    remove(staged)


def write_new(url: str, data: bytes) -> None:
    upload(io.BytesIO(data), url)


class NewFile:
    """It is written locally, and uploaded when it is published."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)

    def append(self, data: bytes | memoryview) -> None:
        with naming(f"{pathnames.absolute(tempfile.gettempdir())}/{TEMPORARY_PREFIX}upload"):
            self._file.write(data)
            self._file.flush()

    def publish(self, name: str, head: bytes = b"") -> None:
        self._file.seek(0)
        self.append(head)
        upload(self._file, f"{self._folder}/{name}")

    def close(self) -> None:
        with contextlib.suppress(OSError):  # closing writes again what a full disk refused
            self._file.close()
