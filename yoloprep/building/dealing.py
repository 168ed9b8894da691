"""Dealing the parts' images to shards, and bringing back to each part what became of them.

Every shard takes from every part, so a direct way would be a shuffle of single images. Instead they meet in pools,
both ways. A pool serves some of a split's shards, and has the number of its first.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from yoloprep.building.job import Job
from yoloprep.building.parts import IMAGE, Part, in_order
from yoloprep.building.planning import ShardAssignment
from yoloprep.building.spill import SpilledPart, restore
from yoloprep.errors import CacheError
from yoloprep.storage import pathnames
from yoloprep.support.components import members_by_root
from yoloprep.support.packing import PackedTable, unpacked_together

FIRST_RUN = 2**32  # the numbers of runs of frames lie past those of shards
STORED = pa.schema([("part", pa.int32()), ("row", pa.int32()), ("path", pa.binary()), ("image", IMAGE)])


class PartShare(NamedTuple):
    """Some of a part's images, on their way to a pool or back. A part with none has an empty share."""

    part: SpilledPart
    pool: int
    images: PackedTable | None


class ShardWork(NamedTuple):
    """A shard's images, before or after they are stored."""

    shard: int
    pool: int
    facts_file: str
    images: PackedTable | None
    parts: list[SpilledPart]  # all that wait for the pool travel with its first shard


def shares_by_pool(copies: list[ShardAssignment], job: Job) -> list[tuple[int, PartShare]]:
    assignment = copies[0]
    if not assignment.has_work:
        return [(assignment.first_shard, PartShare(assignment.part, assignment.first_shard, None))]
    part = restore(assignment.part, job)
    rows = part.pending("image")
    shards = _shards_of(part, assignment)[rows]
    pending = part.samples.select(["path", "file_bytes", "frame", "in_clip"]).take(rows)
    places = {"part": np.full(len(rows), part.number, np.int32), "row": rows.astype(np.int32), "shard": shards}
    pending = pa.table(places | {name: pending[name] for name in pending.column_names})
    pools = assignment.first_shard + (shards - assignment.first_shard) % assignment.pool_count
    return [(pool, PartShare(assignment.part, pool, images)) for pool, images in _packed_by(pools, pending)]


def _shards_of(part: Part, assignment: ShardAssignment) -> np.ndarray:
    """Each shard gets an even sample of the split, however the source is sorted, and as many bytes to decode.

    A run of frames stays together, since it can only be decoded in order.
    """
    shards = np.zeros(len(part.samples), np.int64)
    is_frame = ~part.is_pending("in_clip")
    pending = part.pending("image")
    rows = np.random.default_rng(part.number).permutation(pending[~is_frame[pending]])
    rows = rows[np.argsort(part.numbers("file_bytes")[rows], kind="stable")]
    shards[rows] = assignment.first_shard + (assignment.first_turn + np.arange(len(rows))) % assignment.shard_count
    rows = pending[is_frame[pending]]
    paths, runs = (part.column(name).take(rows).to_pylist() for name in ("path", "in_clip.run"))
    names = (repr([part.split, pathnames.dirname(path), run]) for path, run in zip(paths, runs, strict=True))
    shards[rows] = [FIRST_RUN + xxhash.xxh32_intdigest(name.encode()) for name in names]
    return shards


def work_by_shard(unordered: list[PartShare], _job: Job) -> list[tuple[int, ShardWork]]:
    """Of one pool."""
    shares = in_order(unordered, lambda share: share.part.number)
    pool = shares[0].pool
    parts = [share.part for share in shares]
    nothing = ShardWork(pool, pool, parts[0].facts_file, None, [])
    by_shard = {pool: nothing}
    if packed := [share.images for share in shares if share.images]:
        pending = unpacked_together(packed)
        for shard, images in _packed_by(np.asarray(pending["shard"]), pending):
            by_shard[shard] = nothing._replace(shard=shard, images=images)
    by_shard[pool] = by_shard[pool]._replace(parts=parts)
    return list(by_shard.items())


def shares_by_part(unordered: list[ShardWork], _job: Job) -> list[tuple[int, PartShare]]:
    """Of one pool, whose shards are stored."""
    shards = in_order(unordered, lambda work: work.shard)
    by_part: dict[int, PackedTable] = {}
    if packed := [work.images for work in shards if work.images]:
        stored = unpacked_together(packed)
        by_part |= _packed_by(np.asarray(stored["part"]), stored)
    first = shards[0]
    return [(part.number, PartShare(part, first.pool, by_part.get(part.number))) for part in first.parts]


def _packed_by(keys: np.ndarray, table: pa.Table) -> Iterator[tuple[int, PackedTable]]:
    for rows in members_by_root(keys):
        yield int(keys[rows[0]]), PackedTable.of(table.take(rows))


def join_images(unordered: list[PartShare], job: Job) -> Part:
    """One part, from the scratch folder, with what became of its images."""
    shares = in_order(unordered, lambda share: share.pool)
    part = restore(shares[0].part, job)
    pending = part.pending("image")
    packed = [share.images for share in shares if share.images]
    stored = unpacked_together(packed).sort_by("row") if packed else STORED.empty_table()
    # A cluster that loses a worker may list the source again, and must not mix up the two listings.
    is_as_listed = np.array_equal(stored["row"], pending) and stored["path"].equals(part.samples["path"].take(pending))
    if job.mode != "dry-run" and not is_as_listed:
        raise CacheError("The source changed while a part of the job was being retried. Run it again.")
    filled = part.filled("image", np.asarray(stored["row"]), stored["image"].combine_chunks())
    return replace(filled, decoded=len(pending))
