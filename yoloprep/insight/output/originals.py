"""Tiles and frames at their files' own resolution. Each file is decoded once, so its rows must come in order."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from yoloprep.building.parts import frame_fingerprint
from yoloprep.geometry.orientation import upright_pixels
from yoloprep.insight.output.images import decoded_source, unchanged_source
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.model.image_names import video_of
from yoloprep.storage import files
from yoloprep.storage.video import BadVideo, read_clip, read_frames
from yoloprep.verify.bands import with_channels

_COLUMNS = ["path", "frame", "crop", "fingerprint", "original_height", "original_width"]


def are_pieces(index: pa.Table) -> bool:
    return any(index[name].null_count < len(index) for name in ("frame", "crop"))


def pieces_of(opened: OpenCache, index: pa.Table) -> Iterator[np.ndarray | None]:
    """By row. None for a whole image, and where the source has changed or is gone."""
    rows = index.select(_COLUMNS).to_pylist() if are_pieces(index) else []
    for video, own in itertools.groupby(rows, lambda row: row["frame"] is not None and video_of(row["path"])):
        by_file = [list(tiles) for _, tiles in itertools.groupby(own, lambda row: row["path"])]
        firsts = [tiles[0] for tiles in by_file]
        wholes = _frames(opened, video, firsts) if video else _images(opened, firsts)
        for tiles, whole in zip(by_file, wholes, strict=True):
            yield from (None if whole is None else _cropped(whole, row) for row in tiles)
    yield from itertools.repeat(None)


def _cropped(whole: np.ndarray, row: Row) -> np.ndarray:
    left, top, _, _ = row["crop"] or (0, 0, 0, 0)
    return whole[top:, left:][: row["original_height"], : row["original_width"]].copy()


def _images(opened: OpenCache, rows: list[Row]) -> Iterator[np.ndarray | None]:
    for row in rows:
        source = unchanged_source(row) if row["crop"] else None
        yield _decoded(opened, row, source.data) if source else None


def _decoded(opened: OpenCache, row: Row, data: bytes) -> np.ndarray:
    """Its share of the memory budget is given back at once, so that nothing waits on a paused generator."""
    with decoded_source(opened, row, data) as whole:
        return whole


def _frames(opened: OpenCache, video: str, rows: list[Row]) -> Iterator[np.ndarray | None]:
    numbers = [row["frame"] for row in rows]
    clip = None
    with contextlib.suppress(BadVideo, *files.LASTING_ERRORS):
        clip = read_clip(video)
    is_same = clip and frame_fingerprint(clip.identity, numbers[0]) == rows[0]["fingerprint"]
    if not (clip and is_same and numbers == sorted(set(numbers))):
        yield from [None] * len(rows)
        return
    for frame in read_frames(video, numbers, None if clip.times is None else clip.times[numbers].tolist()):
        if frame is None:
            yield None
        else:
            yield with_channels(upright_pixels(frame.pixels, frame.orientation), opened.manifest.pixel_format.channels)
