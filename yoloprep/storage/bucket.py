"""gs:// and s3://, through pyarrow. Credentials and endpoints come from the standard variables and files alone."""

import errno
import io
import os
import random
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import BinaryIO, TypeVar
from urllib.parse import urlsplit

from pyarrow import fs

from yoloprep.errors import StorageError
from yoloprep.storage.entries import TEMPORARY_SUFFIX, Entry, TooLarge

Result = TypeVar("Result")
RETRY_SECONDS = 60.0
UPLOAD_CHUNK_BYTES = 2**23
_REFUSALS = (
    "ACCESS_DENIED",
    "PERMISSION_DENIED",
    "UNAUTHENTICATED",
    "INVALID_ACCESS_KEY",
    "SIGNATURE",
    "NO_SUCH_BUCKET",
)


@cache
def _connect(scheme: str, bucket: str, endpoint: str | None, _process: int) -> fs.FileSystem:
    """The clients hardly retry by themselves here, so that `_retried` sets the one limit."""
    url = urlsplit(endpoint if "://" in (endpoint or "") else f"http://{endpoint}")
    override = {"endpoint_override": url.netloc, "scheme": url.scheme} if endpoint else {}
    if scheme == "gs":
        return fs.GcsFileSystem(anonymous=bool(endpoint), retry_time_limit=timedelta(seconds=1), **override)
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return fs.S3FileSystem(
        region=region if endpoint else fs.resolve_s3_region(bucket),
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=2),
        connect_timeout=10,
        request_timeout=30,
        allow_delayed_open=True,
        **override,
    )


def _retried(url: str, action: Callable[[fs.FileSystem, str], Result]) -> Result:
    """Only a plain "not found" says anything about a file. Every other failure is retried, and then ends the job."""
    scheme, _, path = url.partition("://")
    variables = ["STORAGE_EMULATOR_HOST"] if scheme == "gs" else ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]
    endpoint = next(filter(None, map(os.environ.get, variables)), None)
    deadline, pause = None, 0.05
    while True:
        try:
            return action(_connect(scheme, path.partition("/")[0], endpoint, os.getpid()), path)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
        except OSError as error:
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            if time.monotonic() > deadline or any(refusal in str(error) for refusal in _REFUSALS):
                raise StorageError(
                    f"{url} cannot be reached: {error} Check the bucket, the network and the credentials."
                ) from None
        time.sleep(pause * random.uniform(1, 2))
        pause = min(2 * pause, 4)


def read(url: str, start: int, count: int | None, limit: float) -> bytes:
    def attempt(system: fs.FileSystem, path: str) -> bytes:
        # On GCS a random-access file holds the GIL while it connects, so a stream serves wherever it can.
        streamed = system.type_name == "gcs" and not start
        with system.open_input_stream(path, compression=None) if streamed else system.open_input_file(path) as file:
            size = system.get_file_info(path).size or 0 if streamed else file.size()
            if size > limit:
                raise TooLarge(url, size, limit)
            wanted = max(min(size - start, size if count is None else count), 0)
            data = bytes(file.read(wanted) if streamed else file.read_at(wanted, start)) if wanted else b""
        if len(data) != wanted:
            raise OSError(f"The connection broke after {len(data):,} of {wanted:,} bytes.")
        return data

    return _retried(url, attempt)


def lists_recursively(url: str) -> bool:
    """On GCS, pyarrow's listing of one level leaves out the folders that exist only in the names of objects."""
    return url.startswith("gs://")


def listings(url: str) -> dict[str, dict[str, Entry]]:
    """The entries of this folder, and of all below it if it `lists_recursively`, by URL. Empty folders are absent."""

    def attempt(system: fs.FileSystem, path: str) -> list[fs.FileInfo]:
        try:
            return list(
                system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=lists_recursively(url)))
            )
        except OSError as error:
            if "non-directory" in str(error):
                return []
            raise

    found: dict[str, dict[str, Entry]] = {}
    for each in _retried(url, attempt) if url.partition("://")[2] else []:
        path, entry = url[:5] + each.path.rstrip("/"), Entry(not each.is_file, each.size or 0, each.mtime_ns or 0)
        while len(path) > len(url):
            path, _, name = path.rpartition("/")
            found.setdefault(path, {})[name], entry = entry, Entry(True, 0, 0)
    return found


def entries(url: str) -> dict[str, Entry] | None:
    return listings(url).get(url)


def size_of(url: str) -> int | None:
    found = _retried(url, lambda system, path: system.get_file_info(path))
    return int(found.size) if found.is_file else None


def remove(url: str) -> None:
    _retried(url, lambda system, path: system.get_file_info(path).is_file and system.delete_file(path))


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
        return _retried(url, attempt)
    staged = f"{os.path.dirname(url)}/{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
    _retried(staged, attempt)
    _retried(url, lambda system, path: system.copy_file(staged.partition("://")[2], path))
    return remove(staged)


def create(url: str, data: bytes) -> None:
    upload(io.BytesIO(data), url)


class NewFile:
    """It is written locally, and uploaded when it is published."""

    def __init__(self, folder: str) -> None:
        self._folder, self._file = folder, tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)

    def append(self, data: bytes | memoryview) -> None:
        self._file.write(data)

    append_pages = append

    def publish(self, name: str, head: bytes = b"") -> None:
        self._file.seek(0)
        self._file.write(head)
        upload(self._file, f"{self._folder}/{name}")

    def close(self) -> None:
        self._file.close()
