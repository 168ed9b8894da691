"""From what the user gave to one checked Dataset."""

import os
from collections.abc import Sequence
from typing import cast

from yoloprep.errors import DataError
from yoloprep.settings import SPLITS, Settings, parse_kpt_shape
from yoloprep.sources.data_yaml import names_in_yaml
from yoloprep.sources.dataset import Dataset, Reference
from yoloprep.sources.detect import read_source
from yoloprep.sources.entries import no_images
from yoloprep.sources.names import merged, read_names_file, renamed
from yoloprep.sources.pairing import report_strays
from yoloprep.sources.search import Search
from yoloprep.storage.tree import FileTree
from yoloprep.storage.yaml_file import read_yaml


def open_dataset(tree: FileTree, source: str | None, settings: Settings) -> Dataset:
    """Each split comes sorted by path, with no image twice."""
    for name in ("labels", "images"):
        if (folder := getattr(settings, name)) and not tree.is_folder(folder):
            tree.refuse_dead_link(folder)
            raise DataError(f"{folder}, given as --{name}, is not a folder.")
    given: list[tuple[str | None, str]] = [(None, source)] if source else []
    given += [(split, path) for split in SPLITS for path in settings.sources_of(split)]
    sources = dict.fromkeys((None, *SPLITS)) | dict(given)
    whole, datasets = Search(tree, "/", settings), {}
    for split, path in given:
        dataset, search = read_source(tree, path, settings)
        if split:
            chosen = dataset.splits.get(split) or [each for part in dataset.splits.values() for each in part]
            if not chosen and len(settings.sources_of(split)) > 1:
                raise no_images(f"{path}, given as --{split},")
            dataset.splits = {split: chosen}
        else:  # --val and the like replace the source's own
            dataset.splits = {name: part for name, part in dataset.splits.items() if not sources[name]}
        datasets[f"{path} ({split})" if split else path] = dataset
        whole.findings += [each for each in search.findings if split or not (each.split and sources[each.split])]
        for key, folders in search.paired_folders.items():
            whole.paired_folders.setdefault(key, set()).update(folders)

    dataset = merged(datasets)
    dataset.splits = _present_splits(whole, dataset, sources)
    _check_guesses(whole, dataset)
    dataset.splits = {split: _without_repeats(whole, split, part) for split, part in dataset.splits.items()}
    report_strays(whole, [reference for part in dataset.splits.values() for reference in part])
    if settings.names:
        dataset.state(names=_given_names(whole))
    elif dataset.names and not dataset.goes_by_number():
        dataset.state(names=renamed(dataset.names, settings))
    dataset.state(kpt_shape=parse_kpt_shape(settings.kpt_shape) or dataset.facts.kpt_shape)
    dataset.findings = whole.findings
    return dataset


def _present_splits(
    search: Search, dataset: Dataset, sources: dict[str | None, str | None]
) -> dict[str, list[Reference]]:
    present = {split: dataset.splits[split] for split in SPLITS if dataset.splits.get(split)}
    where = sources["train"] or sources[None]
    if not present or (where and "train" not in present):
        found = f"only images for {' and '.join(present)}; pass those as --val or --test" if present else "no images"
        raise DataError(f"{where or sources['val'] or sources['test']} has nothing to train on: it holds {found}.")
    for split in dataset.splits.keys() - present.keys():
        search.note("split-missing", str(sources[split] or sources[None]), f"{split} has no images", split=split)
    return present


def _check_guesses(search: Search, dataset: Dataset) -> None:
    """Paths that differ as written must not be guessed onto one file."""
    guessed = [each for part in dataset.splits.values() for each in part if each.guessed_from]
    if not guessed:
        return
    seen: dict[str, tuple[str, str]] = {}
    for split, part in dataset.splits.items():
        for reference in part:
            written = (reference.guessed_from or reference.image).replace("\\", "/")
            other_split, other = seen.setdefault(reference.image, (split, written))
            if other.casefold() != written.casefold():
                raise DataError(
                    f"{other} ({other_split}) and {written} ({split}) would both be taken to mean {reference.image}. "
                    "Correct the paths, or give the folder of images as the source."
                )
    search.note(
        "paths-reanchored", guessed[0].image, f"for {guessed[0].guessed_from}, and so for {len(guessed):,} in all"
    )


def _without_repeats(search: Search, split: str, references: list[Reference]) -> list[Reference]:
    kept: dict[bytes, Reference] = {}
    for reference in references:
        key = os.fsencode(reference.image)
        first = kept.get(key)
        if first is None:
            kept[key] = reference
        elif first.label_data != reference.label_data:
            raise DataError(
                f"{reference.image} is labelled twice, differently, in {first.label} and {reference.label}. Keep one."
            )
        else:
            search.note("image-duplicate", reference.image, split=split)
    return [kept[key] for key in sorted(kept)]


def _given_names(search: Search) -> list[str] | None:
    given = search.settings.names
    if not isinstance(given, str):
        return list(cast(Sequence[str], given))
    if not search.tree.is_file(given):
        raise DataError(f"{given}, given as --names, does not exist.")
    if given.lower().endswith((".yaml", ".yml")):
        return names_in_yaml(search, given, read_yaml(given))
    return read_names_file(search, given)
