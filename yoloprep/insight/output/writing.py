"""From rows of an index to a new folder, in any layout."""

from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.workers.channel import Channel
from yoloprep.building.workers.process import HelperProcess, helpers_worth_starting
from yoloprep.insight.output.file_names import unique_names
from yoloprep.insight.output.images import ExportedImage
from yoloprep.insight.output.originals import are_pieces, pieces_of
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.model.image_names import tile_stem
from yoloprep.storage import files, pathnames
from yoloprep.storage.machine import usable_cores
from yoloprep.support.ahead import results_ahead
from yoloprep.support.opencv import require_opencv
from yoloprep.support.pacing import PacedThreads
from yoloprep.support.packing import PackedTable

REPAIRS = ["image-truncated", "image-damaged"]
ROWS_AT_ONCE = 256
PIECES_AT_ONCE = 16  # they wait as pixels
_REMEDY = "The new folder is not complete. Delete it, and run this again."


class Sample(NamedTuple):
    row: Row
    stem: str  # of its files
    image: ExportedImage
    was_repaired: bool


class Written(NamedTuple):
    """What became of one sample."""

    left_out: Counter[str]  # of its labels, what the layout has no place for
    image_file: str | None = None  # within the folder
    record: Any = None  # what the layout needs of it when it finishes


type _Result = tuple[Written, bool]  # and whether the image came from the cache


class Layout(Protocol):
    folder: str

    def write(self, sample: Sample) -> Written:
        """On any thread, or in another process."""

    def finish(self, splits: list[str], records: list[Any]) -> None:
        """Write what describes the dataset. It comes last, so a folder without it was interrupted."""


class Totals(NamedTuple):
    splits: list[str]
    boxes: int
    from_cache: int
    left_out: dict[str, int]
    image_files: list[str | None]  # by row


def write_dataset(opened: OpenCache, index: pa.Table, layout: Layout) -> Totals:
    require_opencv()
    findings = opened.findings()
    repaired = set(findings.filter(pc.is_in(findings["code"], pa.array(REPAIRS)))["image"].to_pylist())
    writer = _Writer(opened, layout, repaired)
    places = opened.cache, layout.folder, index["path"][0].as_py()
    # Pieces come from a file that is decoded once, and a bucket needs many requests at once.
    needs_threads = are_pieces(index) or any(map(pathnames.is_remote, places))
    helpers = 0 if needs_threads else helpers_worth_starting(len(index), usable_cores())
    left_out: Counter[str] = Counter()
    image_files = []
    records = []
    from_cache = 0
    with closing(_in_helpers(writer, index, helpers) if helpers else _on_threads(writer, index)) as results:
        for written, is_from_cache in results:
            left_out.update(written.left_out)
            image_files.append(written.image_file)
            records.append(written.record)
            from_cache += is_from_cache
    splits = index["split"].unique().to_pylist()
    layout.finish(splits, records)
    return Totals(splits, len(pc.list_flatten(index["classes"])), from_cache, dict(+left_out), image_files)


class _Writer(NamedTuple):
    opened: OpenCache
    layout: Layout
    repaired: set[str]

    def write(self, row: Row, stem: str, piece: np.ndarray | None = None) -> _Result:
        was_repaired = row["path"] in self.repaired
        image = ExportedImage(self.opened, row, was_repaired, piece)
        return self.layout.write(Sample(row, stem, image, was_repaired)), image.is_from_cache


def _on_threads(writer: _Writer, index: pa.Table) -> Generator[_Result]:
    stems = _stems(index)
    pieces = pieces_of(writer.opened, index)
    with ThreadPoolExecutor(2 * usable_cores()) as threads:
        paced = PacedThreads(threads)
        for batch in index.to_batches(PIECES_AT_ONCE if are_pieces(index) else ROWS_AT_ONCE):
            yield from paced.map(writer.write, _rows_to_read(batch), stems, pieces)


def _in_helpers(writer: _Writer, index: pa.Table, count: int) -> Generator[_Result]:
    stems = _stems(index)
    parts = (index.slice(first, ROWS_AT_ONCE) for first in range(0, len(index), ROWS_AT_ONCE))
    named_parts = ((part, list(islice(stems, len(part)))) for part in parts)
    idle: SimpleQueue[HelperProcess] = SimpleQueue()

    def write(named_part: tuple[pa.Table, list[str]]) -> Any:
        part, own_stems = named_part
        helper = idle.get()
        try:
            return helper.run(_write_part, PackedTable.of(part), own_stems)
        finally:
            idle.put(helper)

    with ThreadPoolExecutor(count) as threads, ExitStack() as helpers:
        for _ in range(count):
            idle.put(helpers.enter_context(closing(HelperProcess(_begin, writer, _REMEDY))))
        for results in results_ahead(threads, write, named_parts, 2 * count):
            yield from results


def _begin(_channel: Channel, writer: _Writer) -> _Writer:
    return writer


def _write_part(writer: _Writer, part: PackedTable, stems: list[str]) -> list[_Result]:
    return list(map(writer.write, _rows_to_read(part.unpacked()), stems))


def _rows_to_read(part: pa.Table | pa.RecordBatch) -> list[Row]:
    rows: list[Row] = part.to_pylist()
    for row in rows:
        files.read_ahead(row["path"])
    return rows


def _stems(index: pa.Table) -> Iterator[str]:
    stems = (pathnames.stem(path.replace("\\", "_")) for path in index["path"].to_pylist())
    return unique_names(map(tile_stem, stems, index["crop"].to_pylist()))


def write_image(folder: str, sample: Sample, may_link: bool) -> str:
    """Gives the file's path within the folder."""
    file = sample.image.as_file()
    name = f"images/{sample.row['split']}/{sample.stem}{file.suffix}"
    if not (may_link and file.same_as and files.try_link(f"{folder}/{name}", file.same_as)):
        files.write_new(f"{folder}/{name}", file.data)
    return name
