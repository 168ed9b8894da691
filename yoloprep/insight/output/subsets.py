"""Parts of an index."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.tables import BY_OBJECT, CROWD, INDEX
from yoloprep.support.ragged import empty_lists, lengths_of, lists_of, owners_from


def of_classes(index: pa.Table, classes: list[int]) -> pa.Table:
    """The images and the objects of these classes, which are numbered anew in this order."""
    by_image = index["classes"].combine_chunks()
    new_classes = _renumbered(by_image.flatten(), classes)
    is_kept = new_classes >= 0
    counts = np.bincount(owners_from(lengths_of(by_image))[is_kept], minlength=len(index))
    columns = {name: index[name].combine_chunks().flatten() for name in BY_OBJECT} | {"classes": pa.array(new_classes)}
    index = _with_columns(index, {name: lists_of(values.filter(is_kept), counts) for name, values in columns.items()})

    crowds = index["crowds"].combine_chunks()
    old_classes, *other_fields = crowds.flatten().flatten()
    new_classes = _renumbered(old_classes, classes)
    kept_crowds = pa.StructArray.from_arrays([new_classes, *other_fields], fields=list(CROWD)).filter(new_classes >= 0)
    crowd_counts = np.bincount(owners_from(lengths_of(crowds))[new_classes >= 0], minlength=len(index))
    return _with_columns(index, {"crowds": lists_of(kept_crowds, crowd_counts)}).filter(counts > 0)


def _renumbered(old: pa.Array, classes: list[int]) -> np.ndarray:
    """-1 for the others."""
    return np.asarray(pc.index_in(old, pa.array(classes, old.type)).fill_null(-1))


def boxes_alone(index: pa.Table) -> pa.Table:
    counts = lengths_of(index["classes"].combine_chunks())
    kinds = {name: INDEX.field(name).type.value_type for name in ("polygons", "polygon_parts", "keypoints", "masks")}
    total = int(counts.sum())
    blanks = {
        name: pa.nulls(total, kind) if name == "masks" else empty_lists(total, kind) for name, kind in kinds.items()
    }
    return _with_columns(index, {name: lists_of(values, counts) for name, values in blanks.items()})


def sample_of_each_split(index: pa.Table, count: int, seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    splits = np.asarray(index["split"])
    rows = [rng.permutation(np.flatnonzero(splits == name))[:count] for name in dict.fromkeys(splits)]
    return index.take(np.sort(np.concatenate(rows)))


def _with_columns(index: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    return pa.table({name: columns.get(name, index[name]) for name in index.column_names})
