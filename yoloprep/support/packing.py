"""Arrow tables on their way through a shuffle, which most runners hold in memory."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import pyarrow as pa


class PackedTable(NamedTuple):
    """It is compressed as a whole, since in a table of a few rows the schema weighs most."""

    rows: int
    size: int
    codec: str
    data: bytes

    @classmethod
    def of(cls, table: pa.Table, codec: str = "zstd") -> Self:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        stream = sink.getvalue()
        return cls(len(table), len(stream), codec, pa.compress(stream, codec, asbytes=True))

    def unpacked(self) -> pa.Table:
        return pa.ipc.open_stream(pa.decompress(self.data, self.size, self.codec)).read_all()


def unpacked_together(tables: Iterable[PackedTable]) -> pa.Table:
    return pa.concat_tables(table.unpacked() for table in tables).combine_chunks()
