"""Writing a finished part: its index and its findings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from yoloprep.building.fitting import Fitted, fit_labels
from yoloprep.building.job import Job
from yoloprep.building.ledger import findings_table
from yoloprep.building.memo import write_memo
from yoloprep.building.objects import Objects
from yoloprep.building.parts import Part
from yoloprep.building.pixels import Stored
from yoloprep.building.spill import restore
from yoloprep.building.tally import Tally
from yoloprep.cache.manifest import StoredFile
from yoloprep.cache.shards import stored_shard
from yoloprep.cache.tables import INDEX, write_table
from yoloprep.errors import CacheError
from yoloprep.findings import Finding
from yoloprep.insight.duplicates import Hashes
from yoloprep.ragged import lists_of


@dataclass(frozen=True)
class IndexedPart:
    """What the commit needs to know of a part: 56 bytes an image, and no labels."""

    number: int
    split: str
    names: list[str]
    kpt_shape: tuple[int, int] | None
    tally: Tally
    general: list[Finding]
    original_hw: np.ndarray
    hashes: Hashes
    index: str
    findings: str
    memo: dict[str, Any]
    files: dict[str, StoredFile]
    live_bytes: dict[str, int]  # by shard
    decoded: int


def join_images(spilled: Part, shards: list[Stored], job: Job) -> Part:
    part, rows = restore(spilled, job), [row for shard in shards for row in shard.rows]
    # A cluster that loses a worker may list the source again, and must not mix up the two listings.
    listed = part.column("path").to_pylist() if rows else []
    same_files = all(
        row < len(listed) and listed[row] == path
        for shard in shards
        for row, path in zip(shard.rows, shard.paths, strict=True)
    )
    if job.mode != "dry-run" and not (same_files and set(rows) == set(part.pending("image").tolist())):
        raise CacheError("The source changed while a part of the job was being retried. Run it again.")
    return part.filled("image", rows, [record for shard in shards for record in shard.records])


def write_index(part: Part, job: Job) -> IndexedPart:
    objects = Objects(part, job.settings)
    fitted = fit_labels(objects)
    index = _index_table(objects, fitted).filter(~objects.rejected)
    index_name, index_file = write_table(job.output, f"index/{part.split}", index)
    general = findings_table(part.findings, [None] * len(part.findings))
    findings_name, findings_file = write_table(
        job.output, "index/findings", pa.concat_tables([general, objects.ledger.table()])
    )

    memo, memo_file = write_memo(job.output, part)
    files = {index_name: index_file, findings_name: findings_file, memo["file"]: memo_file}

    # Shards of images with rejected labels stay too: mending a label then writes no pixels.
    live = part.column("image.length")
    places = pa.table({"name": part.column("image.shard"), "size": part.column("image.shard_bytes"), "live": live})
    shards = places.drop_null().group_by(["name", "size"], use_threads=False).aggregate([("live", "sum")]).to_pylist()
    return IndexedPart(
        part.number,
        part.split,
        part.names or [],
        part.kpt_shape,
        Tally.of(objects, fitted.kept),
        part.findings,
        np.column_stack([index[side].fill_null(1) for side in ("original_height", "original_width")]),
        Hashes.of(index),
        index_name,
        findings_name,
        memo,
        files | {shard["name"]: stored_shard(shard["name"], shard["size"]) for shard in shards},
        {shard["name"]: shard["live_sum"] for shard in shards},
        part.decoded,
    )


def _index_table(objects: Objects, fitted: Fitted) -> pa.Table:
    part, kept = objects.part, fitted.kept
    counts = np.bincount(objects.rows[kept], minlength=len(part.samples))
    by_object = {
        "classes": objects.classes[kept],
        "boxes_xyxy": pa.FixedSizeListArray.from_arrays(fitted.boxes_xyxy[kept].ravel(), 4),
        "polygons": fitted.polygons.filter(kept),
        "keypoints": fitted.keypoints.filter(kept),
    }
    columns = {name: lists_of(values, counts) for name, values in by_object.items()}
    columns |= {
        "split": pa.repeat(part.split, len(part.samples)),
        "path": part.paths(),
        "label_path": part.paths("label_path"),
    }
    return pa.table(
        {name: columns[name] if name in columns else part.column(f"image.{name}") for name in INDEX.names}, INDEX
    )
