"""Reading a cache's tables: checked, and in the current format."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache import checks, format_1
from yoloprep.cache.damage import Invalid, blaming, damaged
from yoloprep.cache.manifest import MANIFEST, Manifest
from yoloprep.cache.tables import FINDINGS, INDEX, SET_ASIDE, decode_table
from yoloprep.errors import UsageError
from yoloprep.storage import files, pathnames

READING_THREADS = 8


def read_table(cache: str, manifest: Manifest, name: str, schema: pa.Schema) -> pa.Table:
    """The schema's columns, with its types. Their values are not checked."""
    try:
        data = files.read(pathnames.join(cache, name))
    except OSError as error:
        raise damaged(cache, name, error.strerror) from None
    with blaming(cache, name, pa.ArrowException, OSError, KeyError):
        if files.checksum(data) != manifest.files[name].checksum:
            raise Invalid("its checksum is wrong")
        table = decode_table(data, schema.names).select(schema.names).cast(schema)
        table.validate(full=True)
        return table


def columns_of(schema: pa.Schema, names: list[str]) -> pa.Schema:
    return pa.schema(map(schema.field, names))


def require_split(cache: str, manifest: Manifest, split: str) -> str:
    if split not in manifest.splits:
        raise UsageError(f"{cache} has no split {split!r}. It has: {', '.join(manifest.splits)}.")
    return split


def read_index(cache: str, manifest: Manifest, split: str, columns: list[str] = INDEX.names) -> pa.Table:
    stated = manifest.splits[require_split(cache, manifest, split)]
    with ThreadPoolExecutor(READING_THREADS) as threads:
        parts = threads.map(lambda name: read_index_part(cache, manifest, split, name, columns), stated.index)
        index = pa.concat_tables(parts)
    boxes = len(pc.list_flatten(index["classes"])) if "classes" in columns else stated.boxes
    if (len(index), boxes) != (stated.images, stated.boxes):
        raise damaged(cache, MANIFEST, f"its counts for {split} are not those of the index")
    return index


def read_index_part(
    cache: str, manifest: Manifest, split: str, name: str, columns: list[str] = INDEX.names
) -> pa.Table:
    is_format_1 = manifest.format_version == 1
    stored = format_1.stored_columns(columns) if is_format_1 else columns
    part = read_table(cache, manifest, name, columns_of(INDEX, stored))
    with blaming(cache, name):
        checks.check_index(part, manifest, split)
    return format_1.upgraded(part, columns) if is_format_1 else part


def read_set_aside(cache: str, manifest: Manifest) -> pa.Table:
    """Of all splits."""
    tables = [SET_ASIDE.empty_table()]
    for split_name, split in manifest.splits.items():
        for name in split.set_aside:
            table = read_table(cache, manifest, name, SET_ASIDE)
            with blaming(cache, name):
                checks.check_index(table, manifest, split_name)
            tables.append(table)
    return pa.concat_tables(tables)


def read_findings(cache: str, manifest: Manifest) -> pa.Table:
    tables = []
    for name in manifest.finding_files:
        table = read_table(cache, manifest, name, FINDINGS)
        with blaming(cache, name):
            checks.check_findings(table)
        tables.append(table)
    return pa.concat_tables(tables)
