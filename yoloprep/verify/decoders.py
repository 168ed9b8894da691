"""Bytes to pixels, by content. Each format goes to a decoder that gives OpenCV's pixels."""

import contextlib
import io
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, TiffImagePlugin

from yoloprep.findings import Finding
from yoloprep.geometry.orientation import UPRIGHT
from yoloprep.settings import Settings
from yoloprep.support.text import excerpt
from yoloprep.verify.admission import BYTES_PER_PIXEL, WORTH_ADMITTING, admitted
from yoloprep.verify.extra_formats import DECODERS, SizeCheck, extra_format_of
from yoloprep.verify.jpeg import decode_jpeg
from yoloprep.verify.jpeg_markers import exif_block
from yoloprep.verify.pillow import open_image, rgb_of

MIN_SIDE = 10
_PNG_BIT_DEPTH_AT = 24


class Rejected(Exception):
    def __init__(self, code: str, before: str | None = None) -> None:
        super().__init__(before)
        self.finding = Finding(code, before)


class Decoded(NamedTuple):
    pixels: np.ndarray  # RGB uint8, as the file stores them
    orientation: int  # EXIF: what is still to be done to turn them upright
    real_rows: int
    findings: list[Finding]
    plain_jpeg: bool = False  # the loader can decode the file itself, to these pixels


@contextlib.contextmanager
def decoding(data: bytes, settings: Settings) -> Iterator[Decoded]:
    """The pixels count against the memory budget until the block ends. Raises Rejected."""
    with contextlib.ExitStack() as stack:

        def admit(width: int, height: int) -> None:
            if not settings.allows_pixels(width * height):
                raise Rejected("image-too-large", f"{width}x{height}")
            if min(width, height) < MIN_SIDE:
                raise Rejected("image-too-small", f"{width}x{height}")
            memory_bytes = BYTES_PER_PIXEL * width * height
            if memory_bytes > WORTH_ADMITTING:
                stack.enter_context(admitted(memory_bytes))

        try:
            decoded = _decode(data, admit, settings)
        except (Rejected, MemoryError):
            raise
        except Exception as error:  # decoders raise a dozen kinds for bad bytes
            raise Rejected("image-unreadable", excerpt(str(error).strip() or repr(error))) from None
        yield decoded


def size_in_header(start: bytes) -> tuple[int, int] | None:
    """An image's two sides, from the start of its file."""
    with contextlib.suppress(Exception):
        size = open_image(start).size
        return size if min(size) else None
    return None


def _decode(data: bytes, admit: SizeCheck, settings: Settings) -> Decoded:
    if not data:
        raise Rejected("image-unreadable", "the file is empty")
    if shape := _jpeg_shape(data):
        height, width, channels = shape
        admit(width, height)
        pixels, real_rows, findings = decode_jpeg(data, shape)
        is_plain = channels == 3 and not findings
        return Decoded(pixels, _orientation(exif_block(data)), real_rows, findings, is_plain)
    if extra := extra_format_of(data):
        if not settings.has_decoder(extra):
            raise Rejected("image-needs-extra", extra)
        pixels = DECODERS[extra](data, admit)
        return Decoded(pixels, UPRIGHT, len(pixels), [])

    _require_unsigned_tiff(data)
    image = open_image(data)
    admit(*image.size)
    if image.format == "PNG" and data[_PNG_BIT_DEPTH_AT] == 16:
        # Pillow finds any damage first, since libpng would print its complaint.
        image.verify()
        open_image(data).load()
        return _decode_with_opencv(data, settings)
    if image.format in ("TIFF", "BMP", "JPEG2000", "PPM"):
        return _decode_with_opencv(data, settings)
    pixels = rgb_of(image, data)
    return Decoded(pixels, _orientation(image.info.get("exif")), len(pixels), [])


def _require_unsigned_tiff(data: bytes) -> None:
    """By its tags: the decoders take most other TIFFs for damaged ones."""
    if not data.startswith((b"II*\0", b"MM\0*")):
        return
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[:8])
    stream = io.BytesIO(data)
    stream.seek(tags.next)
    tags.load(stream)
    bits = int(np.max(tags.get(TiffImagePlugin.BITSPERSAMPLE, 1)))
    kind = {2: "int", 3: "float"}.get(int(np.max(tags.get(TiffImagePlugin.SAMPLEFORMAT, 1))), "uint")
    if bits > 16 or (kind != "uint" and bits > 8):
        raise Rejected("image-value-type", f"its values are {kind}{bits}")


def _jpeg_shape(data: bytes) -> tuple[int, int, int] | None:
    """None for other formats, and for the few JPEGs whose sampling only Pillow reads."""
    if not data.startswith(b"\xff\xd8"):
        return None
    try:
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError):
        return None
    return height, width, 4 if colour_space in ("CMYK", "YCCK") else 3


def _orientation(block: bytes | None) -> int:
    if not block:
        return UPRIGHT
    exif = Image.Exif()
    try:
        exif.load(block)
        orientation = exif.get(ExifTags.Base.Orientation)
    except Exception:  # broken metadata is no reason to lose an image
        return UPRIGHT
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else UPRIGHT


def _decode_with_opencv(data: bytes, settings: Settings) -> Decoded:
    """OpenCV turns these upright itself."""
    buffer = np.frombuffer(data, np.uint8)
    pixels = cv2.imdecode(buffer, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise Rejected("image-unreadable", "it is damaged, or of a kind that OpenCV does not decode")
    findings: list[Finding] = []
    if pixels.dtype == np.uint16:
        pixels, findings = _to_8_bits(pixels, buffer, settings.bit_depth)
    elif pixels.dtype != np.uint8:
        raise Rejected("image-value-type", f"its values are {pixels.dtype}")
    return Decoded(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), UPRIGHT, len(pixels), findings)


def _to_8_bits(deep: np.ndarray, buffer: np.ndarray, bit_depth: int | None) -> tuple[np.ndarray, list[Finding]]:
    bits_in_use = int(deep.max()).bit_length()
    depth = bit_depth or max(8, bits_in_use + bits_in_use % 2)
    if depth == 16:  # OpenCV's own rounding differs by format
        return cv2.imdecode(buffer, cv2.IMREAD_COLOR), []
    pixels = np.minimum(deep >> (depth - 8), 255).astype(np.uint8)
    if bit_depth and bits_in_use <= bit_depth:
        return pixels, []
    return pixels, [Finding("image-bit-depth", f"{bits_in_use} of 16 bits in use", f"scaled as {depth} bits")]
