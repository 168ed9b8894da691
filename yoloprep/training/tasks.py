"""What a task needs of a cache, and the shapes that it adds to a batch."""

from dataclasses import dataclass, replace

import numpy as np

from yoloprep.augment import execute
from yoloprep.augment.settings import Augment
from yoloprep.cache.catalog import Catalog
from yoloprep.cache.locks import HeldVersion
from yoloprep.errors import DataError, UsageError, require_whole, warn
from yoloprep.model.facts import Task, is_permutation
from yoloprep.settings import TASKS
from yoloprep.support.text import counted

FIELDS = {"segment": "masks", "pose": "keypoints", "obb": "rotated_boxes"}  # of a batch
MASK_RULES = ("centres", "ultralytics")
MAX_MASK_RATIO = 16  # no frame is smaller
MAX_ROWS_IN_A_MAP = 2**15 - 1


@dataclass(frozen=True)
class TargetFormat:
    task: Task = "detect"
    mask_ratio: int = 4
    overlap_mask: bool = True
    mask_rule: str = "centres"
    keypoint_count: int = 0
    flip_idx: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise UsageError(f"task must be one of {', '.join(TASKS)}, not {self.task!r}.")
        require_whole("mask_ratio", self.mask_ratio, 1, MAX_MASK_RATIO)
        if self.mask_rule not in MASK_RULES:
            raise UsageError(f"mask_rule must be {' or '.join(MASK_RULES)}, not {self.mask_rule!r}.")

    @property
    def field(self) -> str | None:
        return FIELDS.get(self.task)

    @property
    def has_mask_maps(self) -> bool:
        """Whether the shapes go by sample, and not by row of the targets."""
        return self.task == "segment" and bool(self.overlap_mask)

    def for_caches(self, versions: list[HeldVersion]) -> TargetFormat:
        """With their keypoints, if the task needs them."""
        if self.task != "pose":
            return self
        counts = set()
        for version in versions:
            if not version.manifest.settings.kpt_shape:
                raise DataError(
                    f"{version.cache} has no keypoints, so it cannot serve the task pose. If its label rows have "
                    "some, build it with --kpt-shape."
                )
            counts.add(version.manifest.settings.kpt_shape[0])
        flips = {tuple(version.manifest.flip_idx) for version in versions if version.manifest.flip_idx}
        if len(counts) > 1 or len(flips) > 1:
            raise DataError("The caches have other keypoints: their kpt_shape or flip_idx differs. Load each alone.")
        count = counts.pop()
        return replace(
            self, keypoint_count=count, flip_idx=next((each for each in flips if is_permutation(each, count)), None)
        )

    def require_served(self, catalog: Catalog, versions: list[HeldVersion]) -> None:
        instances = catalog.instances
        point_counts = np.diff(instances.point_starts)
        if self.task == "segment":
            remedy = "Build it with --task segment to leave out their images."
            _refuse(catalog, self.task, point_counts == 0, "no outline", remedy if point_counts.any() else "")
        elif self.task == "obb":
            _refuse(catalog, self.task, ~np.isin(point_counts, (0, 4)), "a polygon of other than four corners", "")
            if any(version.manifest.task != "obb" for version in versions):
                remedy = "If those are simply not turned, build it with --task obb."
                _refuse(catalog, self.task, point_counts == 0, "a plain box", remedy if point_counts.any() else "")
        elif self.task == "pose" and not instances.keypoints.any():
            _refuse(catalog, self.task, np.ones(len(point_counts), bool), "no keypoints", "")

    def fitting(self, augment: Augment | None, catalog: Catalog) -> Augment | None:
        """Without what the labels do not allow."""
        if augment and augment.copy_paste and not len(catalog.instances.points_xy):
            warn("copy_paste needs outlines, and these labels have none, so nothing is pasted.")
            augment = replace(augment, copy_paste=0)
        if augment and self.task == "pose" and not self.flip_idx:
            pasted = 0 if augment.copy_paste_mode == "flip" else augment.copy_paste
            unmirrored = replace(augment, fliplr=0, flipud=0, copy_paste=pasted)
            if unmirrored != augment:
                warn("Flips are off, since the cache has no flip_idx. Put it in data.yaml, and build again.")
            return unmirrored
        return augment

    def execute(self, work: execute.Work) -> tuple[np.ndarray, np.ndarray | None]:
        """Renders the images. Gives the targets, and the task's shapes."""
        if self.task == "detect":
            return execute.with_boxes(work), None
        if self.task == "obb":
            return execute.with_rotated_boxes(work)
        if self.task == "pose":
            return execute.with_keypoints(work, np.array(self.flip_idx or range(self.keypoint_count), np.int64))
        with_masks = execute.with_mask_maps if self.overlap_mask else execute.with_masks
        targets, masks = with_masks(work, int(self.mask_ratio), self.mask_rule == "ultralytics")
        might_overflow = self.overlap_mask and len(targets) > MAX_ROWS_IN_A_MAP
        if might_overflow and np.bincount(targets[:, 0].astype(int)).max() > MAX_ROWS_IN_A_MAP:
            raise DataError(
                f"A sample has over {MAX_ROWS_IN_A_MAP:,} objects, which one map cannot number. Tile its image."
            )
        return targets, masks


def _refuse(catalog: Catalog, task: str, is_faulty: np.ndarray, fault: str, remedy: str) -> None:
    if not is_faulty.any():
        return
    example = catalog.paths[int(catalog.instances.samples()[is_faulty.argmax()])]
    share = f"{int(is_faulty.sum()):,} of {counted(len(is_faulty), 'object')}"
    raise DataError(
        f"These labels cannot serve the task {task}: {share} have {fault}, as in\n  {example}\n"
        f"{remedy or 'Choose the task that yoloprep info shows.'}"
    )
