"""Pixels as floats, in one pass: writing them is most of the cost."""

import numpy as np

from yoloprep.augment.kernel.jit import entry_point


@entry_point
def write_floats(
    image: np.ndarray, crop_xyxy: tuple[int, int, int, int], gains: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Puts the crop of uint8 (C, H, W) at the top left of float32 `out`, scaled by channel. The rest becomes 0."""
    left, top, right, bottom = crop_xyxy
    for channel in range(len(image)):
        gain = gains[channel]
        offset = offsets[channel]
        for y in range(out.shape[1]):
            source = image[channel, top + y, left:right] if top + y < bottom else image[channel, 0, :0]
            row = out[channel, y]
            for x in range(len(source)):
                row[x] = np.float32(source[x]) * gain + offset
            padding = row[len(source) :]
            for x in range(len(padding)):
                padding[x] = 0
