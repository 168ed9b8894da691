"""Copying the live images out of mostly dead shards."""

from contextlib import closing
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.parts import IMAGE, SAMPLES, TILE
from yoloprep.building.reuse.keys import MEMO_VERSION
from yoloprep.building.reuse.memo import read_memo, read_receipt, write_receipt
from yoloprep.cache.damage import damaged
from yoloprep.cache.integrity import fault_of
from yoloprep.cache.inventory import receipt_of
from yoloprep.cache.manifest import FORMAT_VERSION, Manifest, MemoEntry, Split, StoredFile
from yoloprep.cache.reading import read_index, read_index_part, read_set_aside, read_table
from yoloprep.cache.shard_writer import ShardWriter
from yoloprep.cache.shards import SHARD_BYTES, is_mostly_dead, read_stored
from yoloprep.cache.tables import SET_ASIDE, write_table
from yoloprep.storage.write_behind import WriteBehind
from yoloprep.support.ragged import lengths_of, lists_of

_LIVE = ["shard", "offset", "length", "fingerprint"]


class Place(NamedTuple):
    shard: str
    offset: int


class Compaction:
    """Of one version of a cache."""

    def __init__(self, cache: str, manifest: Manifest) -> None:
        self._cache = cache
        self._old = manifest
        self._live = _live_images(cache, manifest)
        totals = self._live.group_by("shard", use_threads=False).aggregate([("length", "sum")])
        live_bytes = dict(zip(totals["shard"].to_pylist(), totals["length_sum"].to_pylist(), strict=True))
        self.sparse_shards = [
            name for name in live_bytes if is_mostly_dead(live_bytes[name], manifest.files[name].size)
        ]
        self._files: dict[str, StoredFile] = {
            name: file for name, file in manifest.files.items() if name not in self.sparse_shards
        }
        self._moves: dict[Place, Place] = {}

    def run(self) -> Manifest:
        """Write the new shards and tables. Returns the manifest to commit."""
        self._copy_pixels()
        self._move_receipts()
        splits = {name: self._moved_split(name, split) for name, split in self._old.splits.items()}
        memo = list(filter(None, map(self._moved_memo, self._old.memo)))
        files = {name: self._files[name] for name in sorted(self._files)}
        return msgspec.structs.replace(self._old, format_version=FORMAT_VERSION, splits=splits, memo=memo, files=files)

    def _copy_pixels(self) -> None:
        for name in self.sparse_shards:
            if fault := fault_of(self._cache, name, self._old.files[name]):  # a copy would get a good checksum
                raise damaged(self._cache, name, f"{fault}. Run yoloprep verify")
        images = self._live.filter(pc.is_in(self._live["shard"], pa.array(self.sparse_shards)))
        images = images.sort_by([("offset", "ascending"), ("shard", "ascending")])  # takes from the old shards in turn
        new_shards = np.cumsum(images["length"]) // SHARD_BYTES[self._old.settings.pixels]
        for number in np.unique(new_shards):
            self._write_shard(images.filter(new_shards == number))

    def _write_shard(self, images: pa.Table) -> None:
        old_places = []
        with closing(WriteBehind()) as behind, ShardWriter(self._cache, self._old.settings.pixels, behind) as writer:
            for image in images.to_pylist():
                place = Place(image["shard"], image["offset"])
                data = read_stored(f"{self._cache}/{place.shard}", place.offset, image["length"])
                writer.add(data, image["fingerprint"])
                old_places.append(place)
            shard = writer.finish()
        self._files[shard.name] = shard.stored
        self._moves |= {old: Place(shard.name, offset) for old, offset in zip(old_places, shard.offsets, strict=True)}

    def _move_receipts(self) -> None:
        receipts = [read_receipt(f"{self._cache}/{receipt_of(name)}") for name in self.sparse_shards]
        records = self._moved_records(pa.concat_arrays(receipts))
        for shard in {place.shard for place in self._moves.values()}:
            write_receipt(self._cache, shard, records.filter(pc.equal(records.field("shard"), shard)))

    def _moved_split(self, split_name: str, split: Split) -> Split:
        index = [
            self._replace(name, self._moved(read_index_part(self._cache, self._old, split_name, name)))
            for name in split.index
        ]
        set_aside = [
            self._replace(name, self._moved(read_table(self._cache, self._old, name, SET_ASIDE)))
            for name in split.set_aside
        ]
        return msgspec.structs.replace(split, index=index, set_aside=set_aside)

    def _moved_memo(self, entry: MemoEntry) -> MemoEntry | None:
        samples = read_memo(self._cache, self._old, entry) if entry.version == MEMO_VERSION else None
        if samples is None:
            self._files.pop(entry.file, None)
            return None
        images = self._moved_records(samples["image"].combine_chunks())
        samples = samples.set_column(SAMPLES.get_field_index("image"), "image", images)
        return msgspec.structs.replace(entry, file=self._replace(entry.file, samples))

    def _replace(self, name: str, table: pa.Table) -> str:
        """Store the table in place of the one of this name. Returns its own name."""
        self._files.pop(name, None)
        new = write_table(self._cache, name.rpartition("-")[0], table)
        self._files[new.name] = new.stored
        return new.name

    def _moved_records(self, images: pa.StructArray) -> pa.StructArray:
        moved = self._moved(pa.table(images.flatten(), IMAGE.names))
        by_image = moved["tiles"].combine_chunks()
        tiles = self._moved(pa.table(by_image.flatten().flatten(), TILE.names))
        moved_tiles = pc.if_else(by_image.is_null(), by_image, lists_of(_as_structs(tiles, TILE), lengths_of(by_image)))
        return _as_structs(moved.set_column(IMAGE.names.index("tiles"), "tiles", moved_tiles), IMAGE)

    def _moved(self, rows: pa.Table) -> pa.Table:
        """With the new place of each image that has one."""
        places = map(Place, rows["shard"].to_pylist(), rows["offset"].to_pylist())
        new_places = [self._moves.get(place) for place in places]
        new_columns = {
            "shard": [place and place.shard for place in new_places],
            "offset": [place and place.offset for place in new_places],
            "shard_bytes": [place and self._files[place.shard].size for place in new_places],
        }
        for name in new_columns.keys() & rows.column_names:
            values = pc.coalesce(pa.array(new_columns[name], rows[name].type), rows[name])
            rows = rows.set_column(rows.column_names.index(name), name, values)
        return rows


def _as_structs(table: pa.Table, kind: pa.StructType) -> pa.StructArray:
    return pa.StructArray.from_arrays([column.combine_chunks() for column in table.columns], fields=list(kind))


def _live_images(cache: str, manifest: Manifest) -> pa.Table:
    """Each once, though two samples with the same file may share it."""
    tables = [read_index(cache, manifest, split, SET_ASIDE.names) for split in manifest.splits]
    tables.append(read_set_aside(cache, manifest))
    return pa.concat_tables(tables).group_by(_LIVE, use_threads=False).aggregate([])
