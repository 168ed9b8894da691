"""Finding, by its content, an image that is in some shard already."""

import os
import tempfile
import threading
import weakref

import msgspec
import numpy as np
import pyarrow as pa

from yoloprep.building.parts import IMAGE
from yoloprep.building.reuse.memo import Previous, read_receipt
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.support.ragged import starts_from


def digests_of(fingerprints: list[str]) -> np.ndarray:
    """The first half of each. It proposes a match, and the whole fingerprint confirms it."""
    return np.frombuffer(bytes.fromhex("".join(each[:16] for each in fingerprints)), np.uint64)


class Receipts:
    """It holds 16 bytes an image. A receipt that turns out to be needed waits in a temporary file, row by row."""

    def __init__(self, previous: Previous, settings: Settings) -> None:
        self._previous = previous
        self._settings = settings
        self._paths = previous.receipt_paths()
        digests = []
        sizes = []
        for images in files.overlapped(self._usable_images, self._paths):
            digests.append(digests_of(images.field("fingerprint").to_pylist()))
            sizes.append(np.unique(np.asarray(images.field("file_bytes"))))
        self.file_sizes = np.unique(np.concatenate([np.zeros(0, np.int64), *sizes]))
        self._starts = starts_from(np.array(list(map(len, digests))))
        self._digests = np.concatenate([np.zeros(0, np.uint64), *digests])
        self._order = np.argsort(self._digests, kind="stable")
        self._digests.sort()

        self._lock = threading.Lock()
        self._row_starts: dict[int, np.ndarray] = {}  # in the file, by receipt
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)

    def _usable_images(self, path: str) -> pa.StructArray:
        images = read_receipt(path)
        return images.filter(self._previous.are_usable(images, self._settings))

    def find(self, fingerprints: list[str]) -> tuple[list[int], pa.Array]:
        """Which of them are known, and their images."""
        digests = digests_of(fingerprints)
        places = self._digests.searchsorted(digests)
        proposed = np.flatnonzero(places < self._digests.searchsorted(digests, "right"))
        numbers = self._order[places[proposed]]
        receipts = self._starts.searchsorted(numbers, "right") - 1
        with self._lock:
            self._spool([each for each in np.unique(receipts).tolist() if each not in self._row_starts])
            records = list(map(self._record, receipts.tolist(), (numbers - self._starts[receipts]).tolist()))
        at = IMAGE.get_field_index("fingerprint")
        pairs = zip(proposed.tolist(), records, strict=True)
        found = {number: record for number, record in pairs if record and record[at] == fingerprints[number]}
        return list(found), pa.array(found.values(), IMAGE)

    def _spool(self, receipts: list[int]) -> None:
        read = files.overlapped(self._usable_images, [self._paths[each] for each in receipts])
        for receipt, images in zip(receipts, read, strict=True):
            columns = [field.to_pylist() for field in images.flatten()]
            rows = list(map(msgspec.msgpack.encode, zip(*columns, strict=True)))
            self._row_starts[receipt] = self._file.seek(0, os.SEEK_END) + starts_from(np.array(list(map(len, rows))))
            self._file.writelines(rows)

    def _record(self, receipt: int, row: int) -> tuple | None:
        """None if the receipt has been damaged since it was first read."""
        starts = self._row_starts[receipt]
        if row + 1 >= len(starts):
            return None
        self._file.seek(starts[row])
        return tuple(msgspec.msgpack.decode(self._file.read(starts[row + 1] - starts[row])))
