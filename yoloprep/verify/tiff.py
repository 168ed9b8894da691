"""TIFFs that hold more than a picture: many bands, or values that are not plain 8 or 16 bits."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_PAGES = 256  # that are looked at for bands
_GREY, _RGB = 1, 2  # photometric interpretations whose values are the bands themselves
_ORIENTATION_TAG = 274

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a damaged file is a finding


class Tiff:
    """Its bands are the samples of its first page, and of the pages after it that have the same size and type."""

    def __init__(self, pages: Any) -> None:
        first = pages[0]
        self._pages = [first]
        for number in range(1, min(len(pages), MOST_PAGES)):
            if (pages[number].shape, pages[number].dtype) != (first.shape, first.dtype):
                break
            self._pages.append(pages[number])
        self.height = int(first.imagelength)
        self.width = int(first.imagewidth)
        self.bands = len(self._pages) * int(first.samplesperpixel)
        self.dtype: np.dtype[Any] | None = first.dtype
        self.orientation = first.tags.valueof(_ORIENTATION_TAG, 1)

    @property
    def is_deep(self) -> bool:
        return self.dtype is not None and self.dtype not in (np.uint8, np.bool_)

    @property
    def has_plain_bands(self) -> bool:
        """And no palette, colour space or packed bits, which are OpenCV's to read."""
        first = self._pages[0]
        return first.photometric in (_GREY, _RGB) and first.bitspersample >= 8

    @property
    def is_a_picture(self) -> bool:
        """Grey or RGB alone, in 8 bits."""
        return not self.is_deep and self.bands == (3 if self._pages[0].photometric == _RGB else 1)

    def pixels(self, most_bands: int) -> np.ndarray:
        """(H, W, bands). Pages that are not needed are not decoded."""
        first = self._pages[0]
        needed = self._pages[: -(-most_bands // first.samplesperpixel)]
        pages = [_interleaved(page) for page in needed]
        return pages[0] if len(pages) == 1 else np.concatenate(pages, axis=2)


def _interleaved(page: Any) -> np.ndarray:
    planes, _, height, width, samples = page.shaped
    values = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return np.asarray(values.transpose(1, 2, 0, 3).reshape(height, width, planes * samples))


@contextmanager
def opened_tiff(source: bytes | BinaryIO) -> Iterator[Tiff]:
    import tifffile  # few datasets need it

    # Closing the stream frees the bytes at once. tifffile's objects refer to each other, and wait for the collector.
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    with stream, tifffile.TiffFile(stream, name="image") as file:
        yield Tiff(file.pages)
