"""YOLO's layout: images/, labels/ and a data.yaml. A row holds one shape, so it gets the one that the task needs."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.formats.yolo import label_text
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.outlines import box_corners, clipped
from yoloprep.insight.output.writing import Sample, Written, write_image
from yoloprep.insight.reading import polygon_parts_of
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.instances import POINTS, joined_parts
from yoloprep.model.pixel_format import RGB
from yoloprep.settings import KptShape
from yoloprep.sources.data_yaml import VAL_IS_TRAIN
from yoloprep.storage import files
from yoloprep.storage.yaml_file import write_yaml

WHOLE_IMAGE = 0.0, 0.0, 1.0, 1.0
OVERHANG = 0.01  # past this, Ultralytics takes a label for corrupt
HIDDEN_2D = -0.005  # a keypoint with no visibility is hidden by being negative
SAME_BOX_PX = 0.02
MISFIT_PX = 1.0


class YoloLayout:
    def __init__(self, folder: str, facts: DatasetFacts, all_outlines: bool, may_link: bool) -> None:
        """With `all_outlines`, a detection set keeps its polygons even where that changes a box."""
        self.folder = folder
        self._facts = facts
        self._all_outlines = all_outlines or facts.task in ("segment", "obb")
        self._may_link = may_link

    def write(self, sample: Sample) -> Written:
        row = sample.row
        left_out = Counter(crowds=len(row["crowds"]))
        text = label_text(row["classes"], self._coordinates(sample, left_out))
        files.write_new(f"{self.folder}/labels/{row['split']}/{sample.stem}.txt", text.encode())
        return Written(left_out, write_image(self.folder, sample, self._may_link))

    def _coordinates(self, sample: Sample, left_out: Counter[str]) -> list[list[float]]:
        """Each object's numbers after its class. Trainers take no file that mixes boxes with polygons."""
        row = sample.row
        boxes_xyxy = np.reshape(row["boxes_xyxy"], (-1, 4))
        boxes_xywh = centres_of(boxes_xyxy).tolist()
        outlined = sum(map(bool, row["polygons"]))
        kpt_shape = self._facts.keypoints
        if kpt_shape:
            left_out["polygons"] += outlined
            points = (_keypoints(stated, kpt_shape, left_out) for stated in row["keypoints"])
            return [box + own for box, own in zip(boxes_xywh, points, strict=True)]
        if not len(boxes_xyxy) or not (outlined or self._facts.task == "obb"):
            return list(boxes_xywh)

        outlines = [self._outline(sample, at) for at in range(len(boxes_xyxy))]
        hulls = np.array([[*points.min(axis=0), *points.max(axis=0)] for points in outlines]).clip(0, 1)
        misfits_px = (np.abs(hulls - boxes_xyxy) * ([row["original_width"], row["original_height"]] * 2)).max(axis=1)
        if not self._all_outlines and (outlined < len(outlines) or misfits_px.max() > SAME_BOX_PX):
            left_out["polygons"] += outlined
            return list(boxes_xywh)
        left_out["boxes"] += int((misfits_px > MISFIT_PX).sum())
        return [points.ravel().tolist() for points in outlines]

    def _outline(self, sample: Sample, at: int) -> np.ndarray:
        row = sample.row
        parts = polygon_parts_of(row["polygons"][at], row["polygon_parts"][at]) or [box_corners(row["boxes_xyxy"][at])]
        bounds = row["boxes_xyxy"][at] if sample.was_repaired else WHOLE_IMAGE  # its box ends where its pixels do
        if self._facts.task == "obb" and len(parts[0]) == 4:
            corners = parts[0]
            return corners if _is_allowed(corners) and not sample.was_repaired else corners.clip(bounds[:2], bounds[2:])
        parts = [clipped(part, bounds) for part in parts]
        if len(parts) == 1:
            return parts[0]
        polygons, _ = joined_parts(pa.array([[part.ravel() for part in parts]], pa.list_(POINTS)))
        return np.asarray(polygons.flatten()).reshape(-1, 2)

    def finish(self, splits: list[str], records: list[None]) -> None:
        facts = self._facts
        document: dict[str, Any] = {"train": None, "val": None} | {name: f"images/{name}" for name in splits}
        if "train" in splits and "val" not in splits:  # trainers do not start without a val
            document |= {"val": document["train"], VAL_IS_TRAIN: True}
        if facts.task:
            document["task"] = facts.task
        if facts.channels not in (None, RGB):
            document["channels"] = facts.channels
        document["names"] = dict(enumerate(facts.names or []))
        if facts.keypoints:
            document["kpt_shape"] = list(facts.keypoints)
            if facts.flip_idx:
                document["flip_idx"] = facts.flip_idx
            if facts.keypoint_names:
                document["kpt_names"] = {number: list(facts.keypoint_names) for number in document["names"]}
        write_yaml(f"{self.folder}/data.yaml", document)


def _is_allowed(corners: np.ndarray) -> bool:
    """Cutting an oriented box turns it, so its corners stay outside the image if trainers let them."""
    low = corners.min(axis=0)
    high = corners.max(axis=0)
    box_xywh = np.concatenate([(low + high) / 2, high - low])
    return bool(box_xywh.min() >= 0 and box_xywh.max() < 1 + OVERHANG)


def _keypoints(stated: list[float], kpt_shape: KptShape, left_out: Counter[str]) -> list[float]:
    count, dimensions = kpt_shape
    points = np.array(stated or [0.0] * 3 * count).reshape(-1, 3)
    is_outside = (np.abs(points[:, :2] - 0.5) >= 0.5 + OVERHANG).any(axis=1)
    left_out["keypoints"] += int(np.count_nonzero(points[is_outside, 2]))
    points[is_outside] = 0 if dimensions == 3 else HIDDEN_2D
    return list(points[:, :dimensions].ravel().tolist())
