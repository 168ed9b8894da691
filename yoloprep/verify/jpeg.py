"""JPEG decoding, with repair of files that are cut off."""

import io
import re

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from yoloprep.buffers import BufferPool
from yoloprep.findings import Finding
from yoloprep.verify.pillow import rgb_of

END_MARKER = b"\xff\xd9"
FILLER = b"\x55\xaa" * 512
END_OF_IMAGE, START_OF_SCAN, PROGRESSIVE_FRAME = 0xD9, 0xDA, 0xC2
MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
BLOCK_ROWS = 16
PHOTO_PIXELS, PHOTO_MEMORY = 4_000_000, BufferPool(spares=8)  # malloc itself reuses the memory of smaller images
MAX_PHOTO_PIXELS = 52_000_000  # spares lie outside the memory budget, so they must be small
MIN_PROGRESSIVE_SCANS = 4  # the scans before this one hold under half of a typical file


def decode_jpeg(data: bytes, shape: tuple[int, int, int]) -> tuple[np.ndarray, int, list[Finding]]:
    """RGB pixels, how many rows from the top are real, and findings. `shape` is the header's: 4 channels for CMYK."""
    try:
        pixels = _decode_strictly(data, shape)
        return pixels, len(pixels), []
    except ValueError as error:
        damage = Finding("image-damaged", str(error))
    body, markers = _whole_segments(data)
    try:
        pixels, ends_cleanly = _decode_strictly(body + END_MARKER, shape), True
    except ValueError:
        pixels, ends_cleanly = _decode_leniently(body + END_MARKER), False

    if PROGRESSIVE_FRAME in markers and END_OF_IMAGE not in markers and not (ends_cleanly and _is_last_scan(body)):
        scans = markers.count(START_OF_SCAN)
        code = "image-truncated" if scans >= MIN_PROGRESSIVE_SCANS else "image-mostly-lost"
        return pixels, len(pixels), [Finding(code, f"ends in progressive scan {scans}")]
    if ends_cleanly:
        return pixels, len(pixels), []

    # Rows that change when other bytes follow the data were not in the file.
    continued = _decode_leniently(body + FILLER + _next_restart(body) + FILLER + END_MARKER)
    invented = (pixels != continued).any(axis=(1, 2))
    if not invented.any() or PROGRESSIVE_FRAME in markers:
        return pixels, len(pixels), [damage]
    rows = (int(invented.argmax()) + 2) // BLOCK_ROWS * BLOCK_ROWS  # colour bleeds a row up from a lost block
    pixels[rows:] = 114
    code = "image-truncated" if 2 * rows >= len(pixels) else "image-mostly-lost"
    return pixels, rows, [Finding(code, f"{len(pixels)} rows", f"{rows} rows")]


def photo_memory(shape: tuple[int, ...]) -> np.ndarray | None:
    return PHOTO_MEMORY.take(shape) if PHOTO_PIXELS < shape[0] * shape[1] <= MAX_PHOTO_PIXELS else None


def _decode_leniently(data: bytes) -> np.ndarray:
    """simplejpeg gives up on any complaint about a header. Pillow goes on, and prints nothing."""
    return np.array(rgb_of(JpegImageFile(io.BytesIO(data)), data))


def _decode_strictly(data: bytes, shape: tuple[int, int, int]) -> np.ndarray:
    memory, four_channels = photo_memory(shape), shape[2] == 4
    pixels: np.ndarray = simplejpeg.decode_jpeg(data, "CMYK" if four_channels else "RGB", buffer=memory)
    if four_channels:  # inverted, as Adobe writes it; rounded as OpenCV does
        black = pixels[..., 3:].astype(np.uint16)
        return (black - ((255 - pixels[..., :3]) * black >> 8)).astype(np.uint8)
    return pixels


def _whole_segments(data: bytes) -> tuple[bytes, list[int]]:
    """The file up to its end marker, or up to a header that is cut short, and the markers in that part."""
    position = 2
    markers: list[int] = []
    while found := MARKER.search(data, position):
        position = found.end() + max(int.from_bytes(data[found.end() : found.end() + 2]), 2)
        if found[1][0] == END_OF_IMAGE:
            return data[: found.start()], [*markers, END_OF_IMAGE]
        if position >= len(data):
            return data[: found.start()], markers
        markers.append(found[1][0])
    # An interrupted download can leave zeros for the rest. A few may be real data. A last 0xFF is half of a pair.
    return (data.rstrip(b"\0") if data.endswith(bytes(64)) else data).rstrip(b"\xff"), markers


def _next_restart(body: bytes) -> bytes:
    """After a cut that falls just before a restart marker, the decoder would skip all else that follows."""
    restarts = re.findall(rb"\xff[\xd0-\xd7]", body.rpartition(bytes([0xFF, START_OF_SCAN]))[2])
    return bytes([0xFF, 0xD0 + len(restarts) % 8])


def _is_last_scan(body: bytes) -> bool:
    """Whether a progressive file's latest scan is the one that encoders end with: the lowest bit of the brightness."""
    start = body.rindex(bytes([0xFF, START_OF_SCAN]))
    header = body[start + 4 : start + 2 + body[start + 3]]
    return header[:2] == b"\x01\x01" and header[-2] == 63 and header[-1] & 15 == 0
