"""Class names, from names files, and across sources."""

from collections.abc import Iterable

from yoloprep.errors import DataError
from yoloprep.formats.interface import encoding_findings
from yoloprep.model.facts import DatasetFacts
from yoloprep.settings import DROP, Settings
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.search import Search
from yoloprep.storage import files
from yoloprep.storage.encoding import decode
from yoloprep.storage.tree import is_hidden
from yoloprep.support.text import stripped_lines

MAX_NAMES_BYTES = 16 * 2**20


def is_names_file(name: str) -> bool:
    lower = name.lower()
    return lower == "classes.txt" or lower.endswith((".names", "_classes.txt", ".classes.txt", "_darknet.labels"))


def read_names_file(search: Search, path: str) -> list[str]:
    text, assumed_encoding = decode(files.read(path, MAX_NAMES_BYTES))
    names = "\n".join(stripped_lines(text)).strip().split("\n")
    search.adopt(path, encoding_findings(names, assumed_encoding))
    if "" in names and len(names) > 1:
        raise DataError(
            f"{path} has an empty line after {names[names.index('') - 1]!r}, which may or may not count as a class. "
            "Delete it, or write a name there."
        )
    return [name for name in names if name]


def agreed_names(candidates: Iterable[tuple[str, list[str]]]) -> list[str] | None:
    """The longest of several (file, names), if the others are its beginning: labelImg's lists grow as one labels."""
    ordered = sorted(candidates, key=lambda candidate: len(candidate[1]), reverse=True)
    if not ordered:
        return None
    longest_path, longest = ordered[0]
    for path, names in ordered[1:]:
        if names != longest[: len(names)]:
            raise DataError(f"{longest_path} and {path} name the classes differently. Say which is right with --names.")
    return longest or None


def names_in(search: Search, folders: Iterable[str]) -> list[str] | None:
    found = sorted(
        f"{folder}/{name}"
        for folder in folders
        for name in filter(is_names_file, search.tree.listing(folder).files)
        if not is_hidden(name)
    )
    return agreed_names((path, read_names_file(search, path)) for path in found)


def merged(datasets: dict[str, Dataset]) -> Dataset:
    """One dataset from several, by source. Labels that go by number need their sources to agree on the names."""
    named = [(source, dataset.names) for source, dataset in datasets.items() if dataset.names]
    if any(dataset.goes_by_number() for dataset in datasets.values() if dataset.names):
        names = agreed_names(named)
    else:
        names = list(dict.fromkeys(name for _, names in named for name in names)) or None
    stated = [dataset.facts for dataset in datasets.values()]
    whole = Dataset(
        {},
        DatasetFacts(
            names=names,
            kpt_shape=next((facts.kpt_shape for facts in stated if facts.kpt_shape), None),
            flip_idx=next((facts.flip_idx for facts in stated if facts.flip_idx), None),
            category_ids={name: number for facts in reversed(stated) for name, number in facts.category_ids.items()},
        ),
    )
    for dataset in datasets.values():
        for split, references in dataset.splits.items():
            whole.splits.setdefault(split, []).extend(references)
    return whole


def renamed(names: Iterable[str], settings: Settings) -> list[str]:
    """The classes that are left when labels that go by name are remapped."""
    remap = settings.class_map()
    return list(dict.fromkeys(remap.get(name, name) for name in names if remap.get(name) != DROP))
