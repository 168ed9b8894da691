"""The image files of a written dataset."""

import contextlib
import math
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from yoloprep.errors import DataError
from yoloprep.geometry.orientation import upright_pixels
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.model.pixel_format import RGB, as_rgb
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.verify.decoders import Rejected, decoding

JPEG_QUALITY = 95
_PNG_BIT_DEPTH = slice(24, 25)


class ImageFile(NamedTuple):
    suffix: str
    data: bytes
    same_as: str | None = None  # a source file with these bytes, which no trainer would try to mend


class Source(NamedTuple):
    path: str
    data: bytes


def unchanged_source(row: Row) -> Source | None:
    for path in dict.fromkeys([row["path"], _as_on_disk(row["path"])]):
        content = files.try_read(path, math.inf)
        if isinstance(content, bytes) and files.checksum(content) == row["fingerprint"]:
            return Source(path, content)
    return None


@contextlib.contextmanager
def decoded_source(opened: OpenCache, row: Row, data: bytes) -> Iterator[np.ndarray]:
    """Upright, repaired, and in the cache's pixel format."""
    settings = opened.manifest.pixel_format.applied_to(Settings(max_megapixels=math.inf))
    try:
        with decoding(data, settings) as decoded:
            yield upright_pixels(decoded.pixels, decoded.orientation)
    except Rejected as error:  # as when the cache was built with the [formats] extra, and this runs without
        raise DataError(f"{row['path']} cannot be decoded here ({error}). Build the cache again.") from None


class ExportedImage:
    """It comes from its source file if that is unchanged, and else from the cache, at its size."""

    def __init__(self, opened: OpenCache, row: Row, was_repaired: bool, piece: np.ndarray | None) -> None:
        """`piece` has the pixels of a tile or a frame, from its source."""
        self._opened = opened
        self._row = row
        self._was_repaired = was_repaired
        self._piece = piece
        self._source = unchanged_source(row) if row["frame"] is None and row["crop"] is None else None
        if self.is_from_cache and "shard" not in row:
            raise DataError(f"{row['path']} changed while it was being read. Run the command again.")

    @property
    def is_from_cache(self) -> bool:
        return self._source is None and self._piece is None

    @property
    def size_hw(self) -> tuple[int, int]:
        if self.is_from_cache:
            return self._opened.size_hw(self._row)
        return self._row["original_height"], self._row["original_width"]

    def as_file(self) -> ImageFile:
        """A sound JPEG, and 8-bit PNG with no EXIF, keep their bytes. The rest become a file that all read alike."""
        is_a_picture = self._opened.manifest.pixel_format.channels in (1, RGB)
        if self._source and is_a_picture:
            path, data = self._source
            if data.startswith(b"\xff\xd8") and not self._was_repaired:
                # Ultralytics saves a JPEG again, in place, unless it ends as it should.
                return ImageFile(".jpg", data, path if data.endswith(b"\xff\xd9") else None)
            if data.startswith(b"\x89PNG") and data[_PNG_BIT_DEPTH] <= b"\x08" and b"eXIf" not in data:
                return ImageFile(".png", data, path)
        with self.pixels() as pixels:
            if not is_a_picture:  # a page for each band, which Ultralytics reads in their order
                return ImageFile(".tiff", cv2.imencodemulti(".tiff", cv2.split(pixels))[1].tobytes())
            if self.is_from_cache:
                return ImageFile(".jpg", as_jpeg(pixels))
            return ImageFile(".png", cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())

    def pixels(self) -> contextlib.AbstractContextManager[np.ndarray]:
        """Upright, repaired, and in the cache's pixel format."""
        if self._source:
            return decoded_source(self._opened, self._row, self._source.data)
        return contextlib.nullcontext(self._opened.pixels(self._row) if self._piece is None else self._piece)


def _as_on_disk(path: str) -> str:
    """The index spells out the bytes of a name that are not UTF-8."""
    spelled = re.compile(rb"\\x([89a-f][0-9a-f])")
    name = spelled.sub(lambda found: bytes([int(found[1], 16)]), path.encode())
    return name.decode(sys.getfilesystemencoding(), "surrogateescape")


def as_jpeg(pixels: np.ndarray) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(as_rgb(pixels)), JPEG_QUALITY, colorsubsampling="444"))
