"""The image files of an export."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from yoloprep.errors import DataError
from yoloprep.geometry.boxes import centres_of
from yoloprep.geometry.orientation import upright_pixels
from yoloprep.insight.reading import OpenCache, Row
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.verify.decoders import Rejected, decoding

CROP_GAIN = 1.3
CROP_MARGIN_PX = 30
GREY = 114, 114, 114
JPEG_QUALITY = 95
_PNG_BIT_DEPTH = slice(24, 25)
_ANY_SIZE = Settings(max_megapixels=math.inf)


class ImageFile(NamedTuple):
    suffix: str
    data: bytes


class ExportedImage:
    """It comes from its source file if that is healthy and unchanged, and else from the cache, at its size."""

    def __init__(self, opened: OpenCache, row: Row, was_repaired: bool) -> None:
        self._opened = opened
        self._row = row
        content = None if was_repaired else files.try_read(row["path"], math.inf)
        is_unchanged = isinstance(content, bytes) and files.checksum(content) == row["fingerprint"]
        self._source = content if is_unchanged and isinstance(content, bytes) else None

    @property
    def is_from_cache(self) -> bool:
        return self._source is None

    def as_file(self) -> ImageFile:
        """JPEG, and 8-bit PNG with no EXIF, keep their bytes. The rest become a PNG that every trainer reads alike."""
        source = self._source
        if source is None:
            return ImageFile(".jpg", as_jpeg(self._opened.pixels(self._row)))
        if source.startswith(b"\xff\xd8"):
            return ImageFile(".jpg", source)
        if source.startswith(b"\x89PNG") and source[_PNG_BIT_DEPTH] <= b"\x08" and b"eXIf" not in source:
            return ImageFile(".png", source)
        with self.pixels() as rgb:
            _, encoded = cv2.imencode(".png", rgb[..., ::-1])
        return ImageFile(".png", encoded.tobytes())

    @contextlib.contextmanager
    def pixels(self) -> Iterator[np.ndarray]:
        """Upright."""
        if self._source is None:
            yield self._opened.pixels(self._row)
            return
        try:
            with decoding(self._source, _ANY_SIZE) as decoded:
                yield upright_pixels(decoded.pixels, decoded.orientation)
        except Rejected as error:  # as when the cache was built with the [formats] extra, and this runs without
            raise DataError(f"{self._row['path']} cannot be decoded here ({error}). Build the cache again.") from None


def square_crop(pixels: np.ndarray, box_xyxy: Sequence[float], original_width: int) -> np.ndarray:
    """Centred on the box, and grey beyond the image. The margin is in pixels of the original."""
    height, width = pixels.shape[:2]
    x, y, box_width, box_height = centres_of(np.array([box_xyxy]) * [width, height, width, height])[0]
    side = max(round(CROP_GAIN * max(box_width, box_height) + CROP_MARGIN_PX * width / original_width), 1)
    shift = np.array([[1, 0, -round(x - side / 2)], [0, 1, -round(y - side / 2)]], np.float64)
    return cv2.warpAffine(pixels, shift, (side, side), flags=cv2.INTER_NEAREST, borderValue=GREY)


def as_jpeg(pixels: np.ndarray) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), JPEG_QUALITY, colorsubsampling="444"))
