"""gs:// and s3://, through pyarrow. Credentials and endpoints come from the standard variables and files alone."""

import contextlib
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

from pyarrow import ArrowException, fs

from yoloprep.errors import TEMPORARY_PREFIX, StorageError, naming
from yoloprep.storage.entries import TEMPORARY_SUFFIX, Entry, TooLarge
from yoloprep.storage.fork_gate import ForkGate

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
_NO_TOKEN = "Could not create a OAuth2 access token"  # GCS's client then sends nothing, even to a public bucket
_PUBLIC_BUCKETS: set[str] = set()  # that have answered without credentials
_GATE = ForkGate()
_JITTER = random.SystemRandom()  # the `random` module's own state is the caller's


@cache
def _connect(scheme: str, bucket: str, endpoint: str | None, anonymous: bool, _process: int) -> fs.FileSystem:
    """The clients hardly retry by themselves here, so that `_retried` sets the one limit."""
    url = urlsplit(endpoint if "://" in (endpoint or "") else f"http://{endpoint}")
    override = {"endpoint_override": url.netloc, "scheme": url.scheme} if endpoint else {}
    if scheme == "gs":
        return fs.GcsFileSystem(
            anonymous=anonymous or bool(endpoint), retry_time_limit=timedelta(seconds=1), **override
        )
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return fs.S3FileSystem(
        region=region if endpoint else fs.resolve_s3_region(bucket),
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=2),
        connect_timeout=10,
        request_timeout=30,
        allow_delayed_open=True,
        **override,
    )


def _bucket_of(url: str) -> str:
    return url.split("/")[2]


def _request(url: str, action: Callable[[fs.FileSystem, str], Result], anonymous: bool = False) -> Result:
    scheme, _, path = url.partition("://")
    variables = ["STORAGE_EMULATOR_HOST"] if scheme == "gs" else ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]
    endpoint = next(filter(None, map(os.environ.get, variables)), None)
    with _GATE.no_fork():
        return action(_connect(scheme, _bucket_of(url), endpoint, anonymous, os.getpid()), path)


def _request_as_anyone(url: str, action: Callable[[fs.FileSystem, str], Result]) -> Result:
    """With credentials if they are to be had. If a public bucket's answer is no, their error is the one to report."""
    bucket = _bucket_of(url)
    try:
        return _request(url, action, anonymous=url.startswith("gs://") and bucket in _PUBLIC_BUCKETS)
    except FileNotFoundError:
        raise
    except (OSError, ArrowException) as error:
        _PUBLIC_BUCKETS.discard(bucket)
        if _NO_TOKEN not in str(error):
            raise
        try:
            result = _request(url, action, anonymous=True)
        except FileNotFoundError:
            raise
        except (OSError, ArrowException):
            raise error from None
    _PUBLIC_BUCKETS.add(bucket)
    return result


def _retried(url: str, action: Callable[[fs.FileSystem, str], Result], may_be_missing: bool = False) -> Result:
    """Only "not found", to a read, says anything about a file. Any other failure is retried, then ends the job."""
    deadline, pause = None, 0.05
    while True:
        try:
            return _request_as_anyone(url, action)
        except (OSError, ArrowException) as error:
            if may_be_missing and isinstance(error, FileNotFoundError):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
            deadline = deadline or time.monotonic() + RETRY_SECONDS
            if time.monotonic() > deadline or any(refusal in str(error) for refusal in _REFUSALS):
                raise StorageError(
                    f"{url} cannot be reached: {error} Check the bucket, the network and the credentials."
                ) from None
        time.sleep(pause * _JITTER.uniform(1, 2))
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

    return _retried(url, attempt, may_be_missing=True)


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
        self._folder = folder
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)

    def append(self, data: bytes | memoryview) -> None:
        with naming(os.path.join(tempfile.gettempdir(), f"{TEMPORARY_PREFIX}upload")):
            self._file.write(data)
            self._file.flush()

    append_pages = append

    def publish(self, name: str, head: bytes = b"") -> None:
        self._file.seek(0)
        self.append(head)
        upload(self._file, f"{self._folder}/{name}")

    def close(self) -> None:
        with contextlib.suppress(OSError):  # closing writes again what a full disk refused
            self._file.close()
