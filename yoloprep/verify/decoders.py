"""Bytes to pixels, by content. Each format goes to a decoder that gives OpenCV's pixels and prints nothing."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from yoloprep.findings import Finding
from yoloprep.verify.admission import BYTES_PER_PIXEL, admitted
from yoloprep.verify.extra_formats import DECODERS, SizeCheck, extra_format_of
from yoloprep.verify.jpeg import decode_jpeg
from yoloprep.verify.pillow import open_image, rgb_of

MIN_SIDE = 10


class Rejected(Exception):
    def __init__(self, code: str, before: str | None = None) -> None:
        self.finding = Finding(code, before)


class Decoded(NamedTuple):
    pixels: np.ndarray  # RGB uint8, as the file stores them
    orientation: int  # EXIF: what is still to be done to turn them upright
    real_rows: int
    findings: list[Finding]
    deep: bool = False  # it had 16 bits
    plain_jpeg: bool = False  # the loader can decode the file itself, to these pixels


@contextlib.contextmanager
def decoding(data: bytes, max_megapixels: float, bit_depth: int | None = None) -> Iterator[Decoded]:
    """The pixels count against the memory budget until the block ends.

    Raises Rejected, or whatever a decoder makes of bad bytes.
    """
    with contextlib.ExitStack() as stack:

        def admit(width: int, height: int) -> None:
            _check_size(width, height, max_megapixels)
            stack.enter_context(admitted(BYTES_PER_PIXEL * width * height))

        yield _decode(data, admit, bit_depth)


def _decode(data: bytes, admit: SizeCheck, bit_depth: int | None) -> Decoded:
    if not data:
        raise Rejected("image-unreadable", "the file is empty")
    if header := _jpeg_header(data):
        height, width, colours, _ = header
        admit(width, height)
        four_channels = colours in ("CMYK", "YCCK")
        pixels, real_rows, findings = decode_jpeg(data, (height, width, 3 + four_channels))
        return Decoded(pixels, _jpeg_orientation(data), real_rows, findings, plain_jpeg=not (four_channels or findings))
    if extra := extra_format_of(data):
        try:
            pixels = DECODERS[extra](data, admit)
        except ImportError:
            raise Rejected("image-needs-extra", extra) from None
        return Decoded(pixels, 1, len(pixels), [])
    image = open_image(data)
    admit(*image.size)
    if image.format in ("TIFF", "BMP", "JPEG2000", "PPM") or (image.format == "PNG" and data[24] == 16):
        if image.format == "PNG":
            image.verify()  # libpng would print its complaint
            open_image(data).load()
        return _decode_with_opencv(data, bit_depth)
    pixels = rgb_of(image, data)
    return Decoded(pixels, _orientation(image.info.get("exif")), len(pixels), [])


def size_in_header(start: bytes) -> tuple[int, int] | None:
    """A cheap look at an image's two sides, for estimates."""
    with contextlib.suppress(Exception):
        size = open_image(start).size
        return size if min(size) else None
    return None


def _check_size(width: int, height: int, max_megapixels: float) -> None:
    if width * height > max_megapixels * 1e6:
        raise Rejected("image-too-large", f"{width}x{height}")
    if min(width, height) < MIN_SIDE:
        raise Rejected("image-too-small", f"{width}x{height}")


def _jpeg_header(data: bytes) -> tuple[int, int, str, str] | None:
    """None for other formats, and for the few JPEGs whose sampling only Pillow reads."""
    with contextlib.suppress(ValueError, KeyError):
        return simplejpeg.decode_jpeg_header(data, strict=False) if data.startswith(b"\xff\xd8") else None
    return None


def _jpeg_orientation(data: bytes) -> int:
    """Only the EXIF block is parsed: opening the whole file with Pillow costs a twentieth of a small image's time."""
    position = 2
    while data[position : position + 1] == b"\xff" and data[position + 1 : position + 2] not in b"\xda":
        if data[position + 1] == 0xFF:
            position += 1
            continue
        end = position + 2 + int.from_bytes(data[position + 2 : position + 4])
        if data.startswith(b"Exif\0\0", position + 4):
            return _orientation(data[position + 4 : end])
        position = end
    return 1


def _orientation(exif_block: bytes | None) -> int:
    exif = Image.Exif()
    try:
        exif.load(exif_block or b"")
        orientation = exif.get(ExifTags.Base.Orientation)
    except Exception:  # broken metadata is no reason to lose an image
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def _decode_with_opencv(data: bytes, bit_depth: int | None) -> Decoded:
    """OpenCV turns these upright itself."""
    buffer, findings = np.frombuffer(data, np.uint8), []
    pixels = cv2.imdecode(buffer, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise Rejected("image-unreadable", "it is damaged, or of a kind that OpenCV does not decode")
    if deep := pixels.dtype != np.uint8:
        if pixels.dtype != np.uint16:
            raise Rejected("image-unreadable", f"its samples are {pixels.dtype}, not 8 or 16-bit unsigned integers")
        needed = int(pixels.max()).bit_length()
        depth = bit_depth or max(8, needed + needed % 2)
        if depth == 16:
            pixels = cv2.imdecode(buffer, cv2.IMREAD_COLOR)
        else:
            pixels = np.minimum(pixels >> (depth - 8), 255).astype(np.uint8)
        if depth < (needed if bit_depth else 16):
            findings.append(Finding("image-bit-depth", f"{needed} of 16 bits in use", f"scaled as {depth} bits"))
    return Decoded(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), 1, len(pixels), findings, deep)
