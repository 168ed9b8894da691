"""The eight EXIF orientations, for pixels and for points."""

import cv2
import numpy as np

UPRIGHT = 1
# By orientation: swap the axes, then mirror left and right, then mirror top and bottom.
STEPS = np.array(
    [(0, 0, 0), (0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 0, 1)], bool
)


def upright_pixels(pixels: np.ndarray, orientation: int, memory: np.ndarray | None = None) -> np.ndarray:
    """A turned copy is made in `memory`, if that is given."""
    swap, mirror_x, mirror_y = STEPS[orientation].tolist()
    if pixels.ndim == 3 and pixels.shape[2] != 3:  # OpenCV knows only a few sizes of pixel, and drops a lone channel
        pixels = pixels.swapaxes(0, 1) if swap else pixels
        return np.ascontiguousarray(pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])
    if swap:
        if memory is not None:
            memory = memory.reshape(pixels.shape[1], pixels.shape[0], -1)
        memory = cv2.transpose(pixels, memory)
        pixels = memory
    if mirror_x or mirror_y:
        flip_code = -1 if mirror_x and mirror_y else int(mirror_x)
        pixels = cv2.flip(pixels, flip_code, dst=memory)
    return pixels


def upright_points(points_xy: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """(n, 2) normalised points, each by its own orientation."""
    steps = STEPS[orientations]
    points_xy = np.where(steps[:, :1], points_xy[:, ::-1], points_xy)
    return np.where(steps[:, 1:], 1 - points_xy, points_xy)


def upright_boxes(boxes_xyxy: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """(n, 4) normalised boxes. One whose corners are out of order stays so."""
    first = upright_points(boxes_xyxy[:, :2], orientations)
    second = upright_points(boxes_xyxy[:, 2:], orientations)
    mirrored = STEPS[orientations][:, 1:]
    return np.hstack([np.where(mirrored, second, first), np.where(mirrored, first, second)])


def swaps_axes(orientations: np.ndarray) -> np.ndarray:
    return np.asarray(STEPS[orientations, 0])
