"""Writing a finished part: its index and its findings."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash

from yoloprep.building.classes_seen import ClassesSeen
from yoloprep.building.fitting import Fitted, FittedLabels, fit_labels
from yoloprep.building.instances import JudgedLabels
from yoloprep.building.job import Job
from yoloprep.building.ledger import findings_table
from yoloprep.building.parts import IMAGE, TILE, Part
from yoloprep.building.reuse.memo import write_memo
from yoloprep.building.small_boxes import sizes_needed
from yoloprep.building.tally import Tally
from yoloprep.building.tiling import Tiles, are_left_out, cut_to_tiles
from yoloprep.cache.manifest import MemoEntry, StoredFile
from yoloprep.cache.tables import CROWD, INDEX, SET_ASIDE, are_later_tiles, write_table
from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.samples import KEY_FIELDS
from yoloprep.support.packing import PackedTable
from yoloprep.support.ragged import lists_of
from yoloprep.verify.duplicates import Hashes

# The shards and tables of thumbnails that parts use, and how much of each shard.
SHARED_FILES = pa.schema([("name", pa.string()), ("size", pa.int64()), ("live_bytes", pa.int64())])
_CROWD_COLUMNS = ("classes", "boxes_xyxy", "polygons", "polygon_parts", "masks", "object_ids")  # as CROWD's fields


@dataclass(frozen=True)
class IndexedPart:
    """What the commit needs to know of a part: about 100 bytes an image, and no labels."""

    number: int
    split: str
    facts: DatasetFacts
    dataset_findings: list[Finding]
    tally: Tally
    classes: ClassesSeen
    hashes: Hashes
    groups: np.ndarray  # a digest of each image's, or 0
    are_frames: np.ndarray
    are_later_tiles: np.ndarray
    sizes_needed: Counter[int]
    index_file: str
    set_aside_file: str | None
    findings_file: str
    memo: MemoEntry
    own_files: dict[str, StoredFile]
    shared_files: PackedTable  # as SHARED_FILES
    decoded: int


def write_index(part: Part, job: Job) -> IndexedPart:
    labels = JudgedLabels(part, job.settings)
    fitted = fit_labels(labels)
    rejected = labels.ledger.rejected
    columns = _sample_columns(part)
    is_used = ~rejected
    objects = fitted
    if job.settings.tile:
        columns, objects, is_used = _as_tiles(columns, fitted, labels, job)
    every_sample = _index_table(columns, objects)
    index = every_sample.filter(is_used)
    # The pixels of images with rejected labels stay: mending a label then writes none, and the report can show them.
    set_aside = every_sample.select(SET_ASIDE.names).filter(~is_used).drop_null()
    findings = pa.concat_tables([findings_table(part.findings, [None] * len(part.findings)), labels.ledger.table()])

    index_file = write_table(job.output, f"index/{part.split}", index)
    set_aside_file = write_table(job.output, "index/set-aside", set_aside) if len(set_aside) else None
    findings_file = write_table(job.output, "index/findings", findings)
    memo, memo_file = write_memo(job.output, part)
    return IndexedPart(
        number=part.number,
        split=part.split,
        facts=part.facts,
        dataset_findings=part.findings,
        tally=Tally.of(labels, objects.instances.counts[is_used]),
        classes=ClassesSeen.of(labels, fitted.instances.columns["classes"]),
        hashes=Hashes.of(index),
        groups=_digests(index["group"]),
        are_frames=np.asarray(index["frame"].is_valid()),
        are_later_tiles=are_later_tiles(index),
        sizes_needed=sizes_needed(index, job.settings),
        index_file=index_file.name,
        set_aside_file=set_aside_file.name if set_aside_file else None,
        findings_file=findings_file.name,
        memo=memo,
        own_files=dict(filter(None, [index_file, set_aside_file, findings_file, memo_file])),
        shared_files=PackedTable.of(_shared_files(part, bool(job.settings.tile))),
        decoded=part.decoded,
    )


def _sample_columns(part: Part) -> dict[str, pa.Array]:
    """All of the index but its objects."""
    columns = {
        "split": pa.repeat(part.split, len(part.samples)),
        "path": pa.array(part.paths(), pa.string()),
        **{field.name: part.column(field.name) for field in KEY_FIELDS},
        "label_path": pa.array(part.paths("label_path"), pa.string()),
        "image_id": part.column("labels.image_id"),
    }
    return columns | {name: part.column(f"image.{name}") for name in INDEX.names if name in IMAGE.names}


def _as_tiles(
    columns: dict[str, pa.Array], fitted: FittedLabels, labels: JudgedLabels, job: Job
) -> tuple[dict[str, pa.Array], FittedLabels, np.ndarray]:
    """The columns and the labels by tile, and which tiles are used."""
    tiles = Tiles.of(labels.part)
    columns = {
        name: tiles.records.field(name) if name in TILE.names else values.take(tiles.parents)
        for name, values in columns.items()
    }
    objects = FittedLabels(*(cut_to_tiles(each, tiles) for each in fitted))
    is_rejected = labels.ledger.rejected[tiles.parents]
    left_out = are_left_out(labels.part, tiles, objects.instances.counts, job.settings) & ~is_rejected
    rows, counts = np.unique(tiles.parents[left_out], return_counts=True)
    totals = np.bincount(tiles.parents)[rows]
    texts = [f"{count} of {total} tiles" for count, total in zip(counts, totals, strict=True)]
    labels.ledger.add("tiles-left-out", rows, texts)
    return columns | {"crop": tiles.crops()}, objects, ~(is_rejected | left_out)


def _index_table(columns: dict[str, pa.Array], fitted: FittedLabels) -> pa.Table:
    by_object = {name: lists_of(values, fitted.instances.counts) for name, values in fitted.instances.columns.items()}
    return pa.table(columns | by_object | {"crowds": _crowds_column(fitted.crowds)}, INDEX)


def _crowds_column(crowds: Fitted) -> pa.Array:
    fields = [crowds.columns[name] for name in _CROWD_COLUMNS]
    return lists_of(pa.StructArray.from_arrays(fields, fields=list(CROWD)), crowds.counts)


def _digests(texts: pa.ChunkedArray) -> np.ndarray:
    return np.array([xxhash.xxh3_64_intdigest(text.encode()) if text else 0 for text in texts.to_pylist()], np.uint64)


def _shared_files(part: Part, is_tiled: bool) -> pa.Table:
    placed = part.column("image.tiles").flatten() if is_tiled else part.column("image")
    fields = dict(zip(placed.type.names, placed.flatten(), strict=True))
    shards = [fields[name] for name in ("shard", "shard_bytes", "length")]
    thumbnails = [part.column(f"image.{name}") for name in ("thumbnails", "thumbnails_bytes")]
    uses = shards, [*thumbnails, np.zeros(len(part.samples), np.int64)]
    return summed_by_file([pa.table(columns, schema=SHARED_FILES).drop_null() for columns in uses])


def summed_by_file(tables: list[pa.Table]) -> pa.Table:
    """Of SHARED_FILES."""
    by_file = pa.concat_tables(tables).group_by(["name", "size"], use_threads=False)
    return by_file.aggregate([("live_bytes", "sum")]).rename_columns(SHARED_FILES.names)
