"""A square crop of each box, in a folder for its class, as classifiers take them."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from yoloprep.geometry.boxes import centres_of
from yoloprep.insight.output.file_names import unique_names
from yoloprep.insight.output.images import as_jpeg
from yoloprep.insight.output.writing import Sample, Written
from yoloprep.model.pixel_format import as_rgb
from yoloprep.storage import files

CROP_GAIN = 1.3
CROP_MARGIN_PX = 30
GREY = 114, 114, 114


class CropsLayout:
    def __init__(self, folder: str, names: list[str]) -> None:
        self.folder = folder
        self._class_folders = list(unique_names(names))

    def write(self, sample: Sample) -> Written:
        row = sample.row
        with sample.image.pixels() as bands:
            pixels = np.ascontiguousarray(as_rgb(bands))
            for at, (number, box_xyxy) in enumerate(zip(row["classes"], row["boxes_xyxy"], strict=True)):
                crop = square_crop(pixels, box_xyxy, row["original_width"])
                folder = f"{self.folder}/{row['split']}/{self._class_folders[number]}"
                files.write_new(f"{folder}/{sample.stem}_{at}.jpg", as_jpeg(crop))
        return Written(Counter())

    def finish(self, splits: list[str], records: list[None]) -> None:
        """The folders say it all."""


def square_crop(pixels: np.ndarray, box_xyxy: Sequence[float], original_width: int) -> np.ndarray:
    """Centred on the box, and grey beyond the image. The margin is in pixels of the original."""
    height, width = pixels.shape[:2]
    x, y, box_width, box_height = centres_of(np.array([box_xyxy]) * [width, height, width, height])[0]
    side = max(round(CROP_GAIN * max(box_width, box_height) + CROP_MARGIN_PX * width / original_width), 1)
    shift = np.array([[1, 0, -round(x - side / 2)], [0, 1, -round(y - side / 2)]], np.float64)
    return cv2.warpAffine(pixels, shift, (side, side), flags=cv2.INTER_NEAREST, borderValue=GREY)
