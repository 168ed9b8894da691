"""Class names, from names files, and across sources."""

from collections.abc import Iterable

from yoloprep.errors import DataError
from yoloprep.formats.interface import encoding_findings
from yoloprep.model.facts import DatasetFacts
from yoloprep.settings import DROP, Settings
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.storage import files
from yoloprep.storage.encoding import decode
from yoloprep.support.text import stripped_lines

MAX_NAMES_BYTES = 16 * 2**20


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


def agreed_names(candidates: Iterable[tuple[str, list[str]]]) -> tuple[str | None, list[str] | None]:
    """The longest of several (file, names), if the others are its beginning: labelImg's lists grow as one labels."""
    ordered = sorted(candidates, key=lambda candidate: len(candidate[1]), reverse=True)
    if not ordered or not ordered[0][1]:
        return None, None
    longest_path, longest = ordered[0]
    for path, names in ordered[1:]:
        if names != longest[: len(names)]:
            raise DataError(
                f"{longest_path} and {path} name the classes differently. If they are of two datasets, give each as a "
                "source of its own. Otherwise say which is right with --names."
            )
    return longest_path, longest


def merged(parts: list[tuple[str, Dataset]]) -> Dataset:
    """One source's dataset from its parts, each beside the file or the folder that gave it."""
    whole = joined(parts)
    whole.names_from, names = _merged_names(parts)
    whole.state(names=names)
    return whole


def joined(parts: list[tuple[str, Dataset]]) -> Dataset:
    """As `merged`, with no class names."""
    stated = [dataset.facts for _, dataset in parts]
    tasks = {each.task for each in stated}
    facts = DatasetFacts(
        task=tasks.pop() if len(tasks) == 1 else None,
        kpt_shape=next((each.kpt_shape for each in stated if each.kpt_shape), None),
        flip_idx=next((each.flip_idx for each in stated if each.flip_idx), None),
        channels=next((each.channels for each in stated if each.channels), None),
        category_ids={name: number for each in reversed(stated) for name, number in each.category_ids.items()},
        keypoint_names=list(dict.fromkeys(name for each in stated for name in each.keypoint_names or [])) or None,
    )
    whole = Dataset({}, facts)
    for split in dict.fromkeys(split for _, dataset in parts for split in dataset.splits):
        having = [dataset for _, dataset in parts if split in dataset.splits]
        places = [place for dataset in having for place in dataset.splits_from.get(split, [])]
        whole.add(split, References.joined(dataset.splits[split] for dataset in having), *places)
    return whole


def _merged_names(parts: list[tuple[str, Dataset]]) -> tuple[str | None, list[str] | None]:
    """Labels that go by number need their sources to agree on the names. Others add theirs."""
    named = [(dataset.names_from or source, dataset) for source, dataset in parts if dataset.names]
    by_number = [(place, dataset.names or []) for place, dataset in named if dataset.goes_by_number()]
    names_from, names = agreed_names(by_number)
    if not named or (not by_number and any(dataset.goes_by_number() for _, dataset in parts)):
        return None, None  # another source's order would be a guess
    stated = [name for _, dataset in named for name in dataset.names or []]
    known = set(names or [])
    return names_from or named[0][0], [*(names or []), *dict.fromkeys(name for name in stated if name not in known)]


def renamed(names: Iterable[str], settings: Settings) -> list[str]:
    """The classes that are left when labels that go by name are remapped."""
    remap = settings.class_map()
    return list(dict.fromkeys(remap.get(name, name) for name in names if remap.get(name) != DROP))
