"""The floor under a build: decode, resize and write on the same threads, with no checks, labels or EXIF turns.

python -m benchmarks.bare DATASET OUTPUT SIZE does so in a process of its own, and waits for the disk, as a build does.
"""

import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from yoloprep.storage.machine import usable_cores


def bare(root, output, size, durable=False):
    def work(paths):
        with open(output / paths[0].name, "wb") as file:
            for path in paths:
                pixels = simplejpeg.decode_jpeg(path.read_bytes())
                height, width = (math.ceil(side * size / max(pixels.shape)) for side in pixels.shape[:2])
                file.write(pixels if max(pixels.shape) == size else cv2.resize(pixels, (width, height)))
            if durable:
                file.flush(), os.fsync(file.fileno())

    output.mkdir()
    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(work, np.array_split(sorted(root.glob("images/**/*.jpg")), usable_cores())))


if __name__ == "__main__":
    bare(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), durable=True)
