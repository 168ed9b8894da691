"""The cache's Parquet tables. docs/cache-format.md describes each column."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

from yoloprep.cache.manifest import Manifest, StoredFile
from yoloprep.errors import CacheError
from yoloprep.storage import files

INDEX = pa.schema(
    [
        ("split", pa.string()),
        ("path", pa.string()),
        ("label_path", pa.string()),
        ("fingerprint", pa.string()),
        ("perceptual_hash", pa.binary()),
        ("original_height", pa.int32()),
        ("original_width", pa.int32()),
        ("height", pa.int32()),
        ("width", pa.int32()),
        ("mean_rgb", pa.list_(pa.uint8())),
        ("shard", pa.string()),
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("classes", pa.list_(pa.int32())),
        ("boxes_xyxy", pa.list_(pa.list_(pa.float32(), 4))),
        ("polygons", pa.list_(pa.list_(pa.float32()))),
        ("keypoints", pa.list_(pa.list_(pa.float32()))),
    ]
)

RECT = pa.schema([("images", pa.list_(pa.int64())), ("height", pa.int32()), ("width", pa.int32())])

FINDINGS = pa.schema(
    [
        ("code", pa.string()),
        ("severity", pa.string()),
        ("split", pa.string()),
        ("file", pa.string()),
        ("line", pa.int64()),
        ("before", pa.string()),
        ("after", pa.string()),
        ("image", pa.string()),
    ]
)


def encode_table(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=["split", "shard"], write_statistics=False)
    return memoryview(sink.getvalue())


def decode_table(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def write_table(cache: str, prefix: str, table: pa.Table) -> tuple[str, StoredFile]:
    """Store a table under a name made of `prefix` and its checksum."""
    data = encode_table(table)
    stored = StoredFile(len(data), files.checksum(data))
    name = f"{prefix}-{stored.checksum}.parquet"
    files.write(os.path.join(cache, name), data)
    return name, stored


def read_table(cache: str, manifest: Manifest, name: str, columns: list[str] | None = None) -> pa.Table:
    try:
        data = files.read(os.path.join(cache, name))
    except OSError as error:
        raise damaged(cache, name, error.strerror) from None
    if files.checksum(data) != manifest.files[name].checksum:
        raise damaged(cache, name, "its checksum is wrong")
    return decode_table(data, columns)


def read_findings(cache: str, manifest: Manifest) -> pa.Table:
    return pa.concat_tables(read_table(cache, manifest, name) for name in manifest.finding_files)


def damaged(cache: str, name: str, reason: str | None) -> CacheError:
    return CacheError(f"{os.path.join(cache, name)} is damaged: {reason}. Run yoloprep build again to mend the cache.")
