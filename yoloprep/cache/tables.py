"""The cache's Parquet tables. docs/cache-format.md describes each column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from yoloprep.cache.manifest import NamedFile, StoredFile
from yoloprep.model.instances import MASK, PART_SPANS, POINTS
from yoloprep.model.samples import KEY_FIELDS
from yoloprep.storage import files, pathnames

BOX = pa.list_(pa.float32(), 4)
PLACE = ["shard", "offset", "length", "height", "width"]  # the columns that say where an image's pixels are

CROWD = pa.struct(
    [
        ("class", pa.int32()),
        ("box_xyxy", BOX),
        ("polygon", POINTS),
        ("polygon_parts", PART_SPANS),
        ("mask", MASK),
        ("object_id", pa.string()),
    ]
)

INDEX = pa.schema(
    [
        # The sample
        ("split", pa.string()),
        ("path", pa.string()),
        *KEY_FIELDS,
        ("label_path", pa.string()),
        ("image_id", pa.string()),
        # Its pixels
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
        # Its objects: a value for each
        ("classes", pa.list_(pa.int32())),
        ("boxes_xyxy", pa.list_(BOX)),
        ("polygons", pa.list_(POINTS)),
        ("polygon_parts", pa.list_(PART_SPANS)),
        ("oriented", pa.list_(pa.bool_())),
        ("masks", pa.list_(MASK)),
        ("keypoints", pa.list_(POINTS)),
        ("object_ids", pa.list_(pa.string())),
        ("label_lines", pa.list_(pa.int64())),
        ("crowds", pa.list_(CROWD)),
    ]
)
BY_OBJECT = INDEX.names[INDEX.names.index("classes") : INDEX.names.index("crowds")]

SET_ASIDE = pa.schema(INDEX.field(name) for name in ("path", "fingerprint", *PLACE))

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

_REPETITIVE_COLUMNS = ["split", "shard", "code", "severity", "file", "image"]


def are_later_tiles(index: pa.Table) -> np.ndarray:
    """Which rows are tiles of the same file as the row before them."""
    later = np.zeros(len(index), bool)
    if len(index) > 1 and index["crop"].null_count < len(index):
        are_equal = [np.asarray(pc.equal(index[name][1:], index[name][:-1])) for name in ("split", "path")]
        later[1:] = are_equal[0] & are_equal[1]
    return later


def encode_table(table: pa.Table, compression: str = "zstd") -> memoryview:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression=compression, use_dictionary=_REPETITIVE_COLUMNS, write_statistics=False)
    return memoryview(sink.getvalue())


def decode_table(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def write_table(cache: str, prefix: str, table: pa.Table) -> NamedFile:
    """Store a table under a name made of `prefix` and its checksum."""
    data = encode_table(table)
    stored = StoredFile(len(data), files.checksum(data))
    name = f"{prefix}-{stored.checksum}.parquet"
    files.write_if_changed(pathnames.join(cache, name), data)
    return NamedFile(name, stored)
