"""Opening a split of one cache or several, or a part of it."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.catalog import Catalog, read_index
from yoloprep.cache.locks import HeldVersion
from yoloprep.errors import DataError, UsageError
from yoloprep.geometry.sizes import aspect_ratios, rect_order
from yoloprep.storage import files

Caches = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def open_versions(caches: Caches) -> list[HeldVersion]:
    versions = [
        HeldVersion(files.absolute(each)) for each in ([caches] if isinstance(caches, str | os.PathLike) else caches)
    ]
    if not versions:
        raise UsageError("Give at least one cache.")
    for other in versions[1:]:
        if other.manifest.names != versions[0].manifest.names:
            raise UsageError(
                f"{versions[0].cache} and {other.cache} name their classes differently. "
                "Build them with the same --names, and --remap where the numbers differ."
            )
    return versions


def select(versions: list[HeldVersion], split: str, fraction: float, seed: int, rect: bool) -> Catalog:
    """The images of the split, or a seeded share of them; by aspect ratio for `rect`."""
    if not 0 < fraction <= 1:
        raise UsageError(f"fraction must be over 0 and at most 1, not {fraction!r}.")
    tables = []
    for number, version in enumerate(versions):
        table = read_index(version.cache, version.manifest, split)
        shards = pc.binary_join_element_wise(str(number), table["shard"], ":")
        tables.append(table.set_column(table.schema.get_field_index("shard"), "shard", shards))
    index = pa.concat_tables(tables)
    if not len(index):
        raise DataError(f"No image of {split} is usable. See why with: yoloprep info {versions[0].cache}")
    if fraction < 1:
        chosen = np.random.default_rng(seed).permutation(len(index))[: max(round(fraction * len(index)), 1)]
        index = index.take(np.sort(chosen))
    if rect:
        index = index.take(
            rect_order(aspect_ratios(np.column_stack([index["original_height"], index["original_width"]])))
        )
    return Catalog(index)


def keep_classes(catalog: Catalog, names: list[str], classes: Sequence[int | str] | None, single_cls: bool) -> None:
    """Classes keep their numbers, and an image that loses all its boxes stays as background."""
    if classes is not None:
        catalog.boxes = catalog.boxes.where(np.isin(catalog.boxes.classes, class_numbers(names, classes)))
    if single_cls:
        catalog.boxes.classes[:] = 0


def class_numbers(names: list[str], classes: Sequence[int | str]) -> list[int]:
    """A name comes before a number that is spelled the same."""
    known: dict[int | str, int] = {key: number for number in range(len(names)) for key in (number, str(number))}
    known |= {name: number for number, name in enumerate(names)}
    if unknown := [each for each in classes if each not in known]:
        raise UsageError(f"classes has {unknown[0]!r}, which is not among the cache's {len(names)} classes.")
    return [known[each] for each in classes]
