"""Bytes to pixels, by content. Each format goes to a decoder that gives OpenCV's pixels."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from yoloprep.findings import Finding, rejects
from yoloprep.geometry.orientation import UPRIGHT, upright_pixels
from yoloprep.model.pixel_format import RGB
from yoloprep.settings import Settings
from yoloprep.support.text import excerpt
from yoloprep.verify.admission import BYTES_PER_PIXEL, WORTH_ADMITTING, admitted
from yoloprep.verify.bands import in_8_bits, wanted_bands, with_channels
from yoloprep.verify.extra_formats import DECODERS, extra_format_of
from yoloprep.verify.jpeg import decode_jpeg
from yoloprep.verify.jpeg_markers import exif_block
from yoloprep.verify.pillow import open_image, rgb_of
from yoloprep.verify.tiff import MAGIC, opened_tiff

MIN_SIDE = 10
MOST_BANDS = 1024
HUGE_PIXELS = 2**26  # Pillow and OpenCV would each hold such an image more than once
_PNG_BIT_DEPTH_AT = 24


class Rejected(Exception):
    def __init__(self, code: str, before: str | None = None) -> None:
        super().__init__(before)
        self.finding = Finding(code, before)


class Decoded(NamedTuple):
    pixels: np.ndarray  # (H, W, bands), as the file stores them
    orientation: int  # EXIF: what is still to be done to turn them upright
    real_rows: int
    findings: list[Finding]
    plain_jpeg: bool = False  # the loader can decode the file itself, to these pixels
    file_bands: int | None = None  # if it has more than were decoded


@contextlib.contextmanager
def decoding(data: bytes, settings: Settings) -> Iterator[Decoded]:
    """With the dataset's channels, in 8 bits. Raises Rejected.

    The pixels count against the memory budget until the block ends.
    """
    with decoding_deep(data, settings) as held:
        yield in_the_datasets_format(held.pop(), settings)


def in_the_datasets_format(decoded: Decoded, settings: Settings) -> Decoded:
    channels = settings.channels or RGB
    if decoded.pixels.shape[2] == channels and decoded.pixels.dtype == np.uint8 and not decoded.file_bands:
        return decoded
    pixels, about_bands = wanted_bands(decoded.pixels, decoded.file_bands or decoded.pixels.shape[2], channels)
    if any(rejects(finding.code) for finding in about_bands):
        raise Rejected(about_bands[0].code, about_bands[0].before)
    pixels, about_values = in_8_bits(pixels, settings)
    findings = [*decoded.findings, *about_bands, *about_values]
    return Decoded(with_channels(pixels, channels), decoded.orientation, decoded.real_rows, findings)


@contextlib.contextmanager
def decoding_deep(data: bytes, settings: Settings) -> Iterator[list[Decoded]]:
    """With the file's own bands and values. It is alone in a list, so that whoever pops it can free it."""
    with contextlib.ExitStack() as stack:

        def admit(width: int, height: int, pixel_bytes: int = 0) -> None:
            if not settings.allows_pixels(width * height):
                raise Rejected("image-too-large", f"{width}x{height}")
            if min(width, height) < MIN_SIDE:
                raise Rejected("image-too-small", f"{width}x{height}")
            memory_bytes = max(BYTES_PER_PIXEL, 3 * pixel_bytes) * width * height
            if memory_bytes > WORTH_ADMITTING:
                stack.enter_context(admitted(memory_bytes))

        try:
            held = [_decode(data, admit, settings)]
        except Rejected, MemoryError:
            raise
        except Exception as error:  # decoders raise a dozen kinds for bad bytes
            raise Rejected("image-unreadable", excerpt(str(error).strip() or repr(error))) from None
        yield held


def size_in_header(start: bytes) -> tuple[int, int] | None:
    """An image's two sides, from the start of its file."""
    with contextlib.suppress(Exception):
        size = open_image(start).size
        return size if min(size) else None
    return None


def is_deep_picture(start: bytes) -> bool:
    """From the start of a file that is no TIFF."""
    if start.startswith(b"\x89PNG"):
        return start[_PNG_BIT_DEPTH_AT : _PNG_BIT_DEPTH_AT + 1] == b"\x10"
    with contextlib.suppress(Exception):
        return open_image(start).mode.startswith(("I", "F"))
    return False


def _decode(data: bytes, admit: Callable[..., None], settings: Settings) -> Decoded:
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

    if data.startswith(MAGIC):
        return _decode_tiff(data, admit, settings)
    image = open_image(data)
    admit(*image.size)
    keeps_alpha = image.mode == "RGBA" and settings.channels == 4
    if image.format == "PNG" and image.width * image.height > HUGE_PIXELS:
        return _decode_huge_png(data, keeps_alpha, _orientation(image.info.get("exif")))
    if image.format == "PNG" and data[_PNG_BIT_DEPTH_AT] == 16:
        # Pillow finds any damage first, since libpng would print its complaint.
        image.verify()
        open_image(data).load()
        return _decode_with_opencv(data, keeps_alpha)
    if image.format == "JPEG2000":
        image.load()  # a damaged one can crash OpenCV 4
    if image.format in ("BMP", "JPEG2000", "PPM"):
        return _decode_with_opencv(data, keeps_alpha)
    pixels = np.asarray(image) if keeps_alpha else rgb_of(image, data)
    return Decoded(pixels, _orientation(image.info.get("exif")), len(pixels), [])


def _decode_huge_png(data: bytes, keeps_alpha: bool, orientation: int) -> Decoded:
    import imagecodecs

    pixels = np.atleast_3d(imagecodecs.png_decode(data))
    has_alpha = pixels.shape[2] in (2, 4)
    return Decoded(pixels[..., :-1] if has_alpha and not keeps_alpha else pixels, orientation, len(pixels), [])


def _decode_tiff(data: bytes, admit: Callable[..., None], settings: Settings) -> Decoded:
    with opened_tiff(data) as tiff:
        is_huge = tiff.width * tiff.height > HUGE_PIXELS
        if not tiff.has_plain_bands or (tiff.is_a_picture and not is_huge):
            admit(tiff.width, tiff.height)
            return _decode_with_opencv(data)
        if tiff.dtype is None or tiff.dtype.kind not in "uif":
            raise Rejected("image-value-type", f"its values are {tiff.dtype}")
        if tiff.bands > MOST_BANDS:
            raise Rejected("image-too-large", f"{tiff.bands} bands")
        admit(tiff.width, tiff.height, tiff.bands * tiff.dtype.itemsize)
        pixels = tiff.pixels(max(settings.channels or RGB, RGB))
        pixels = upright_pixels(pixels, tiff.orientation) if tiff.orientation in range(2, 9) else pixels
        return Decoded(pixels, UPRIGHT, len(pixels), [], file_bands=tiff.bands)


def _jpeg_shape(data: bytes) -> tuple[int, int, int] | None:
    """None for other formats, and for the few JPEGs whose sampling only Pillow reads."""
    if not data.startswith(b"\xff\xd8"):
        return None
    try:
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except ValueError, KeyError:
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


def _decode_with_opencv(data: bytes, keeps_alpha: bool = False) -> Decoded:
    """OpenCV turns these upright itself."""
    flags = cv2.IMREAD_UNCHANGED if keeps_alpha else cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise Rejected("image-unreadable", "it is damaged, or of a kind that OpenCV does not decode")
    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if keeps_alpha else cv2.COLOR_BGR2RGB)
    return Decoded(pixels, UPRIGHT, len(pixels), [])
