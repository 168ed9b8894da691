"""Lists of unequal lengths, held as one flat array of all their values."""

from typing import Any

import numpy as np
import pyarrow as pa


def lengths_of(lists: pa.Array) -> np.ndarray:
    """A null list counts as empty."""
    return np.asarray(lists.value_lengths().fill_null(0), np.int64)


def starts_of(lists: pa.Array) -> np.ndarray:
    """Where each list starts among the flattened values, and where the last one ends."""
    return starts_from(lengths_of(lists))


def starts_from(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_from(lengths: np.ndarray) -> np.ndarray:
    """For each of the flattened values, the number of its list."""
    return np.repeat(np.arange(len(lengths)), lengths)


def ranks_within(lengths: np.ndarray) -> np.ndarray:
    """For each of the flattened values, its place in its own list."""
    starts = starts_from(lengths)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)


def lists_of(values: Any, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(starts_from(lengths), pa.int32()), values)


def empty_lists(count: int, kind: pa.DataType) -> pa.Array:
    """`kind` is the type of the lists."""
    return lists_of(pa.array([], kind.value_type), np.zeros(count, np.int64))


def first_of_each(owners: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The first value in the mask of each list that has one. `owners` gives each value's list."""
    chosen = np.flatnonzero(mask)
    _, firsts = np.unique(owners[chosen], return_index=True)
    return np.asarray(chosen[firsts])
