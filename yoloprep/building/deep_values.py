"""The one mapping to 8 bits that all of a dataset's deep images get. It follows from some of them, chosen by name."""

import contextlib
import struct
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import xxhash

from yoloprep.building.image_files import map_contents
from yoloprep.model.pixel_format import RGB
from yoloprep.settings import Settings, ValueRange, stated_value_range
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.references import ROWS_AT_ONCE, References
from yoloprep.storage import files
from yoloprep.storage.seekable import open_seekable
from yoloprep.verify.bands import wanted_bands
from yoloprep.verify.decoders import Rejected, decoding_deep, is_deep_picture
from yoloprep.verify.tiff import MAGIC, opened_tiff
from yoloprep.verify.value_ranges import Values, range_for, values_of

MAY_BE_DEEP = r"\.(png|tiff?|pgm|ppm|jp2|j2k|jpx)$"
MOST_HEADERS = 64  # from all over a split, and as many again that are each the first of a folder
MOST_IMAGES = 32
MOST_BYTES = 2**28
HEADER_BYTES = 2**12


def value_range_of(dataset: Dataset, settings: Settings) -> ValueRange | None:
    """From the first split that has deep images, so that val and test have no say in what training sees."""
    if stated := stated_value_range(settings):
        return stated
    settings = replace(settings, channels=dataset.facts.channels)
    for references in dataset.splits.values():
        candidates = _candidates(references)
        deep = [
            path for path, is_deep in zip(candidates, files.overlapped(_is_deep, candidates), strict=True) if is_deep
        ]
        if values := _values_of(deep[:MOST_IMAGES], settings):
            return range_for(values)
    return None


def _candidates(references: References) -> list[str]:
    """The order depends on their names alone, so it survives moving the dataset, and most additions to it."""
    images = references.images
    may_be_deep = pc.match_substring_regex(images.names, MAY_BE_DEEP, ignore_case=True)
    ranks = np.zeros(len(references), np.uint64)
    rows = np.flatnonzero(may_be_deep)
    firsts: dict[tuple[int, bytes], int] = {}  # of each folder and suffix
    for batch in np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1):
        names = images.names.take(batch).to_pylist()
        ranks[batch] = [xxhash.xxh3_64_intdigest(name) for name in names]
        folders = images.prefixes.indices.take(batch).to_pylist()
        for row, folder, name in zip(batch.tolist(), folders, names, strict=True):
            firsts.setdefault((folder, name[-3:]), row)

    def lowest(among: np.ndarray) -> np.ndarray:
        return among[np.argsort(ranks[among], kind="stable")[:MOST_HEADERS]]

    chosen = np.concatenate([lowest(rows), lowest(np.array(list(firsts.values()), np.int64)[::-1])])
    return list(dict.fromkeys(each.image for each in references.take(chosen)))


def _is_deep(path: str) -> bool:
    """False of a damaged file too, which gets its finding later."""
    try:
        start = files.read_range(path, 0, HEADER_BYTES)
    except files.LASTING_ERRORS:
        return False
    if not start.startswith(MAGIC):
        return is_deep_picture(start)
    with (
        open_seekable(path) as file,
        contextlib.suppress(ValueError, LookupError, TypeError, ArithmeticError, struct.error),
        opened_tiff(file) as tiff,
    ):
        return tiff.is_deep
    return False


def _values_of(paths: list[str], settings: Settings) -> list[Values]:
    def values(content: files.Content) -> Values | None:
        with (
            contextlib.suppress(Rejected),
            decoding_deep(content if isinstance(content, bytes) else b"", settings) as held,
        ):
            pixels = held[0].pixels
            pixels, _ = wanted_bands(pixels, held[0].file_bands or pixels.shape[2], settings.channels or RGB)
            return values_of(pixels) if pixels.dtype != "uint8" else None
        return None

    sizes: list[int] = []
    for path in paths:
        if sum(sizes) < MOST_BYTES:
            sizes.append(files.size_of(path) or 0)
    return [each for each in map_contents(values, paths[: len(sizes)], sizes, settings) if each]
