"""Copying the live images out of mostly dead shards."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.memo import MEMO_VERSION, read_receipt, write_receipt
from yoloprep.building.parts import IMAGE, SAMPLES
from yoloprep.cache import checks
from yoloprep.cache.catalog import read_index
from yoloprep.cache.integrity import fault_of
from yoloprep.cache.inventory import receipt_of
from yoloprep.cache.manifest import Manifest, StoredFile
from yoloprep.cache.shards import SHARD_BYTES, ShardWriter, is_mostly_dead, read_stored
from yoloprep.cache.tables import INDEX, checking, damaged, read_table, write_table
from yoloprep.storage.write_behind import WriteBehind

PLACE = ["shard", "offset", "length", "fingerprint"]
Place = tuple[str, int]  # a shard, and an offset in it
Moves = dict[Place, dict[str, str | int]]  # to the new shard, offset and shard_bytes


def compact(cache: str, manifest: Manifest) -> tuple[Manifest, int]:
    """The manifest to commit, and how many shards it does without."""
    memo = [
        entry
        for entry in manifest.memo
        if entry["version"] == MEMO_VERSION and not fault_of(cache, entry["file"], manifest.files[entry["file"]])
    ]
    live = _live_images(cache, manifest, [entry["file"] for entry in memo])
    totals = live.group_by("shard", use_threads=False).aggregate([("length", "sum")]).to_pylist()
    sparse = [
        each["shard"] for each in totals if is_mostly_dead(each["length_sum"], manifest.files[each["shard"]].size)
    ]
    if not sparse:
        return manifest, 0
    files = {name: file for name, file in manifest.files.items() if name not in sparse}
    moves = _copy(cache, manifest, live.filter(pc.is_in(live["shard"], pa.array(sparse))), files)

    def rewritten(name: str) -> str:
        table = read_table(cache, manifest, name, SAMPLES if name.startswith("memo/") else INDEX)
        if "image" in table.column_names:
            table = table.set_column(
                SAMPLES.get_field_index("image"), "image", _moved(table["image"].combine_chunks(), moves)
            )
        else:
            table = pa.Table.from_struct_array(_moved(table.to_struct_array().combine_chunks(), moves))
        files.pop(name, None)
        name, files[name] = write_table(cache, name.rpartition("-")[0], table)
        return name

    splits = {name: replace(split, index=list(map(rewritten, split.index))) for name, split in manifest.splits.items()}
    memo = [entry | {"file": rewritten(entry["file"])} for entry in memo]
    return replace(manifest, splits=splits, memo=memo, files=dict(sorted(files.items()))), len(sparse)


def _live_images(cache: str, manifest: Manifest, memo: list[str]) -> pa.Table:
    """The memo also knows the images that wait for their labels to be mended."""
    columns = [*checks.PLACE, "fingerprint"]
    tables = [read_index(cache, manifest, split, columns).select(PLACE) for split in manifest.splits]
    for name in memo:
        images = pa.Table.from_struct_array(read_table(cache, manifest, name, SAMPLES, ["image"])["image"])
        images = images.select(columns).drop_null()
        with checking(cache, name):
            checks.check_places(images, manifest)
        tables.append(images.select(PLACE))
    return pa.concat_tables(tables).group_by(PLACE, use_threads=False).aggregate([])


def _copy(cache: str, manifest: Manifest, live: pa.Table, files: dict[str, StoredFile]) -> Moves:
    sources, pixels = live["shard"].unique().to_pylist(), manifest.settings["pixels"]
    for name in sources:
        if fault := fault_of(cache, name, manifest.files[name]):  # a copy would get a good checksum
            raise damaged(cache, name, f"{fault}. Run yoloprep verify")
    moves: Moves = {}
    live = live.sort_by([("offset", "ascending"), ("shard", "ascending")])  # takes from the old shards in turn
    numbers = np.cumsum(live["length"]) // SHARD_BYTES[pixels]
    for number in np.unique(numbers):
        images = live.filter(numbers == number).to_pylist()
        with closing(WriteBehind()) as behind, ShardWriter(cache, pixels, behind) as writer:
            for image in images:
                data = read_stored(f"{cache}/{image['shard']}", image["offset"], image["length"])
                writer.add(data, image["fingerprint"])
            name, stored, offsets = writer.finish()
        files[name] = stored
        for image, offset in zip(images, offsets, strict=True):
            moves[image["shard"], image["offset"]] = {"shard": name, "offset": offset, "shard_bytes": stored.size}

    receipts = [_moved(read_receipt(f"{cache}/{receipt_of(name)}"), moves) for name in sources]
    records = pa.concat_arrays([pa.array([], IMAGE), *receipts])
    for name in {str(move["shard"]) for move in moves.values()}:
        write_receipt(cache, name, records.filter(pc.equal(records.field("shard"), name)))
    return moves


def _moved(rows: pa.StructArray, moves: Moves) -> pa.StructArray:
    columns = dict(zip(rows.type.names, rows.flatten(), strict=True))
    found = [
        moves.get(place, {}) for place in zip(columns["shard"].to_pylist(), columns["offset"].to_pylist(), strict=True)
    ]
    for name in columns.keys() & {"shard", "offset", "shard_bytes"}:
        columns[name] = pc.coalesce(pa.array([move.get(name) for move in found], columns[name].type), columns[name])
    return pa.StructArray.from_arrays(list(columns.values()), fields=list(rows.type))
