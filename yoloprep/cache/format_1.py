"""The upgrade of a format 1 index, as it is read. Format 2 only added columns."""

import numpy as np
import pyarrow as pa

from yoloprep.cache.tables import BY_OBJECT, INDEX
from yoloprep.model.instances import part_spans
from yoloprep.support.ragged import empty_lists, lengths_of, lists_of, owners_from, starts_from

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
        by_object = _parts_of(polygons.flatten())
    else:
        by_object = np.zeros(count, bool) if name == "oriented" else pa.nulls(count, kind.value_type)
    return lists_of(by_object, lengths_of(polygons))


def _parts_of(polygons: pa.Array) -> pa.Array:
    """Undo `model.instances.joined_parts`. A polygon that does not follow its pattern is one part."""
    sizes = lengths_of(polygons) // 2
    starts = starts_from(sizes)
    points = np.asarray(polygons.flatten()).view(np.int64)  # x and y as one number

    # A part's bridge ends where the polygon returns to its first point, and does not stay there.
    at_first_point = points == np.repeat(points[starts[:-1][sizes > 0]], sizes[sizes > 0])
    stays = np.append(at_first_point[1:], False)
    stays[starts[1:][sizes > 0] - 1] = False
    returns = np.flatnonzero(at_first_point & ~stays)
    owners = np.searchsorted(starts, returns, side="right") - 1
    is_return = returns > starts[owners]
    returns, owners = returns[is_return], owners[is_return]

    firsts = np.maximum(np.append(0, returns[:-1] + 1), starts[owners])[: len(returns)]
    ends = returns - 1
    fits = (ends - firsts >= 3) & (points[ends] == points[firsts])
    part_counts = np.bincount(owners, minlength=len(sizes))
    covered = np.bincount(owners, fits * (ends - firsts + 2), len(sizes))
    is_joined = (part_counts > 1) & (covered == sizes)

    part_counts = np.where(is_joined, part_counts, sizes > 0)
    part_owners = owners_from(part_counts)
    span_firsts = np.zeros(len(part_owners), np.int64)
    span_ends = sizes[part_owners]
    span_firsts[is_joined[part_owners]] = (firsts - starts[owners])[is_joined[owners]]
    span_ends[is_joined[part_owners]] = (ends - starts[owners])[is_joined[owners]]
    return part_spans(span_firsts, span_ends, part_counts)
