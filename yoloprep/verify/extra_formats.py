"""HEIC and DNG, whose decoders come with the [formats] extra."""

import io
from collections.abc import Callable

import numpy as np
from PIL import TiffImagePlugin

DNG_VERSION_TAG = 50706
SizeCheck = Callable[[int, int], None]


def extra_format_of(data: bytes) -> str | None:
    """A DNG must not be taken for the TIFF that it is: its first image is a thumbnail."""
    if data[4:8] == b"ftyp":
        brands = data[8 : int.from_bytes(data[:4])]
        return "HEIC" if b"he" in brands and b"avi" not in brands else None
    if data[:4] in (b"II*\0", b"MM\0*"):
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[:8])
        file = io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        return "DNG" if DNG_VERSION_TAG in tags else None
    return None


def decode_heic(data: bytes, check_size: SizeCheck) -> np.ndarray:
    """Upright RGB."""
    import pillow_heif

    image = pillow_heif.open_heif(io.BytesIO(data))
    check_size(*image.size)
    return np.asarray(image.to_pillow().convert("RGB"))


def decode_dng(data: bytes, check_size: SizeCheck) -> np.ndarray:
    """Upright RGB, developed with the camera's white balance."""
    import rawpy

    with rawpy.RawPy() as raw:
        raw.open_buffer(io.BytesIO(data))
        check_size(raw.sizes.width, raw.sizes.height)
        return np.asarray(raw.postprocess(use_camera_wb=True))


DECODERS = {"HEIC": decode_heic, "DNG": decode_dng}
