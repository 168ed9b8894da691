"""Predictions as their files state them: COCO results, or a folder of YOLO text with confidences."""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from yoloprep.errors import DataError
from yoloprep.insight.suspects.prediction_rows import read_rows
from yoloprep.model.facts import SourceId
from yoloprep.settings import KptShape
from yoloprep.storage import files, pathnames
from yoloprep.storage.encoding import decode_text
from yoloprep.storage.tree import FileTree
from yoloprep.support.text import excerpt

MAX_JSON_BYTES = 2**31
RESULT = '{"image_id": 7, "category_id": 1, "bbox": [x, y, width, height], "score": 0.9}'


class StatedPredictions(NamedTuple):
    path: str
    in_pixels: bool  # as COCO results are, and then the images and the classes may have ids
    image_ids: list[SourceId]  # each once
    file_stems: list[str]  # for each of those: its file's, if that is stated, or else the id as text
    class_ids: list[SourceId]  # each once
    # By prediction
    images: np.ndarray  # places among the ids
    classes: np.ndarray
    boxes_xyxy: np.ndarray
    confidences: np.ndarray


class _Result(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]
    bbox: tuple[float, float, float, float] | None = None
    poly: tuple[float, float, float, float, float, float, float, float] | None = None  # of an oriented box
    file_name: str | None = None


@np.errstate(over="ignore", invalid="ignore")  # an absurd box ends with no area, and is counted as such
def read_predictions(path: str, kpt_shape: KptShape | None) -> StatedPredictions:
    """A run's folder will do for the predictions.json or the labels/ in it."""
    tree = FileTree()
    path = tree.as_listed(path)
    inner = [f"{path}/{name}" for name in ("predictions.json", "labels")]
    path = next((each for each in inner if tree.is_file(each) or tree.is_folder(each)), path)
    if tree.is_folder(path):
        return _read_folder(tree, path, kpt_shape)
    if not tree.is_file(path):
        raise DataError(f"{path} does not exist. Give a COCO results file, or a folder of YOLO text with confidences.")
    if path.lower().endswith(".txt"):
        raise DataError(f"{path} has the predictions of one image. Give its folder.")
    return _read_results(path)


def _read_results(path: str) -> StatedPredictions:
    try:
        results = msgspec.json.decode(decode_text(files.read(path, MAX_JSON_BYTES)), type=list[_Result], strict=False)
        boxes_xyxy = np.array([each.bbox or _hull_xywh(each) for each in results], np.float32).reshape(-1, 4)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"{path} is not COCO results: {error}. It must be a list of such as {RESULT}.") from None
    if not results:
        raise DataError(f"{path} holds no predictions. Run the model with a lower threshold of confidence.")
    boxes_xyxy[:, 2:] += boxes_xyxy[:, :2]
    images, image_numbers = _numbered([(each.image_id, each.file_name) for each in results])
    class_ids, class_numbers = _numbered([each.category_id for each in results])
    stems = [pathnames.stem(name.replace("\\", "/")) if name else str(id) for id, name in images]
    confidences = np.array([each.score for each in results], np.float32)
    image_ids = [id for id, _ in images]
    return StatedPredictions(
        path, True, image_ids, stems, class_ids, image_numbers, class_numbers, boxes_xyxy, confidences
    )


def _hull_xywh(result: _Result) -> tuple[float, float, float, float]:
    if result.poly is None:
        raise ValueError(f"a result for image {excerpt(str(result.image_id))} has no bbox")
    x, y = result.poly[::2], result.poly[1::2]
    return min(x), min(y), max(x) - min(x), max(y) - min(y)


def _numbered(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Each value once, and the place of each among those."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), np.fromiter(map(places.get, values), np.int64, len(values))


def _read_folder(tree: FileTree, folder: str, kpt_shape: KptShape | None) -> StatedPredictions:
    names = tree.listing(folder).visible_files
    paths = [f"{folder}/{name}" for name in names if name.lower().endswith(".txt") and name.lower() != "classes.txt"]
    parts = list(read_rows(paths, kpt_shape))
    if not parts:
        raise DataError(f"{folder} holds no predictions. Ultralytics writes them with save_txt=True save_conf=True.")
    images, classes, boxes_xyxy, confidences = map(np.concatenate, zip(*parts, strict=True))
    class_ids, class_numbers = np.unique(classes, return_inverse=True)
    stems = list(map(pathnames.stem, paths))
    return StatedPredictions(
        folder, False, list(stems), stems, class_ids.tolist(), images, class_numbers, boxes_xyxy, confidences
    )
