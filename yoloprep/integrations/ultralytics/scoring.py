"""`save_json` with the source's own ids, and COCO's official scoring against its labels."""

import json
from pathlib import Path
from typing import Any

from ultralytics.models.yolo.detect import DetectionValidator

from yoloprep.insight.coco_ids import unique_ids
from yoloprep.insight.evaluation import coco_labels, source_ids
from yoloprep.integrations.ultralytics.replacing import replaced
from yoloprep.storage import files, pathnames
from yoloprep.training.dataset import ShardDataset

COCO_KEYPOINTS = 17  # the official scoring knows how precise these alone can be
_SOURCE_ID = "source_image_id"  # beside their `image_id`, by which their loggers find an image's predictions


class ScoringValidator(DetectionValidator):
    """They know COCO, LVIS and DOTA by the paths in a YAML. This serves caches and every other source."""

    class_map: list[Any]
    _truth: dict[str, Any] | None = None  # COCO's labels for these images, if the source has ids of its own

    def init_metrics(self, model: Any) -> None:
        super().init_metrics(model)
        they_know_it = self.is_coco or self.is_lvis or getattr(self, "is_dota", False)
        if they_know_it or self.args.single_cls or not self.args.save_json:
            return
        dataset = self.dataloader.dataset.shards
        if dataset.catalog.crops is not None:  # they score each tile by itself
            return
        ids = source_ids(dataset)
        unknown = [None] * (self.nc - len(ids.categories))  # the model may have more classes than the data
        self.class_map = unique_ids([*map(str, ids.categories), *unknown])
        if self.build_gdict:
            self.gdict["categories"] = [{"id": each} for each in self.class_map]
        if self._truth is None:
            self._truth = coco_labels(dataset) if ids.are_stated else _official_labels(dataset, self.args.task)

    def pred_to_json(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> None:
        first = len(self.jdict)
        super().pred_to_json(predn, pbatch)
        if self._truth:
            image_id = source_ids(self.dataloader.dataset.shards).images[pbatch["im_file"]]
            for result in self.jdict[first:]:
                result[_SOURCE_ID] = image_id

    def eval_json(self, stats: dict[str, Any]) -> Any:
        if not self._truth:
            return super().eval_json(stats)
        results = [dict(result) for result in self.jdict]
        for result in results:
            result["image_id"] = result.pop(_SOURCE_ID)
        if not self.training:
            files.write_atomic(pathnames.absolute(self.save_dir / "predictions.json"), json.dumps(results).encode())
        if self.args.task == "obb":
            return stats
        kinds = {"bbox": "Box"}
        if self.args.task == "segment":
            kinds["segm"] = "Mask"
        if self.args.task == "pose" and self.kpt_shape[0] == COCO_KEYPOINTS:
            kinds["keypoints"] = "Pose"
        with replaced(self, gdict=self._truth, is_coco=True):
            return self.coco_evaluate(stats, results, self._truth, list(kinds), list(kinds.values()))


def _official_labels(dataset: ShardDataset, task: str) -> dict[str, Any] | None:
    """In their layout of COCO, they lie beside the YOLO text, and have the crowds that it lacks."""
    folder = Path(dataset.im_files[0]).parent
    kind = "person_keypoints" if task == "pose" else "instances"
    path = folder.parent.parent / "annotations" / f"{kind}_{folder.name}.json"
    if folder.name != "val2017" or not path.is_file():
        return None
    labels = json.loads(path.read_bytes())
    ids = source_ids(dataset)
    images = {ids.images[each] for each in dataset.im_files}
    is_the_same_set = images <= {image["id"] for image in labels["images"]}
    if not is_the_same_set or sorted(category["id"] for category in labels["categories"]) != ids.categories:
        return None
    labels["images"] = [image for image in labels["images"] if image["id"] in images]
    labels["annotations"] = [each for each in labels["annotations"] if each["image_id"] in images]
    return dict(labels)
