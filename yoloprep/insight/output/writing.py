"""From rows of an index to a new folder, in any layout."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.insight.output.file_names import unique_names
from yoloprep.insight.output.images import ExportedImage
from yoloprep.insight.output.originals import are_pieces, pieces_of
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.model.image_names import tile_stem
from yoloprep.storage import files, pathnames
from yoloprep.storage.machine import usable_cores
from yoloprep.support.opencv import require_opencv
from yoloprep.support.pacing import PacedThreads

REPAIRS = ["image-truncated", "image-damaged"]
ROWS_AT_ONCE = 256
PIECES_AT_ONCE = 16  # they wait as pixels


class Sample(NamedTuple):
    row: Row
    stem: str  # of its files
    image: ExportedImage
    was_repaired: bool


class Written(NamedTuple):
    """What became of one sample."""

    left_out: Counter[str]  # of its labels, what the layout has no place for
    image_file: str | None = None  # within the folder


class Layout(Protocol):
    def write(self, sample: Sample) -> Written:
        """On any thread."""

    def finish(self, splits: list[str]) -> None:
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

    def write(row: Row, stem: str, piece: np.ndarray | None) -> tuple[Written, bool]:
        was_repaired = row["path"] in repaired
        image = ExportedImage(opened, row, was_repaired, piece)
        return layout.write(Sample(row, stem, image, was_repaired)), image.is_from_cache

    stems = _stems(index)
    pieces = pieces_of(opened, index)
    left_out: Counter[str] = Counter()
    image_files = []
    from_cache = 0
    with ThreadPoolExecutor(2 * usable_cores()) as threads:
        paced = PacedThreads(threads)
        for batch in index.to_batches(PIECES_AT_ONCE if are_pieces(index) else ROWS_AT_ONCE):
            rows = batch.to_pylist()
            for row in rows:
                files.read_ahead(row["path"])
            for written, is_from_cache in paced.map(write, rows, stems, pieces):
                left_out.update(written.left_out)
                image_files.append(written.image_file)
                from_cache += is_from_cache
    splits = index["split"].unique().to_pylist()
    layout.finish(splits)
    return Totals(splits, len(pc.list_flatten(index["classes"])), from_cache, dict(+left_out), image_files)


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
