"""Resizing images of any number of channels."""

import cv2
import numpy as np

CHANNELS_AT_ONCE = 4  # the most that every filter of OpenCV's takes


def resized(pixels: np.ndarray, size_hw: tuple[int, int], by_area: bool = False) -> np.ndarray:
    """(H, W, C), which keeps its last axis even if that is 1."""
    if pixels.shape[:2] == size_hw:
        return pixels
    method = cv2.INTER_AREA if by_area else cv2.INTER_LINEAR
    groups = [
        cv2.resize(pixels[..., first : first + CHANNELS_AT_ONCE], size_hw[::-1], interpolation=method)
        for first in range(0, pixels.shape[2], CHANNELS_AT_ONCE)
    ]
    return np.dstack(groups) if len(groups) > 1 else np.asarray(groups[0].reshape(*size_hw, -1))
