"""From what the user gave to one checked Dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from yoloprep.errors import DataError
from yoloprep.formats import format_named
from yoloprep.model.facts import Origin, is_permutation
from yoloprep.settings import SPLITS, Settings, parse_kpt_shape
from yoloprep.sources.accounting import account_for_the_rest
from yoloprep.sources.class_lists import Source, joined_classes
from yoloprep.sources.data_yaml import names_in_yaml
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.entries import no_images
from yoloprep.sources.names import joined, read_names_file
from yoloprep.sources.reading import read_source
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.storage.file_names import FileNames
from yoloprep.storage.tree import FileTree
from yoloprep.storage.yaml_file import read_yaml
from yoloprep.support.text import excerpt, path_text

MOST_PLACES = 5  # that are recorded for a split


def open_dataset(tree: FileTree, sources: Sequence[str], settings: Settings) -> Dataset:
    """Each split comes sorted by path, with no image twice."""
    settings = _with_paths_as_listed(tree, settings)
    _require_given_folders(tree, settings)
    given: list[tuple[str | None, str]] = [(None, tree.as_listed(source)) for source in sources]
    given += [(split, tree.as_listed(path)) for split in SPLITS for path in settings.sources_of(split)]
    whole = Search(tree, "/", settings)
    searched: dict[str, FileNames] = {}
    parts: list[Source] = []
    for split, path in given:
        dataset, search = read_source(tree, path, settings)
        if split:
            _keep_as_one_split(dataset, search, split, path)
        else:
            _drop_replaced_splits(dataset, search)
        _number_the_source(dataset, len(parts))
        parts.append(Source(path, dataset))
        _gather(whole, search)
        if tree.is_folder(path):
            searched |= search.contents

    _require_same_keypoints(parts)
    dataset = joined(list(parts))
    dataset.splits = _present_splits(whole, dataset, dict(reversed(given)))
    _check_guesses(whole, dataset)
    dataset.splits = {split: _without_repeats(whole, split, part) for split, part in dataset.splits.items()}
    _settle_names(whole, dataset, parts)
    account_for_the_rest(whole, dataset, searched)
    dataset.state(kpt_shape=parse_kpt_shape(settings.kpt_shape) or dataset.facts.kpt_shape, origin=_origin(dataset))
    dataset.state(task=settings.task or dataset.facts.task, channels=_channels(parts, settings))
    _check_flip_idx(whole, dataset)
    dataset.findings = whole.findings
    return dataset


def _with_paths_as_listed(tree: FileTree, settings: Settings) -> Settings:
    given = {name: getattr(settings, name) for name in ("labels", "images", "names")}
    listed: dict[str, Any] = {name: tree.as_listed(path) for name, path in given.items() if isinstance(path, str)}
    return replace(settings, **listed)


def _require_given_folders(tree: FileTree, settings: Settings) -> None:
    for name in ("labels", "images"):
        folder = getattr(settings, name)
        if folder and not tree.is_folder(folder):
            tree.refuse_dead_link(folder)
            raise DataError(f"{folder}, given as --{name}, is not a folder.")


def _keep_as_one_split(dataset: Dataset, search: Search, split: str, path: str) -> None:
    chosen = dataset.splits.get(split) or dataset.references()
    if not chosen and len(search.settings.sources_of(split)) > 1:
        raise no_images(f"{path}, given as --{split},")
    _keep_only(dataset, search, {split: chosen})
    dataset.splits_from = {split: [path]}


def _drop_replaced_splits(dataset: Dataset, search: Search) -> None:
    """--val and the like replace the source's own."""
    replaced = {split for split in SPLITS if search.settings.sources_of(split)}
    _keep_only(dataset, search, {name: part for name, part in dataset.splits.items() if name not in replaced})
    dataset.splits_from = {name: places for name, places in dataset.splits_from.items() if name not in replaced}
    search.findings = [each for each in search.findings if each.split not in replaced]


def _keep_only(dataset: Dataset, search: Search, splits: dict[str, References]) -> None:
    if splits != dataset.splits:
        search.left_out += dataset.splits.values()
    dataset.splits = splits


def _gather(whole: Search, search: Search) -> None:
    whole.accept(search)
    whole.image_names |= search.image_names
    whole.left_out += search.left_out
    whole.label_files |= search.label_files
    for folder, served in search.label_folders.items():
        whole.label_folders.setdefault(folder, set()).update(served)


def _present_splits(search: Search, dataset: Dataset, sources: dict[str | None, str]) -> dict[str, References]:
    """A list whose images were never downloaded is a missing split too."""
    present = {}
    for split in filter(dataset.splits.get, SPLITS):
        if split == "train" or not dataset.splits[split].has("places_tried").all():
            present[split] = dataset.splits[split]
    where = sources.get("train") or sources.get(None)
    if not present or (where and "train" not in present):
        found = f"only images for {' and '.join(present)}; pass those as --val or --test" if present else "no images"
        raise DataError(f"{where or min(sources.values())} has nothing to train on: it holds {found}.")
    for split in sorted(dataset.splits.keys() - present.keys()):
        problem = f"none of the images of {split} was found" if dataset.splits[split] else f"{split} has no images"
        search.note("split-missing", sources.get(split) or sources[None], problem, split=split)
    return present


def _number_the_source(dataset: Dataset, number: int) -> None:
    if number:
        for split, part in dataset.splits.items():
            dataset.splits[split] = part.with_columns(source=pa.repeat(pa.scalar(number, pa.int32()), len(part)))


def _require_same_keypoints(sources: list[Source]) -> None:
    for fact in ("kpt_shape", "flip_idx"):
        stated = [(source.path, value) for source in sources if (value := getattr(source.dataset.facts, fact))]
        for path, value in stated[1:]:
            first_path, first = stated[0]
            if (first[0] != value[0]) if fact == "kpt_shape" else (first != value):
                raise DataError(
                    f"{first_path} and {path} have other keypoints: their {fact} differs. Build each alone."
                )


def _channels(sources: list[Source], settings: Settings) -> int | None:
    stated = {source.dataset.facts.channels: source.path for source in sources if source.dataset.facts.channels}
    if len(stated) > 1 and not settings.channels:
        raise DataError(f"{' and '.join(stated.values())} state other channels. Choose with --channels.")
    return settings.channels or next(iter(stated), None)


def _check_flip_idx(search: Search, dataset: Dataset) -> None:
    facts = dataset.facts
    if facts.keypoints and facts.flip_idx and not is_permutation(facts.flip_idx, facts.keypoints[0]):
        problem = f"{excerpt(str(facts.flip_idx))}, for {facts.keypoints[0]} keypoints"
        search.note("flip-idx-invalid", facts.origin.splits_from[next(iter(dataset.splits))][0], problem)
        dataset.state(flip_idx=None)


def _settle_names(search: Search, dataset: Dataset, sources: list[Source]) -> None:
    settings = search.settings
    names, classes = joined_classes(sources, given_names(search) if settings.names else None, settings)
    dataset.state(names=names, sources=classes)
    if settings.names:
        dataset.names_from = settings.names if isinstance(settings.names, str) else "--names"
    elif names is None:
        _refuse_numbers_beside_names(dataset)
    else:
        places = [source.dataset.names_from or source.path for source in sources if source.dataset.names]
        dataset.names_from = " and ".join(list(dict.fromkeys(places))[:MOST_PLACES])


def _refuse_numbers_beside_names(dataset: Dataset) -> None:
    if len({format_named(name).by_number for name in dataset.formats()}) < 2:
        return
    examples = {each.label_format: each.label for each in dataset.references() if each.label_format}
    by_kind = {format_named(name).by_number: path for name, path in examples.items()}
    raise DataError(
        f"Some labels state classes as numbers, as {by_kind[True]} does, and some as names, as {by_kind[False]} "
        "does. Say which number each name has with --names, such as --names cat,dog."
    )


def _origin(dataset: Dataset) -> Origin:
    formats = sum((part.format_counts() for part in dataset.splits.values()), Counter[str]())
    places = {split: list(dict.fromkeys(dataset.splits_from.get(split, []))) for split in dataset.splits}
    return Origin(
        formats=dict(formats.most_common()),
        splits_from={split: [path_text(place) for place in own[:MOST_PLACES]] for split, own in places.items()},
        names_from=dataset.names_from and path_text(dataset.names_from),
    )


def _check_guesses(search: Search, dataset: Dataset) -> None:
    """Paths that differ as written must not be guessed onto one file."""
    if not any(part.has("guessed_from").any() for part in dataset.splits.values()):
        return
    everything = dataset.references()
    splits = np.repeat(np.array(list(dataset.splits), object), [len(part) for part in dataset.splits.values()])
    firsts = everything.images.first_rows()
    rows = np.flatnonzero(firsts != np.arange(len(firsts)))
    for row, first, later in zip(rows, everything.take(firsts[rows]), everything.take(rows), strict=True):
        other, written = ((each.guessed_from or each.image).replace("\\", "/") for each in (first, later))
        if other.casefold() != written.casefold():
            raise DataError(
                f"{other} ({splits[firsts[row]]}) and {written} ({splits[row]}) would both be taken to mean "
                f"{later.image}. Correct the paths, or give the folder of images as the source."
            )
    guessed = np.flatnonzero(everything.has("guessed_from"))
    example = everything[guessed[0]]
    search.note("paths-reanchored", example.image, f"for {example.guessed_from}, and so for {len(guessed):,} in all")


def _without_repeats(search: Search, split: str, references: References) -> References:
    paths = references.sample_paths()
    firsts = paths.first_rows()
    is_first = firsts == np.arange(len(firsts))
    for first, later in zip(references.take(firsts[~is_first]), references.where(~is_first), strict=True):
        if first.label_data != later.label_data:
            raise DataError(
                f"{later.image} is labelled twice, differently, in {first.label} and {later.label}. Keep one."
            )
        search.note("image-duplicate", later.path, split=split)
    order = paths.order()
    return references.take(order[is_first[order]])


def given_names(search: Search) -> list[str] | None:
    given = search.settings.names
    if not isinstance(given, str):
        return list(cast(Sequence[str], given))
    if not search.tree.is_file(given):
        raise DataError(f"{given}, given as --names, does not exist.")
    if given.lower().endswith((".yaml", ".yml")):
        return names_in_yaml(search, given, read_yaml(given))
    return read_names_file(search, given)
