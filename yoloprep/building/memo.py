"""What builds leave for later builds: verified parts, and a receipt for each shard. Readers need neither.

All of it can be lost or damaged at no cost but time.
"""

import contextlib
import json
import os
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.building.parts import IMAGE, SAMPLES, Part
from yoloprep.cache.inventory import DAMAGED_SUFFIX, our_files, receipt_of
from yoloprep.cache.manifest import Manifest, StoredFile, UnreadableManifest, read_manifest
from yoloprep.cache.tables import decode_table, encode_table, read_table, write_table
from yoloprep.errors import CacheError
from yoloprep.storage import files

# Raise this when the same bytes would be verified differently, or the columns of parts.py change.
MEMO_VERSION = 3
CHECKSUM_BYTES = 32


def write_memo(cache: str, part: Part) -> tuple[dict[str, Any], StoredFile]:
    """The part's entry for the manifest."""
    name, stored = write_table(cache, "memo/part", part.samples)
    first, last = part.span()
    kpt_shape = json.dumps(part.kpt_shape)
    return {
        "file": name,
        "version": MEMO_VERSION,
        "split": part.split,
        "first": first,
        "last": last,
        "kpt_shape": kpt_shape,
    }, stored


def write_receipt(cache: str, shard: str, images: pa.Array) -> None:
    table = pa.table({"image": images}, metadata={"version": str(MEMO_VERSION)})
    data = bytes(encode_table(table))
    # No manifest lists a receipt, so it ends with its own checksum.
    files.write(os.path.join(cache, receipt_of(shard)), data + files.checksum(data).encode())


def read_receipt(path: str) -> pa.Array:
    try:
        sealed = files.read(path)
        data, checksum = sealed[:-CHECKSUM_BYTES], sealed[-CHECKSUM_BYTES:]
        if files.checksum(data).encode() == checksum:
            table = decode_table(data)
            if table.schema.metadata[b"version"] == b"%d" % MEMO_VERSION:
                return table["image"].combine_chunks().cast(IMAGE)
    except (OSError, pa.ArrowException, LookupError, TypeError):
        pass
    return pa.array([], IMAGE)


class Previous:
    """What a cache's folder held when the build began. Its pieces are read when first needed."""

    def __init__(self, cache: str) -> None:
        self.cache, self.sizes = cache, our_files(cache)
        self.manifest: Manifest | None = None
        with contextlib.suppress(UnreadableManifest):
            self.manifest = read_manifest(cache)
        self.entries = [
            entry for entry in (self.manifest.memo if self.manifest else []) if entry["version"] == MEMO_VERSION
        ]

    def part(self, entry: dict[str, Any], columns: list[str] | None = None) -> pa.Table | None:
        try:
            return read_table(self.cache, self.manifest, entry["file"], SAMPLES, columns) if self.manifest else None
        except CacheError:
            return None

    def are_whole(self, shards: pa.Array, sizes: pa.Array) -> np.ndarray:
        """For each image, whether its shard can be built on."""
        encoded = shards.dictionary_encode()
        names = encoded.dictionary.to_pylist()
        found = [-1 if name + DAMAGED_SUFFIX in self.sizes else self.sizes.get(name, -1) for name in names]
        return np.asarray(
            np.array([*found, -1])[np.asarray(encoded.indices.fill_null(-1))] == np.asarray(sizes.fill_null(0))
        )

    def receipts(self) -> pa.Array:
        """Every image in every shard. Those of the current version come first, so that dead shards stay dead."""
        live = {receipt_of(name) for name in self.manifest.files} if self.manifest else set()
        names = sorted(
            (name for name in self.sizes if name.startswith("memo/shard-")), key=lambda name: (name not in live, name)
        )
        return pa.concat_arrays(
            [pa.array([], IMAGE), *files.overlapped(read_receipt, [f"{self.cache}/{name}" for name in names])]
        )
