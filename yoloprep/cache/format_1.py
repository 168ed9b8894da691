"""The upgrade of a format 1 index, as it is read. Format 2 only added columns."""

import numpy as np
import pyarrow as pa

from yoloprep.cache.tables import BY_OBJECT, INDEX
from yoloprep.model.instances import bridged_parts
from yoloprep.support.ragged import empty_lists, lengths_of, lists_of

ADDED = (
    "frame",
    "crop",
    "group",
    "image_id",
    "polygon_parts",
    "oriented",
    "masks",
    "object_ids",
    "label_lines",
    "crowds",
)


def stored_columns(wanted: list[str]) -> list[str]:
    """What must be read to give these columns."""
    needed = {*wanted, "classes", "polygons"} if set(wanted) & set(ADDED) else set(wanted)
    return [name for name in INDEX.names if name in needed and name not in ADDED]


def upgraded(index: pa.Table, wanted: list[str]) -> pa.Table:
    columns = {name: _added_column(index, name) if name in ADDED else index[name] for name in wanted}
    return pa.table(columns, pa.schema(map(INDEX.field, wanted)))


def _added_column(index: pa.Table, name: str) -> pa.Array:
    kind = INDEX.field(name).type
    if name == "crowds":
        return empty_lists(len(index), kind)
    if name not in BY_OBJECT:
        return pa.nulls(len(index), kind)
    polygons = index["polygons"].combine_chunks()
    count = len(polygons.flatten())
    if name == "polygon_parts":
        by_object = bridged_parts(polygons.flatten())
    else:
        by_object = np.zeros(count, bool) if name == "oriented" else pa.nulls(count, kind.value_type)
    return lists_of(by_object, lengths_of(polygons))
