"""What builds leave for later builds: verified parts, and a receipt for each shard. Readers need neither.

All of it can be lost or damaged at no cost but time.
"""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.parts import IMAGE, SAMPLES, Part
from yoloprep.building.reuse.keys import MEMO_VERSION, key_holds
from yoloprep.cache.inventory import DAMAGED_SUFFIX, our_files, receipt_of
from yoloprep.cache.manifest import Manifest, MemoEntry, NamedFile, UnreadableManifest, read_manifest
from yoloprep.cache.reading import read_table
from yoloprep.cache.tables import decode_table, encode_table, write_table
from yoloprep.errors import CacheError
from yoloprep.settings import Settings
from yoloprep.storage import files, pathnames
from yoloprep.support.ragged import lengths_of, owners_from

_CHECKSUM_BYTES = 32


def span_of(part: Part) -> tuple[str, str]:
    """Its first and last path, in hexadecimal. Samples are sorted by path, so the span holds no other part's."""
    paths = part.samples["path"]
    return (paths[0].as_py().hex(), paths[-1].as_py().hex()) if len(paths) else ("", "")


def write_memo(cache: str, part: Part) -> tuple[MemoEntry, NamedFile]:
    file = write_table(cache, "memo/part", part.samples)
    return MemoEntry(file.name, MEMO_VERSION, part.split, *span_of(part)), file


def read_memo(cache: str, manifest: Manifest, entry: MemoEntry, schema: pa.Schema = SAMPLES) -> pa.Table | None:
    """None if it is damaged, or does not have these columns."""
    try:
        return read_table(cache, manifest, entry.file, schema)
    except CacheError:
        return None


def write_receipt(cache: str, shard: str, images: pa.Array) -> None:
    data = bytes(encode_table(pa.table({"image": images}, metadata={"version": MEMO_VERSION})))
    # No manifest lists a receipt, so it ends with its own checksum.
    files.write_if_changed(pathnames.join(cache, receipt_of(shard)), data + files.checksum(data).encode())


def read_receipt(path: str) -> pa.Array:
    """Empty if it is missing, damaged or of another version."""
    with contextlib.suppress(OSError, pa.ArrowException, LookupError, TypeError):
        sealed = files.read(path)
        data = sealed[:-_CHECKSUM_BYTES]
        if files.checksum(data).encode() == sealed[-_CHECKSUM_BYTES:]:
            table = decode_table(data)
            if table.schema.metadata[b"version"] == MEMO_VERSION.encode():
                return table["image"].combine_chunks().cast(IMAGE)
    return pa.array([], IMAGE)


class Previous:
    """What a cache's folder holds before a build commits."""

    def __init__(self, cache: str) -> None:
        self.cache = cache
        self.sizes = our_files(cache)
        self.manifest: Manifest | None = None
        with contextlib.suppress(UnreadableManifest):
            self.manifest = read_manifest(cache)

    def parts_that_overlap(self, part: Part) -> list[pa.Table]:
        """Those of the part's own split come first."""
        if not self.manifest:
            return []
        first, last = span_of(part)
        entries = [each for each in self.manifest.memo if each.version == MEMO_VERSION]
        entries = [each for each in entries if each.first <= last and first <= each.last]
        entries.sort(key=lambda entry: entry.split != part.split)
        tables = (read_memo(self.cache, self.manifest, entry) for entry in entries)
        return [table for table in tables if table is not None]

    def are_usable(self, images: pa.StructArray, settings: Settings) -> np.ndarray:
        """Which of these records this build would make again, and whose pixels are still there."""
        fields = dict(zip(IMAGE.names, images.flatten(), strict=True))
        keys = fields["reuse_key"].dictionary_encode()
        holds = pa.array([key_holds(key, settings) for key in keys.dictionary.to_pylist()], pa.bool_())
        was_rejected = np.asarray(fields["height"].is_null())
        has_pixels = self._are_whole(fields["shard"], fields["shard_bytes"])
        tiles = fields["tiles"].flatten()
        are_lost = ~self._are_whole(tiles.field("shard"), tiles.field("shard_bytes"))
        has_pixels = has_pixels & (np.bincount(owners_from(lengths_of(fields["tiles"])), are_lost, len(images)) == 0)
        has_thumbnail = self._are_whole(fields["thumbnails"], fields["thumbnails_bytes"])
        is_there = was_rejected | (has_pixels & has_thumbnail)
        return np.asarray(holds.take(keys.indices).fill_null(False)) & is_there

    def _are_whole(self, file_names: pa.Array, sizes: pa.Array) -> np.ndarray:
        """For each image, whether the file that holds it can be built on."""
        encoded = file_names.dictionary_encode()
        names = encoded.dictionary.to_pylist()
        found = [None if name + DAMAGED_SUFFIX in self.sizes else self.sizes.get(name) for name in names]
        return are_equal(pa.array(found, pa.int64()).take(encoded.indices), sizes)

    def receipt_paths(self) -> list[str]:
        """Those of the current version come first, so that dead shards stay dead."""
        live = {receipt_of(name) for name in self.manifest.files} if self.manifest else set()
        names = [name for name in self.sizes if name.startswith("memo/shard-")]
        names.sort(key=lambda name: (name not in live, name))
        return [f"{self.cache}/{name}" for name in names]


def are_equal(first: pa.Array, second: pa.Array) -> np.ndarray:
    """A null equals nothing."""
    return np.asarray(pc.equal(first, second).fill_null(False))
