"""One writer at a time in a bucket, which has no locks: each keeps a small file fresh, and looks for others'."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

from yoloprep.errors import StorageError
from yoloprep.storage import files

LEASES = "leases"
RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 20.0


@contextlib.contextmanager
def lease(cache: str) -> Iterator[bool]:
    """Whether we are alone. What a crashed writer left is waited out. Only the bucket's clock counts."""
    name = uuid.uuid4().hex
    done = threading.Event()
    path = f"{cache}/{LEASES}/{name}"

    def renew() -> None:
        while not done.wait(RENEWAL_SECONDS):
            with contextlib.suppress(StorageError):
                files.write_atomic(path, b"")

    files.write_atomic(path, b"")
    renewer = threading.Thread(target=renew, name="yoloprep-lease", daemon=True)
    renewer.start()
    try:
        yield _outlasts_others(f"{cache}/{LEASES}", name)
    finally:
        done.set()
        renewer.join()
        with contextlib.suppress(StorageError):  # then it expires
            files.remove(path)


def _outlasts_others(folder: str, own: str) -> bool:
    """A lease that is renewed while we watch has a live writer. One that is not is deleted when it expires."""
    first_seen: dict[str, int] = {}
    while True:
        times = {name: entry.mtime_ns for name, entry in files.entries(folder).items() if len(name) == len(own)}
        now = times.pop(own)
        for name, renewed in list(times.items()):
            if first_seen.setdefault(name, renewed) != renewed:
                return False
            if now - renewed > EXPIRY_SECONDS * 1e9:
                files.remove(f"{folder}/{name}")
                del times[name]
        if not times:
            return True
        time.sleep(RENEWAL_SECONDS / 3)
