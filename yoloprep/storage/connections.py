"""Requests to GCS and S3, through pyarrow. Credentials and endpoints come from the standard variables and files."""

import errno
import os
import random
import time
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from urllib.parse import urlsplit

from pyarrow import ArrowException, fs

from yoloprep.errors import StorageError
from yoloprep.storage.fork_gate import ForkGate

RETRY_SECONDS = 60.0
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
    """The clients hardly retry by themselves here, so that `retried` sets the one limit."""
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


def _request[Result](url: str, action: Callable[[fs.FileSystem, str], Result], anonymous: bool = False) -> Result:
    scheme, _, path = url.partition("://")
    variables = ["STORAGE_EMULATOR_HOST"] if scheme == "gs" else ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]
    endpoint = next(filter(None, map(os.environ.get, variables)), None)
    with _GATE.no_fork():
        return action(_connect(scheme, _bucket_of(url), endpoint, anonymous, os.getpid()), path)


def _request_with_or_without_credentials[Result](url: str, action: Callable[[fs.FileSystem, str], Result]) -> Result:
    """Without, if none are to be had. If the bucket is not public either, the credentials' error is the one raised."""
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
        except OSError, ArrowException:
            raise error from None
    _PUBLIC_BUCKETS.add(bucket)
    return result


def retried[Result](url: str, action: Callable[[fs.FileSystem, str], Result], may_be_missing: bool = False) -> Result:
    """Only "not found", to a read, says anything about a file. Any other failure is retried, then ends the job."""
    deadline = None
    pause = 0.05
    while True:
        try:
            return _request_with_or_without_credentials(url, action)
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
