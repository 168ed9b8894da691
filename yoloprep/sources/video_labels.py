"""Finding a video's labels: MOT's gt.txt, CVAT's XML, or YOLO text for each frame."""

import os
import re
from dataclasses import dataclass, field

from yoloprep.errors import DataError
from yoloprep.formats import cvat, mot
from yoloprep.formats.interface import MAX_COLLECTION_BYTES, MISSHAPEN, problem_of
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.image_names import is_video
from yoloprep.sources.recognising import glimpse
from yoloprep.sources.search import Search
from yoloprep.storage import files, pathnames
from yoloprep.storage.encoding import decode_text


@dataclass
class VideoLabels:
    """By the labels' own numbers for the frames."""

    label_format: str
    place: str  # the one file, or the folder of the many
    shares: dict[int, bytes] = field(default_factory=dict)
    own_files: dict[int, str] = field(default_factory=dict)
    no_objects: bytes | None = None  # the share of a frame that the one file does not mention
    first_frame: int | None = None  # where the format says
    labelled: range | None = None  # if only these frames were looked at
    facts: DatasetFacts = field(default_factory=DatasetFacts)

    @property
    def numbers(self) -> list[int]:
        return [*self.shares, *self.own_files]


def labels_of(search: Search, video: str) -> VideoLabels | None:
    folder, name = pathnames.split(video)
    stem = name.rpartition(".")[0]
    is_alone = sum(map(is_video, search.tree.listing(folder).visible_files)) == 1
    shared, own = _folders(search, folder, stem)
    if is_alone:
        own += shared
    wanted = search.settings.label_format
    candidates = [f"{each}/{stem}{suffix}" for each in shared for suffix in (".txt", ".xml")]
    candidates += [f"{each}/{name}" for each in own for name in ("gt/gt.txt", "gt.txt", "annotations.xml")]
    for path in (found for each in candidates for found in _in_any_case(search, each)):
        label_format = mot.FORMAT if path.lower().endswith(".txt") else cvat.FORMAT
        is_labels = path.lower().endswith("gt.txt") or label_format.recognises(glimpse(path))
        if is_labels and wanted in (None, label_format.name):
            search.read.add(path)
            return _read_one_file(path)
    for each in dict.fromkeys([*own, *shared]) if wanted in (None, "yolo") else []:
        if by_number := _numbered_files(search, each, stem, may_be_unnamed=each in own):
            search.read.update(by_number.values())
            return VideoLabels("yolo", each, own_files=by_number)
    return None


def _in_any_case(search: Search, path: str) -> list[str]:
    """The file, with its extension in small letters or in capitals."""
    return list(filter(search.tree.is_file, [path, path[:-4] + path[-4:].upper()]))


def _folders(search: Search, folder: str, stem: str) -> tuple[list[str], list[str]]:
    """Those that may hold the labels of all of a folder's videos, and those that are named after this one."""
    shared = [folder, *(f"{folder}/{name}" for name in ("labels", "annotations", "obj_train_data"))]
    before, found, after = f"{folder}/".rpartition("/videos/")
    if found:
        shared += [f"{before}/{name}/{after}".rstrip("/") for name in ("labels", "annotations")]
    if search.settings.labels:
        shared = [os.fspath(search.settings.labels)]
    shared = list(filter(search.tree.is_folder, shared))
    own = [f"{each}/{stem}{below}" for each in shared for below in ("", "/labels", "/obj_train_data")]
    return shared, list(filter(search.tree.is_folder, own))


def _read_one_file(path: str) -> VideoLabels:
    text = decode_text(files.read(path, MAX_COLLECTION_BYTES))
    try:
        if path.lower().endswith(".txt"):
            shares = mot.shares_by_frame(text)
            return VideoLabels("mot", path, shares, no_objects=b"", first_frame=0 if 0 in shares else 1)
        shares, labelled, facts = cvat.list_frames(text)
        return VideoLabels("cvat", path, shares, {}, cvat.NO_SHAPES, first_frame=0, labelled=labelled, facts=facts)
    except MISSHAPEN as error:
        line = getattr(error, "line", None)
        raise DataError(
            f"{path}{f':{line}' if line else ''} cannot be read: {problem_of(error)}. Correct it."
        ) from None


def _numbered_files(search: Search, folder: str, stem: str, may_be_unnamed: bool) -> dict[int, str]:
    """As clip_12.txt; or, where they can be no other video's, as frame_000012.txt and 12.txt."""
    lead = rf"(?:{re.escape(stem)}[-_. ]){'?' if may_be_unnamed else ''}(?:(?:frame|img|image)[-_ ]?)?"
    pattern = re.compile(rf"{lead}(\d{{1,9}})\.txt", re.IGNORECASE)
    by_number: dict[int, str] = {}
    for name in search.tree.listing(folder).visible_files:
        found = pattern.fullmatch(name)
        if found and by_number.setdefault(int(found[1]), f"{folder}/{name}") != f"{folder}/{name}":
            raise DataError(f"Both {by_number[int(found[1])]} and {name} label frame {int(found[1])}. Keep one.")
    return by_number
