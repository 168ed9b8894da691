"""Decoding with Pillow, whatever other code in this process has done to it."""

import io
from importlib import import_module

import cv2
import numpy as np
from PIL import Image, ImageFile

PLUGINS = {name.upper(): name for name in ("Jpeg", "Png", "WebP", "Bmp", "Tiff", "Gif", "Avif", "Ppm")}
PLUGINS["JPEG2000"] = "Jpeg2K"  # none of these starts a program


def open_image(data: bytes) -> Image.Image:
    """Not by Image.open, which has its own limit on pixels, and which Ultralytics makes install packages."""
    for name, plugin in PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        factory, accepts = Image.OPEN[name]
        if accepts and accepts(data[:16]) is True:
            return factory(io.BytesIO(data), "")
    raise ValueError(f"it starts with {data[:24]!r}")


def rgb_of(image: Image.Image, data: bytes) -> np.ndarray:
    """Many training scripts tell Pillow to pass over damage. OpenCV then judges the formats where it would."""
    pillow_is_lenient = ImageFile.LOAD_TRUNCATED_IMAGES and image.format in ("JPEG", "PNG", "GIF")
    if pillow_is_lenient and cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE) is None:
        raise ValueError("it is damaged or cut off")
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
