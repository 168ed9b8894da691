"""Reading one source, whether it is a folder or a file."""

from yoloprep.errors import DataError
from yoloprep.model.image_names import is_image, is_video
from yoloprep.settings import Settings
from yoloprep.sources.data_yaml import has_names_alone, stated_in_yaml
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.descriptions import READERS, read_description
from yoloprep.sources.lists import read_list
from yoloprep.sources.nearby_names import name_classes, name_classes_if_sure
from yoloprep.sources.search import Search
from yoloprep.sources.survey import read_folder
from yoloprep.sources.videos import read_videos
from yoloprep.storage import pathnames
from yoloprep.storage.tree import FileTree

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
KINDS = "a dataset's folder, a data.yaml, a list of images, an annotation file or a video"


def read_source(tree: FileTree, source: str, settings: Settings) -> tuple[Dataset, Search]:
    tree.refuse_dead_link(source)
    if tree.is_folder(source):
        search = Search(tree, source, settings)
        dataset = read_folder(search)
    elif tree.is_file(source):
        search = Search(tree, _root_of(source), settings)
        dataset = _read_file(search, source)
    else:
        raise DataError(f"{source} does not exist. Give {KINDS}.")
    if dataset.goes_by_number() and not dataset.names:
        if settings.names:
            name_classes_if_sure(search, dataset)
        else:
            name_classes(search, dataset, is_searched=tree.is_folder(source))
    return dataset, search


def _root_of(file: str) -> str:
    folder = pathnames.dirname(file)
    in_annotations = pathnames.basename(folder).lower() == "annotations" and not file.lower().endswith(tuple(READERS))
    return pathnames.dirname(folder) if in_annotations else folder


def _read_file(search: Search, path: str) -> Dataset:
    if is_image(path) or path.lower().endswith(ARCHIVES):
        raise DataError(f"{path} is not a dataset. Give {KINDS}, and unpack an archive first.")
    if is_video(path):
        return read_videos(search, [path], "train")
    if has_names_alone(path):
        dataset = read_folder(search)
        stated_in_yaml(search, path, dataset)
        return dataset
    return read_description(search, path) if path.lower().endswith(tuple(READERS)) else read_list(search, path)
