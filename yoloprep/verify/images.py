"""An image file's bytes in; upright, resized pixels and findings out."""

from collections.abc import Generator, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from yoloprep.findings import Finding, rejects
from yoloprep.geometry.orientation import UPRIGHT, upright_pixels
from yoloprep.geometry.resizing import resized
from yoloprep.geometry.sizes import resized_hw
from yoloprep.geometry.tiles import Tile, tiles_of
from yoloprep.settings import Settings
from yoloprep.storage.video import Frame
from yoloprep.verify.decoders import Decoded, Rejected, decoding, in_the_datasets_format
from yoloprep.verify.jpeg import photo_memory
from yoloprep.verify.perceptual import shrunk


class VerifiedImage(NamedTuple):
    """A whole image, or one tile of it."""

    pixels: np.ndarray | None  # None if the image is rejected
    findings: list[Finding]
    original_hw: tuple[int, int] = (0, 0)  # of the upright file
    orientation: int = UPRIGHT
    real_share: float = 1.0  # of the file's rows, from its first; the rest was cut off
    is_its_jpeg: bool = False  # decoding the file gives these very pixels
    shrunk: np.ndarray | None = None  # for the whole file's thumbnail
    tile: Tile | None = None


def verify_image(data: bytes, settings: Settings) -> Generator[VerifiedImage]:
    """The image, or its tiles one at a time.

    Each setting is read only if it matters to this image: what was read decides when the result may be reused.
    """
    try:
        with decoding(data, settings) as decoded:
            yield from _pieces_of(decoded, settings)
    except Rejected as rejection:
        yield VerifiedImage(None, [rejection.finding])


def verify_frame(frame: Frame | None, settings: Settings) -> Iterator[VerifiedImage]:
    try:
        if frame is None:
            raise Rejected("image-unreadable", "this frame, or one that it builds on, is damaged")
        decoded = Decoded(frame.pixels, frame.orientation, len(frame.pixels), [])
        yield from _pieces_of(in_the_datasets_format(decoded, settings), settings, is_frame=True)
    except Rejected as rejection:
        yield VerifiedImage(None, [rejection.finding])


def _pieces_of(decoded: Decoded, settings: Settings, is_frame: bool = False) -> Iterator[VerifiedImage]:
    if any(rejects(finding.code) for finding in decoded.findings):
        yield VerifiedImage(None, decoded.findings)
        return
    # Turning after resizing would be cheaper, but OpenCV rounds rows and columns differently.
    pixels = decoded.pixels
    if decoded.orientation != UPRIGHT:
        pixels = upright_pixels(pixels, decoded.orientation, photo_memory(pixels.shape))
    height, width = pixels.shape[:2]
    real_share = decoded.real_rows / len(decoded.pixels)
    for_thumbnail = shrunk(pixels, is_frame)
    tiles = tiles_of(height, width, settings.tile, settings.overlap_px()) if settings.tile else [None]
    for tile in tiles:
        piece = pixels[tile.top :, tile.left :][: tile.height, : tile.width] if tile else pixels
        stored = _at_the_stored_size(piece, settings)
        yield VerifiedImage(
            np.ascontiguousarray(stored),
            decoded.findings,
            (height, width),
            decoded.orientation,
            real_share,
            is_its_jpeg=decoded.plain_jpeg and stored is decoded.pixels,
            shrunk=for_thumbnail,
            tile=tile,
        )


def _at_the_stored_size(pixels: np.ndarray, settings: Settings) -> np.ndarray:
    size_hw = pixels.shape[0], pixels.shape[1]
    by_area = max(size_hw) > settings.img_size and settings.resize == "area"
    return resized(pixels, stored_hw(size_hw, settings.img_size, settings.stretches()), by_area)


@lru_cache(2**15)
def stored_hw(original_hw: tuple[int, int], img_size: int, is_stretched: bool) -> tuple[int, int]:
    """Remembered, since NumPy's overhead on two numbers is a fiftieth of decoding a small image."""
    height, width = (img_size, img_size) if is_stretched else resized_hw(original_hw, img_size).tolist()
    return height, width
