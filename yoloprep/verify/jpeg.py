"""JPEG decoding, with repair of files that are cut off."""

import io
import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from yoloprep.findings import Finding
from yoloprep.support.buffers import BufferPool
from yoloprep.verify.jpeg_markers import END_OF_IMAGE, PROGRESSIVE_FRAME, START_OF_SCAN, Segment, segments
from yoloprep.verify.pillow import rgb_of

END_MARKER = bytes([0xFF, END_OF_IMAGE])
FILLER = b"\x55\xaa" * 512
GREY = 114
BLOCK_ROWS = 16
MIN_PROGRESSIVE_SCANS = 4  # the scans before this one hold under half of a typical file

PHOTO_MEMORY = BufferPool(spares=8)
MIN_PHOTO_PIXELS = 4_000_000  # malloc itself reuses the memory of smaller images
MAX_PHOTO_PIXELS = 52_000_000  # spares lie outside the memory budget, so they must be small


class DecodedJpeg(NamedTuple):
    pixels: np.ndarray  # RGB
    real_rows: int  # from the top; the rest were not in the file
    findings: list[Finding]


def decode_jpeg(data: bytes, shape: tuple[int, int, int]) -> DecodedJpeg:
    """`shape` is the header's, with 4 channels for CMYK."""
    try:
        return DecodedJpeg(_decode_strictly(data, shape), shape[0], [])
    except ValueError as error:
        return _decode_damaged(data, shape, Finding("image-damaged", str(error)))


def _decode_damaged(data: bytes, shape: tuple[int, int, int], damage: Finding) -> DecodedJpeg:
    body, whole_segments, has_end = _usable_part(data)
    try:
        pixels = _decode_strictly(body + END_MARKER, shape)
        ends_cleanly = True
    except ValueError:
        pixels = _decode_leniently(body + END_MARKER)
        ends_cleanly = False
    height = len(pixels)

    scans = [segment for segment in whole_segments if segment.marker == START_OF_SCAN]
    is_progressive = any(segment.marker == PROGRESSIVE_FRAME for segment in whole_segments)
    if is_progressive and not has_end and not (ends_cleanly and _is_last_scan(scans[-1].body(data))):
        code = "image-truncated" if len(scans) >= MIN_PROGRESSIVE_SCANS else "image-mostly-lost"
        return DecodedJpeg(pixels, height, [Finding(code, f"ends in progressive scan {len(scans)}")])
    if ends_cleanly:
        return DecodedJpeg(pixels, height, [])
    if is_progressive:
        return DecodedJpeg(pixels, height, [damage])

    # Rows that change when other bytes follow the data were not in the file.
    continued = _decode_leniently(body + FILLER + _next_restart(body[scans[-1].end :]) + FILLER + END_MARKER)
    invented = (pixels != continued).any(axis=(1, 2))
    if not invented.any():
        return DecodedJpeg(pixels, height, [damage])
    rows = (int(invented.argmax()) + 2) // BLOCK_ROWS * BLOCK_ROWS  # colour bleeds a row up from a lost block
    pixels[rows:] = GREY
    code = "image-truncated" if 2 * rows >= height else "image-mostly-lost"
    return DecodedJpeg(pixels, rows, [Finding(code, f"{height} rows", f"{rows} rows")])


def photo_memory(shape: tuple[int, ...]) -> np.ndarray | None:
    return PHOTO_MEMORY.take(shape) if MIN_PHOTO_PIXELS < shape[0] * shape[1] <= MAX_PHOTO_PIXELS else None


def _decode_leniently(data: bytes) -> np.ndarray:
    """simplejpeg gives up on any complaint about a header. Pillow goes on, and prints nothing."""
    return np.array(rgb_of(JpegImageFile(io.BytesIO(data)), data))


def _decode_strictly(data: bytes, shape: tuple[int, int, int]) -> np.ndarray:
    is_cmyk = shape[2] == 4
    pixels: np.ndarray = simplejpeg.decode_jpeg(data, "CMYK" if is_cmyk else "RGB", buffer=photo_memory(shape))
    if is_cmyk:  # inverted, as Adobe writes it; rounded as OpenCV does
        black = pixels[..., 3:].astype(np.uint16)
        return (black - ((255 - pixels[..., :3]) * black >> 8)).astype(np.uint8)
    return pixels


def _usable_part(data: bytes) -> tuple[bytes, list[Segment], bool]:
    """The file up to its end marker or to a segment that is cut short; its segments; and whether it has that marker."""
    whole: list[Segment] = []
    for segment in segments(data):
        if segment.marker == END_OF_IMAGE or segment.end >= len(data):
            return data[: segment.start], whole, segment.marker == END_OF_IMAGE
        whole.append(segment)
    if data.endswith(bytes(64)):  # an interrupted download can leave zeros for the rest; a few may be real data
        data = data.rstrip(b"\0")
    return data.rstrip(b"\xff"), whole, False  # a last 0xFF is half of a pair


def _next_restart(scan_data: bytes) -> bytes:
    """After a cut that falls just before a restart marker, the decoder would skip all else that follows."""
    restarts = re.findall(rb"\xff[\xd0-\xd7]", scan_data)
    return bytes([0xFF, 0xD0 + len(restarts) % 8])


def _is_last_scan(header: bytes) -> bool:
    """Whether a progressive scan is the one that encoders end with: the lowest bit of the brightness."""
    is_brightness_alone = header[:2] == b"\x01\x01"
    last_frequency, bit_positions = header[-2:]
    return is_brightness_alone and last_frequency == 63 and bit_positions & 15 == 0
