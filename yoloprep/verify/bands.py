"""From the bands and values that a file has, to the dataset's channels in 8 bits."""

import cv2
import numpy as np

from yoloprep.findings import Finding
from yoloprep.geometry.values import to_8_bits
from yoloprep.model.pixel_format import RGB
from yoloprep.settings import Settings, ValueRange, stated_value_range, value_range_text
from yoloprep.verify.value_ranges import holds_data, range_for, values_of

MOST_CLIPPED = 0.1  # of an image's values
SAMPLED_SIDE = 256


def wanted_bands(pixels: np.ndarray, file_bands: int, channels: int) -> tuple[np.ndarray, list[Finding]]:
    """`pixels` has the first of the file's bands. Colour may still become grey, and grey colour."""
    is_colour_or_grey = (channels == 1 and file_bands == RGB) or (channels == RGB and file_bands < RGB)
    kept = (RGB if channels == 1 else 1) if is_colour_or_grey else channels
    if file_bands < kept:
        return pixels, [Finding("image-too-few-bands", f"{file_bands} of {channels}")]
    if file_bands == kept:
        return pixels, []
    rest = pixels[..., kept:]
    is_opaque_alpha = file_bands == kept + 1 and rest.size and rest.min() == rest.max()
    findings = [] if is_opaque_alpha else [Finding("image-bands-dropped", f"{file_bands} bands", f"the first {kept}")]
    return pixels[..., :kept], findings


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """From what `wanted_bands` kept, in 8 bits."""
    if pixels.shape[2] == channels:
        return pixels
    code = cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB
    return np.atleast_3d(cv2.cvtColor(pixels, code))


def in_8_bits(pixels: np.ndarray, settings: Settings) -> tuple[np.ndarray, list[Finding]]:
    if pixels.dtype == np.uint8:
        return pixels, []
    value_range = stated_value_range(settings)
    if value_range is None:  # it is so rare in its dataset that no such image was looked at beforehand
        value_range = _own_range(pixels)
        is_usual = value_range == (0, 2**16 - 1)
        fault = None if is_usual else "the dataset's other images are not deep"
    else:
        fault = _clipping(pixels, value_range)
    findings = [Finding("image-bit-depth", fault, f"scaled from {value_range_text(value_range)}")] if fault else []
    return to_8_bits(pixels, value_range), findings


def _own_range(pixels: np.ndarray) -> ValueRange:
    if pixels.dtype == np.uint16:  # as every such image of a format 1 cache was scaled
        bits = int(pixels.max()).bit_length()
        return 0, 2 ** max(8, bits + bits % 2) - 1
    values = values_of(pixels)
    return range_for([values]) if values else (0, 2**16 - 1)


def _clipping(pixels: np.ndarray, value_range: ValueRange) -> str | None:
    step = max(pixels.shape[:2]) // SAMPLED_SIDE + 1
    values = pixels[::step, ::step].astype(np.float64)
    share = np.mean(holds_data(values) & ((values < value_range[0]) | (values > value_range[1])))
    return f"{share:.0%} of its values are clipped" if share > MOST_CLIPPED else None
