"""An image file's bytes in; upright, resized pixels and findings out."""

import contextlib
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from yoloprep.findings import Finding, rejects
from yoloprep.geometry.orientation import upright_pixels
from yoloprep.geometry.sizes import resized_hw
from yoloprep.settings import Settings
from yoloprep.text import excerpt
from yoloprep.verify.decoders import Decoded, Rejected, decoding
from yoloprep.verify.jpeg import photo_memory


class VerifiedImage(NamedTuple):
    pixels: np.ndarray | None  # None if the image is rejected
    findings: list[Finding]
    original_hw: tuple[int, int] = (0, 0)  # upright
    orientation: int = 1
    real_share: float = 1.0  # of the file's rows, from its first; the rest was cut off
    deep: bool = False
    by_area: bool = False
    is_its_jpeg: bool = False  # decoding the file gives these very pixels


@lru_cache(4096)
def _stored_hw(original_hw: tuple[int, int], img_size: int) -> list[int]:
    """Remembered, since NumPy's overhead on two numbers is a fiftieth of decoding a small image."""
    return list(resized_hw(original_hw, img_size).tolist())


def verify_image(data: bytes, settings: Settings) -> VerifiedImage:
    with contextlib.ExitStack() as stack:
        try:
            decoded = stack.enter_context(decoding(data, settings.max_megapixels, settings.bit_depth))
        except Rejected as rejection:
            return VerifiedImage(None, [rejection.finding])
        except MemoryError:
            raise
        except Exception as error:  # decoders raise a dozen kinds for bad bytes
            return VerifiedImage(None, [Finding("image-unreadable", excerpt(str(error).strip() or repr(error)))])
        return _upright_and_resized(decoded, settings)


def _upright_and_resized(decoded: Decoded, settings: Settings) -> VerifiedImage:
    if any(rejects(finding.code) for finding in decoded.findings):
        return VerifiedImage(None, decoded.findings)

    # Turning after resizing would be cheaper, but OpenCV rounds rows and columns differently.
    pixels = decoded.pixels
    if decoded.orientation != 1:
        pixels = upright_pixels(pixels, decoded.orientation, photo_memory(pixels.shape))
    original_hw = pixels.shape[0], pixels.shape[1]
    height, width = _stored_hw(original_hw, settings.img_size)
    by_area = settings.resize == "area" and max(original_hw) > settings.img_size
    if (height, width) != original_hw:
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if by_area else cv2.INTER_LINEAR)
    real_share = decoded.real_rows / len(decoded.pixels)
    as_is = decoded.plain_jpeg and pixels is decoded.pixels
    return VerifiedImage(
        np.ascontiguousarray(pixels),
        decoded.findings,
        original_hw,
        decoded.orientation,
        real_share,
        decoded.deep,
        by_area,
        as_is,
    )
