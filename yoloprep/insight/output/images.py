"""The image files of a written dataset."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from yoloprep.errors import DataError
from yoloprep.geometry.orientation import upright_pixels
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.verify.decoders import Rejected, decoding

JPEG_QUALITY = 95
_PNG_BIT_DEPTH = slice(24, 25)


class ImageFile(NamedTuple):
    suffix: str
    data: bytes
    same_as: str | None = None  # a source file with these bytes, which no trainer would try to mend


class ExportedImage:
    """It comes from its source file if that is unchanged, and else from the cache, at its size."""

    def __init__(self, opened: OpenCache, row: Row, was_repaired: bool) -> None:
        self._opened = opened
        self._row = row
        self._was_repaired = was_repaired
        self._source: bytes | None = None
        for self._path in dict.fromkeys([row["path"], _as_on_disk(row["path"])]):
            content = files.try_read(self._path, math.inf)
            if isinstance(content, bytes) and files.checksum(content) == row["fingerprint"]:
                self._source = content
                return
        if "shard" not in row:
            raise DataError(f"{row['path']} changed while it was being read. Run the command again.")

    @property
    def is_from_cache(self) -> bool:
        return self._source is None

    @property
    def size_hw(self) -> tuple[int, int]:
        if self.is_from_cache:
            return self._opened.size_hw(self._row)
        return self._row["original_height"], self._row["original_width"]

    def as_file(self) -> ImageFile:
        """A sound JPEG, and 8-bit PNG with no EXIF, keep their bytes. The rest become a PNG that all read alike."""
        source = self._source
        if source is None:
            return ImageFile(".jpg", as_jpeg(self._opened.pixels(self._row)))
        if source.startswith(b"\xff\xd8") and not self._was_repaired:
            # Ultralytics saves a JPEG again, in place, unless it ends as it should.
            return ImageFile(".jpg", source, self._path if source.endswith(b"\xff\xd9") else None)
        if source.startswith(b"\x89PNG") and source[_PNG_BIT_DEPTH] <= b"\x08" and b"eXIf" not in source:
            return ImageFile(".png", source, self._path)
        with self.pixels() as rgb:
            _, encoded = cv2.imencode(".png", rgb[..., ::-1])
        return ImageFile(".png", encoded.tobytes())

    @contextlib.contextmanager
    def pixels(self) -> Iterator[np.ndarray]:
        """Upright, repaired, and on the cache's scale of values."""
        if self._source is None:
            yield self._opened.pixels(self._row)
            return
        settings = Settings(max_megapixels=math.inf, bit_depth=self._opened.manifest.pixel_format.bit_depth)
        try:
            with decoding(self._source, settings) as decoded:
                yield upright_pixels(decoded.pixels, decoded.orientation)
        except Rejected as error:  # as when the cache was built with the [formats] extra, and this runs without
            raise DataError(f"{self._row['path']} cannot be decoded here ({error}). Build the cache again.") from None


def _as_on_disk(path: str) -> str:
    """The index spells out the bytes of a name that are not UTF-8."""
    spelled = re.compile(rb"\\x([89a-f][0-9a-f])")
    return os.fsdecode(spelled.sub(lambda found: bytes([int(found[1], 16)]), path.encode()))


def as_jpeg(pixels: np.ndarray) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), JPEG_QUALITY, colorsubsampling="444"))
