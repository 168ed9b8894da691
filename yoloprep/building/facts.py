"""Settling what holds for the whole dataset, from what its source states and what its labels show."""

from dataclasses import replace

from yoloprep.building.classes import ClassMap
from yoloprep.building.label_stats import LabelStats
from yoloprep.building.tasks import flip_idx_of, task_of
from yoloprep.errors import DataError
from yoloprep.model.facts import DatasetFacts, SourceId
from yoloprep.settings import Settings
from yoloprep.sources.names import renamed
from yoloprep.support.text import natural_key

POSE_LIKE_SHARE = 0.8  # of polygons, past which they are no coincidence
MAX_NAMED_KEYPOINTS = 1000  # every object with a point stores them all


def settle_facts(stated: DatasetFacts, stats: LabelStats, settings: Settings) -> DatasetFacts:
    are_polygons = stated.task and settings.task not in ("detect", "pose")  # those say nothing of the rows
    if stated.kpt_shape is None and not are_polygons:
        _refuse_unstated_keypoints(stats)
    facts = _with_named_keypoints(stated, stats)
    task = task_of(facts, stats, settings.task)
    facts = replace(
        facts,
        names=_all_names(stated, stats, settings),
        sources=[replace(source, adds_names=False) for source in stated.sources],
        task=task,
        flip_idx=flip_idx_of(facts),
        is_mostly_outlined=task == "detect" != stated.task and 2 * stats.outlined > stats.instances,
        # Scores are not all whole, and ids are not all 1.
        has_track_ids=stats.whole_extras == stats.extras > max(stats.extras_of_one, 1),
    )
    return replace(facts, category_ids=_category_ids(facts, settings))


def _category_ids(facts: DatasetFacts, settings: Settings) -> dict[str, SourceId]:
    """A class has the id of its own name, or else of one that became it. No two classes have one id."""
    names = facts.names or []
    offers = []
    for source, class_map in zip(facts.sources, ClassMap(facts, settings).sources, strict=True):
        for own_name, category_id in source.category_ids.items():
            number = class_map.known_class(own_name)
            if number >= 0:
                offers.append((names[number] != own_name, names[number], category_id))
    ids: dict[str, SourceId] = {}
    taken = set()
    for _, name, category_id in sorted(offers, key=lambda offer: offer[0]):
        if name not in ids and category_id not in taken:
            ids[name] = category_id
            taken.add(category_id)
    return {name: ids[name] for name in names if name in ids}


def _with_named_keypoints(stated: DatasetFacts, stats: LabelStats) -> DatasetFacts:
    """In the order that the source gives, and else sorted, with 2 before 10."""
    if not stats.keypoint_names:
        do_fit = stated.keypoints and len(stated.keypoint_names or []) == stated.keypoints[0]
        return stated if do_fit else replace(stated, keypoint_names=None)
    known = stated.keypoint_names or []
    others = sorted(stats.keypoint_names - set(known), key=natural_key)
    if len(known) + len(others) > MAX_NAMED_KEYPOINTS:
        raise DataError(
            f"The labels' points have over {MAX_NAMED_KEYPOINTS:,} names. Name each after its place on the object."
        )
    return replace(stated, keypoint_names=[*known, *others], kpt_shape=(len(known) + len(others), 3))


def _all_names(stated: DatasetFacts, stats: LabelStats, settings: Settings) -> list[str]:
    if stated.names is None:
        named = sorted(renamed(stats.names, settings))
        return named + [f"class{number}" for number in range(len(named), stats.highest_class + 1)]
    if not any(source.adds_names for source in stated.sources):
        return stated.names
    return stated.names + sorted(set(renamed(stats.names, settings)) - set(stated.names))


def _refuse_unstated_keypoints(stats: LabelStats) -> None:
    """One row can be either. A whole dataset of rows of one length that all read as poses is no coincidence."""
    if stats.corner_pose_rows > POSE_LIKE_SHARE * stats.long_rows:
        raise DataError(
            "The label rows look like four corners with keypoints after them, and YOLO has no such row. Cut each to "
            "its first 9 columns for oriented boxes, or put a box in place of the corners for poses."
        )
    if len(stats.row_lengths) != 1 or stats.pose_like_rows < POSE_LIKE_SHARE * stats.long_rows:
        return
    (length,) = stats.row_lengths
    values = length - 4
    shapes = " or ".join(f"{values // dims},{dims}" for dims in (2, 3) if values % dims == 0)
    raise DataError(
        f"The label rows of {length + 1} columns look like boxes with keypoints, but could be polygons. "
        f"Pass --kpt-shape {shapes} for keypoints, or --kpt-shape none for polygons."
    )
