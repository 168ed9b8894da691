"""The cache's Parquet tables. docs/cache-format.md describes each column."""

import contextlib
import os
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from yoloprep.cache.checks import Invalid, check_findings
from yoloprep.cache.manifest import Manifest, StoredFile
from yoloprep.errors import CacheError
from yoloprep.storage import files
from yoloprep.text import excerpt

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
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=["split", "shard", "code", "severity", "file", "image"],
        write_statistics=False,
    )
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


def read_table(
    cache: str, manifest: Manifest, name: str, schema: pa.Schema, columns: list[str] | None = None
) -> pa.Table:
    """With the schema's types. Only `columns` of it, if they are given."""
    try:
        data = files.read(os.path.join(cache, name))
    except OSError as error:
        raise damaged(cache, name, error.strerror) from None
    with checking(cache, name):
        if files.checksum(data) != manifest.files[name].checksum:
            raise Invalid("its checksum is wrong")
        wanted = pa.schema(map(schema.field, columns or schema.names))
        table = decode_table(data, wanted.names).select(wanted.names).cast(wanted)
        table.validate(full=True)
        return table


def read_findings(cache: str, manifest: Manifest) -> pa.Table:
    tables = []
    for name in manifest.finding_files:
        tables.append(read_table(cache, manifest, name, FINDINGS))
        with checking(cache, name):
            check_findings(tables[-1])
    return pa.concat_tables(tables)


@contextlib.contextmanager
def checking(cache: str, name: str) -> Iterator[None]:
    """What goes wrong in here is the fault of this file."""
    try:
        yield
    except (Invalid, pa.ArrowException, OSError, KeyError) as error:
        raise damaged(cache, name, excerpt(str(error))) from None


def damaged(cache: str, name: str, reason: str | None) -> CacheError:
    return CacheError(f"{os.path.join(cache, name)} is damaged: {reason}. Run yoloprep build again to mend the cache.")
