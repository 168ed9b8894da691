"""Lists of unequal lengths, held as one flat array."""

from typing import Any

import numpy as np
import pyarrow as pa


def starts_of(lists: pa.Array) -> np.ndarray:
    """Where each list starts among the flattened values, and where the last one ends."""
    return starts_from(lists.value_lengths().fill_null(0).to_numpy())


def starts_from(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranks_within(lengths: np.ndarray) -> np.ndarray:
    """For each of the flattened values, its place in its own list."""
    starts = starts_from(lengths)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)


def lists_of(values: Any, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(starts_from(lengths), pa.int32()), values)


def first_of_each(owners: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The first value in the mask of each list that has one. `owners` gives each value's list."""
    chosen = np.flatnonzero(mask)
    return np.asarray(chosen[np.unique(owners[chosen], return_index=True)[1]])
