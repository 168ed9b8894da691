"""Opening a split of one cache or several, or a part of it."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.cache.catalog import COLUMNS, Catalog
from yoloprep.cache.damage import blaming
from yoloprep.cache.integrity import require_size
from yoloprep.cache.locks import HeldVersion
from yoloprep.cache.reading import read_index
from yoloprep.cache.shards import Shard
from yoloprep.errors import DataError, UsageError
from yoloprep.geometry.sizes import aspect_ratios, rect_order
from yoloprep.model.facts import are_stand_ins
from yoloprep.storage import files, pathnames
from yoloprep.support.keywords import suggestion
from yoloprep.support.ragged import lengths_of, lists_of

Caches = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Classes = int | str | Sequence[int | str]


def open_versions(caches: Caches) -> list[HeldVersion]:
    paths = [caches] if isinstance(caches, str | os.PathLike) else caches
    versions = [HeldVersion(pathnames.absolute(path)) for path in paths]
    if not versions:
        raise UsageError("Give at least one cache.")
    if len({version.manifest.pixel_format.channels for version in versions}) > 1:
        raise UsageError("The caches' images differ in their channels. Build them with the same --channels.")
    return versions


def joined_names(versions: list[HeldVersion]) -> list[str]:
    """The first cache's classes, and then those that each other one adds."""
    names = list(versions[0].manifest.names)
    for version in versions[1:]:
        own = version.manifest.names
        if own != names[: len(own)] and names != own[: len(names)] and any(map(are_stand_ins, (own, names))):
            raise UsageError(
                f"The classes of {version.cache} cannot be matched to those of {versions[0].cache}: one has no names "
                "for them. Build it with --names."
            )
        known = set(names)
        names += [name for name in dict.fromkeys(own) if name not in known]
    return names


def select(
    versions: list[HeldVersion], split: str, fraction: float, seed: int, rect: bool, keypoint_count: int = 0
) -> Catalog:
    """The images of the split, or a seeded share of them; by aspect ratio for `rect`."""
    if not 0 < fraction <= 1:
        raise UsageError(f"fraction must be over 0 and at most 1, not {fraction!r}.")
    names = joined_names(versions)
    columns = [*COLUMNS, "keypoints"] if keypoint_count else COLUMNS
    index = pa.concat_tables(
        _with_classes_among(names, _numbered_index(version, number, split, columns), version.manifest.names)
        for number, version in enumerate(versions)
    )
    if not len(index):
        raise DataError(f"No image of {split} is usable. See why with: yoloprep info {versions[0].cache}")
    if fraction < 1:
        count = max(round(fraction * len(index)), 1)
        index = index.take(np.sort(np.random.default_rng(seed).permutation(len(index))[:count]))
    if rect:
        original_hw = np.column_stack([index["original_height"], index["original_width"]])
        index = index.take(rect_order(aspect_ratios(original_hw)))
    return Catalog(index, keypoint_count)


def _numbered_index(version: HeldVersion, number: int, split: str, columns: list[str]) -> pa.Table:
    """Each shard's name gets its cache's number in front, which `shards_of` takes off again."""
    index = read_index(version.cache, version.manifest, split, columns)
    shards = pc.binary_join_element_wise(str(number), index["shard"], ":")
    return index.set_column(COLUMNS.index("shard"), "shard", shards)


def _with_classes_among(names: list[str], index: pa.Table, own_names: list[str]) -> pa.Table:
    if own_names == names[: len(own_names)]:
        return index
    numbers = {name: number for number, name in reversed(list(enumerate(names)))}
    new_numbers = np.array([numbers[name] for name in own_names], np.int32)
    by_image = index["classes"].combine_chunks()
    classes = lists_of(new_numbers[np.asarray(by_image.flatten())], lengths_of(by_image))
    return index.set_column(COLUMNS.index("classes"), "classes", classes)


def shards_of(versions: list[HeldVersion], catalog: Catalog) -> list[Shard]:
    """Checked to be there in full: the renderer trusts its addresses."""
    listings = [files.entries(f"{version.cache}/shards") for version in versions]
    shards = []
    for numbered_name in catalog.shard_names:
        number, _, name = numbered_name.partition(":")
        version = versions[int(number)]
        shard = Shard(version.cache, name, version.manifest.files[name])
        entry = listings[int(number)].get(pathnames.basename(name))
        with blaming(shard.cache, shard.name):
            require_size(entry.size if entry else None, shard.stored)
        shards.append(shard)
    return shards


def keep_classes(catalog: Catalog, names: list[str], classes: Classes | None, single_cls: bool) -> None:
    """Classes keep their numbers, and an image that loses all its boxes stays as background."""
    if classes is not None:
        wanted = np.isin(catalog.instances.classes, class_numbers(names, classes))
        catalog.instances = catalog.instances.where(wanted)
    if single_cls:
        catalog.instances.classes[:] = 0


def class_numbers(names: list[str], classes: Classes) -> list[int]:
    """Of one class or several. A name comes before a number that is spelled the same."""
    known: dict[int | str, int] = {key: number for number in range(len(names)) for key in (number, str(number))}
    known |= {name: number for number, name in enumerate(names)}
    numbers = []
    for each in [classes] if isinstance(classes, str | int | np.integer) else classes:
        if each not in known:
            hint = suggestion(str(each), names)
            raise UsageError(f"classes has {each!r}, which is not among the cache's {len(names)} classes.{hint}")
        numbers.append(known[each])
    return numbers
