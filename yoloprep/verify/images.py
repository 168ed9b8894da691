"""An image file's bytes in; upright, resized pixels and findings out."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from yoloprep.findings import Finding, rejects
from yoloprep.geometry.orientation import UPRIGHT, upright_pixels
from yoloprep.geometry.sizes import resized_hw
from yoloprep.settings import Settings
from yoloprep.verify.decoders import Decoded, Rejected, decoding
from yoloprep.verify.jpeg import photo_memory
from yoloprep.verify.perceptual import shrunk


class VerifiedImage(NamedTuple):
    pixels: np.ndarray | None  # None if the image is rejected
    findings: list[Finding]
    original_hw: tuple[int, int] = (0, 0)  # upright
    orientation: int = UPRIGHT
    real_share: float = 1.0  # of the file's rows, from its first; the rest was cut off
    is_its_jpeg: bool = False  # decoding the file gives these very pixels
    shrunk: np.ndarray | None = None  # for its thumbnail


def verify_image(data: bytes, settings: Settings) -> VerifiedImage:
    """Each setting is read only if it matters to this image: what was read decides when the result may be reused."""
    try:
        with decoding(data, settings) as decoded:
            if any(rejects(finding.code) for finding in decoded.findings):
                return VerifiedImage(None, decoded.findings)
            return _upright_and_resized(decoded, settings)
    except Rejected as rejection:
        return VerifiedImage(None, [rejection.finding])


def _upright_and_resized(decoded: Decoded, settings: Settings) -> VerifiedImage:
    # Turning after resizing would be cheaper, but OpenCV rounds rows and columns differently.
    pixels = decoded.pixels
    if decoded.orientation != UPRIGHT:
        pixels = upright_pixels(pixels, decoded.orientation, photo_memory(pixels.shape))
    original_hw = pixels.shape[0], pixels.shape[1]
    for_thumbnail = shrunk(pixels)
    img_size = settings.img_size
    height, width = (img_size, img_size) if settings.stretches() else _stored_hw(original_hw, img_size)
    if (height, width) != original_hw:
        by_area = max(original_hw) > img_size and settings.resize == "area"
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if by_area else cv2.INTER_LINEAR)
    return VerifiedImage(
        np.ascontiguousarray(pixels),
        decoded.findings,
        original_hw,
        decoded.orientation,
        real_share=decoded.real_rows / len(decoded.pixels),
        is_its_jpeg=decoded.plain_jpeg and pixels is decoded.pixels,
        shrunk=for_thumbnail,
    )


@lru_cache(2**15)
def _stored_hw(original_hw: tuple[int, int], img_size: int) -> list[int]:
    """Remembered, since NumPy's overhead on two numbers is a fiftieth of decoding a small image."""
    return list(resized_hw(original_hw, img_size).tolist())
