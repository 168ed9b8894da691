"""A folder's data.yaml or obj.data, among files of the same suffixes that are something else."""

import re

from yoloprep.errors import DataError
from yoloprep.sources.darknet import read_darknet
from yoloprep.sources.data_yaml import read_data_yaml
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.entries import TrainNotFound
from yoloprep.sources.recognising import glimpse
from yoloprep.sources.references import References
from yoloprep.sources.search import Search
from yoloprep.storage import pathnames

READERS = {".yaml": read_data_yaml, ".yml": read_data_yaml, ".data": read_darknet}
USUAL_NAMES = ("data.yaml", "dataset.yaml", "obj.data")
# At the top level, and with a value that could be a path. A training run's args.yaml and a site's menu have none.
_TRAIN_KEY = re.compile(r"""^["']?train(ing)?["']?\s*[:=](?!\s*\n\s+[\w-]+:\s)""", re.MULTILINE | re.IGNORECASE)
_INDENTED = re.compile(r"^[ \t]+", re.MULTILINE)


def read_description(search: Search, path: str) -> Dataset:
    return READERS[pathnames.splitext(path)[1].lower()](search, path)


def described_dataset(search: Search) -> tuple[Dataset | None, list[DataError]]:
    """What the shallowest description that works gives, and why each one before it did not work."""
    stale: list[DataError] = []
    for suffixes in ((".yaml", ".yml"), (".data",)):
        paths = [path for path in search.paths_ending(*suffixes) if _describes_splits(path)]
        for depth in sorted({path.count("/") for path in paths}):
            peers = [path for path in paths if path.count("/") == depth]
            usual = [path for path in peers if pathnames.basename(path) in USUAL_NAMES]
            for candidates in (usual, [path for path in peers if path not in usual]):
                dataset = _the_one(search, candidates, stale)
                if dataset:
                    return dataset, stale
    return None, stale


def _describes_splits(path: str) -> bool:
    text = glimpse(path)
    if path.lower().endswith(".data") or not re.search(r"^[^\s#]", text, re.MULTILINE):
        text = _INDENTED.sub("", text)
    is_usual = pathnames.basename(path) == "data.yaml"
    return bool(_TRAIN_KEY.search(text) or (is_usual and re.search(r"^\W*(train|val|valid)\b", text, re.M | re.I)))


def _the_one(search: Search, paths: list[str], stale: list[DataError]) -> Dataset | None:
    working = []
    for path in paths:
        attempt = search.attempt()
        try:
            dataset = read_description(attempt, path)
            _refuse_a_stock_file(path, dataset)
        except DataError as error:
            if not isinstance(error, TrainNotFound) and _is_surely_a_datasets(path):
                raise
            if path in (f"{search.root}/data.yaml", f"{search.root}/dataset.yaml"):
                raise  # this is the dataset's own, and its drive may not be mounted
            stale.append(error)
            search.note("description-stale", path)
            continue
        working.append((path, dataset, attempt))
        if len(working) > 1:
            raise DataError(f"{search.root} holds both {working[0][0]} and {path}. Give one as the source.")
    if not working:
        return None
    _, dataset, attempt = working[0]
    search.accept(attempt)
    return dataset


def _is_surely_a_datasets(path: str) -> bool:
    """A program's settings can have a `train` too."""
    has_classes = re.search(r"^\W*(names|nc)\b", glimpse(path), re.MULTILINE)
    return bool(has_classes) or path.lower().endswith((".data", *USUAL_NAMES))


def _refuse_a_stock_file(path: str, dataset: Dataset) -> None:
    """A trainer's own coco8.yaml has an images/train too, and would name any dataset's classes."""
    train = dataset.splits.get("train", References())
    is_guessed = (train.has("guessed_from") | train.has("places_tried")).all()
    if is_guessed and re.search(r"^download\s*:", glimpse(path), re.MULTILINE):
        raise TrainNotFound(f"{path} describes a dataset that has not been downloaded. Give the folder of images.")
