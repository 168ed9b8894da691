"""How much room the new images will need, and whether the disk has it."""

import os
import shutil

import numpy as np

from yoloprep.building.image_files import start_of
from yoloprep.building.job import Job
from yoloprep.building.parts import Part
from yoloprep.errors import DiskFull
from yoloprep.geometry.sizes import resized_hw
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.support.text import byte_size, counted
from yoloprep.verify.decoders import size_in_header

HEADERS_PER_PART = 16
JPEG_COMPRESSION = 5  # cautious, for photos


def estimate_raw_bytes(part: Part, rows: np.ndarray, settings: Settings) -> int:
    """From the headers of a few of these images."""
    if not len(rows):
        return 0
    img_size = settings.img_size
    if settings.stretches():
        return len(rows) * int(PixelFormat().bytes_of(img_size, img_size))
    sampled = np.random.default_rng(0).permutation(rows)[:HEADERS_PER_PART]
    paths = map(os.fsdecode, part.column("path").take(sampled).to_pylist())
    sizes = [size for size in map(size_in_header, files.overlapped(start_of, paths)) if size] or [(1, 1)]
    total = sum(PixelFormat().bytes_of(*resized_hw(size, img_size).tolist()) for size in sizes)
    return int(len(rows) * total // len(sizes))


def require_space(job: Job, images: int, raw_bytes: int) -> None:
    """Also tells the user what is about to happen."""
    encoded_bytes = raw_bytes / JPEG_COMPRESSION
    needed = raw_bytes if job.settings.pixels == "npy" else encoded_bytes
    plan = f"Decoding {counted(images, 'image')} into about {byte_size(needed)}"
    if files.is_remote(job.cache):
        job.monitor.say(f"{plan}.")
        return
    free = shutil.disk_usage(job.cache).free
    if needed > free:
        smaller = f"With --pixels jpeg they need about {byte_size(encoded_bytes)}. " if needed > encoded_bytes else ""
        raise DiskFull(
            f"{counted(images, 'image')} need about {byte_size(needed)}, but {job.cache} has {byte_size(free)} free. "
            f"{smaller}Free some space, choose another disk, or lower --img-size."
        )
    job.monitor.say(f"{plan} ({byte_size(free)} free).")
