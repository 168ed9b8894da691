"""COCO's layout: images/SPLIT/ and annotations/instances_SPLIT.json. It has a place for every label."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np

from yoloprep.formats.coco import OwnFacts
from yoloprep.geometry.masks import Mask
from yoloprep.insight.coco_ids import category_ids, unique_ids
from yoloprep.insight.output.writing import Sample, Written, write_image
from yoloprep.insight.reading import Row, polygon_parts_of
from yoloprep.model.facts import DatasetFacts, SourceId
from yoloprep.storage import files

DECIMALS = 3  # of a pixel


class _Image(NamedTuple):
    """Its ids are the source's. They are settled when the whole split is known."""

    split: str
    image_id: str | None
    entry: dict[str, Any]
    object_ids: list[str | None]
    annotations: list[bytes]  # as JSON, which takes a tenth of the memory


class CocoLayout:
    def __init__(self, folder: str, facts: DatasetFacts) -> None:
        self.folder = folder
        self._facts = facts
        self._names = facts.names or []
        self._category_ids = category_ids(self._names, facts.category_ids)

    def write(self, sample: Sample) -> Written:
        row = sample.row
        file = write_image(self.folder, sample, may_link=False)
        height, width = sample.image.size_hw
        entry = {"file_name": file.rpartition("/")[2], "width": width, "height": height}
        keypoint_count = self._facts.keypoints[0] if self._facts.keypoints else 0
        described = annotations_of(row, self._category_ids, keypoint_count, (height, width))
        annotations = list(map(msgspec.json.encode, described))
        object_ids = [*row["object_ids"], *(crowd["object_id"] for crowd in row["crowds"])]
        return Written(Counter(), file, _Image(row["split"], row["image_id"], entry, object_ids, annotations))

    def finish(self, splits: list[str], records: list[_Image]) -> None:
        for split in splits:
            document = self._document(split, [image for image in records if image.split == split])
            files.write_atomic(f"{self.folder}/annotations/instances_{split}.json", document)

    def _document(self, split: str, images: list[_Image]) -> bytes:
        images = sorted(images, key=lambda image: image.entry["file_name"])
        image_ids = unique_ids([image.image_id for image in images])
        object_ids = iter(unique_ids([each for image in images for each in image.object_ids]))
        annotations = [
            _joined({"id": next(object_ids), "image_id": image_id}, annotation)
            for image, image_id in zip(images, image_ids, strict=True)
            for annotation in image.annotations
        ]
        facts = self._facts
        own_facts = {
            "names": self._names,
            "task": facts.task,
            "kpt_shape": facts.keypoints,
            "flip_idx": facts.flip_idx,
            "channels": facts.channels,
        }
        document = {
            "info": {"description": split},
            "yoloprep": msgspec.convert(own_facts, OwnFacts),
            "images": [{"id": image_id} | image.entry for image, image_id in zip(images, image_ids, strict=True)],
            "annotations": annotations,
            "categories": list(map(self._category, self._category_ids, self._names)),
        }
        return msgspec.json.encode(document)

    def _category(self, category_id: SourceId, name: str) -> dict[str, Any]:
        category: dict[str, Any] = {"id": category_id, "name": name}
        if self._facts.keypoints:
            unnamed = [""] * self._facts.keypoints[0]
            category |= {"keypoints": self._facts.keypoint_names or unnamed, "skeleton": []}
        return category


def annotations_of(
    row: Row, category_ids: Sequence[SourceId], keypoint_count: int, size_hw: tuple[int, int]
) -> list[dict[str, Any]]:
    """Of an image's objects and then its crowds, without their own and their image's ids."""
    objects = [*_objects_of(row), *row["crowds"]]
    return [_annotation(each, category_ids[each["class"]], keypoint_count, *size_hw) for each in objects]


def _annotation(stated: Row, category_id: SourceId, keypoint_count: int, height: int, width: int) -> dict[str, Any]:
    corners = np.reshape(stated["box_xyxy"], (2, 2)) * (width, height)
    size_wh = corners[1] - corners[0]
    parts = [part * (width, height) for part in polygon_parts_of(stated["polygon"], stated["polygon_parts"])]
    segmentation: Any = list(map(_rounded, parts))
    area = sum(cv2.contourArea(part.astype(np.float32)) for part in parts) if parts else size_wh.prod()
    if stated["mask"]:
        mask = Mask(**stated["mask"]).resized(height, width)
        segmentation = mask.as_coco()
        area = mask.area()
    annotation = {
        "category_id": category_id,
        "bbox": _rounded(np.concatenate([corners[0], size_wh])),
        "area": round(float(area), DECIMALS),
        "iscrowd": int("keypoints" not in stated),
        "segmentation": segmentation,
    }
    if keypoint_count:
        points = np.reshape(stated.get("keypoints") or [0.0] * 3 * keypoint_count, (-1, 3))
        annotation["keypoints"] = _rounded(points * (width, height, 1))
        annotation["num_keypoints"] = int(np.count_nonzero(points[:, 2]))
    return annotation


def _objects_of(row: Row) -> list[Row]:
    """In the form that the index gives its crowds. Only these have keypoints, which tells the two apart."""
    columns = {
        "class": "classes",
        "box_xyxy": "boxes_xyxy",
        "polygon": "polygons",
        "polygon_parts": "polygon_parts",
        "mask": "masks",
        "keypoints": "keypoints",
    }
    return [{field: row[column][at] for field, column in columns.items()} for at in range(len(row["classes"]))]


def _rounded(values: np.ndarray) -> list[float]:
    return [int(value) if value.is_integer() else value for value in values.round(DECIMALS).ravel().tolist()]


def _joined(first: dict[str, Any], second: bytes) -> msgspec.Raw:
    """One JSON object from two."""
    return msgspec.Raw(msgspec.json.encode(first)[:-1] + b"," + second[1:])
