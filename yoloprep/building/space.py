"""How much room the new images will need, and whether the disk has it."""

import math
import os

import numpy as np

from yoloprep.building.image_files import start_of
from yoloprep.building.job import Job
from yoloprep.building.parts import Part
from yoloprep.errors import DiskFull
from yoloprep.geometry.tiles import tiles_of
from yoloprep.model.pixel_format import PixelFormat
from yoloprep.settings import Settings
from yoloprep.storage import files, local, pathnames
from yoloprep.support.text import byte_size, counted
from yoloprep.verify.decoders import size_in_header
from yoloprep.verify.images import stored_hw

HEADERS_PER_PART = 16
JPEG_COMPRESSION = 5  # cautious, for photos


def estimate_raw_bytes(part: Part, rows: np.ndarray, settings: Settings) -> int:
    """From the headers of a few of these images."""
    if not len(rows):
        return 0
    sampled = np.random.default_rng(0).permutation(rows)[:HEADERS_PER_PART]
    clips = part.column("in_clip").take(sampled).to_pylist()
    paths = part.column("path").take(sampled).to_pylist()
    starts = files.overlapped(
        start_of, [os.fsdecode(path) for path, clip in zip(paths, clips, strict=True) if not clip]
    )
    sizes = [*filter(None, map(size_in_header, starts)), *((clip["height"], clip["width"]) for clip in clips if clip)]
    pixels = [_stored_pixels(size, settings) for size in sizes or [(1, 1)]]
    return len(rows) * PixelFormat.of(part.facts).channels * sum(pixels) // len(pixels)


def _stored_pixels(size: tuple[int, int], settings: Settings) -> int:
    count = 1
    if settings.tile and min(size) and settings.allows_pixels(math.prod(size)):
        tiles = tiles_of(*size, settings.tile, settings.overlap_px())
        count = len(tiles)
        size = tiles[0].height, tiles[0].width
    return count * math.prod(stored_hw((max(size[0], 1), max(size[1], 1)), settings.img_size, settings.stretches()))


def require_space(job: Job, images: int, raw_bytes: int) -> None:
    """Also tells the user what is about to happen."""
    encoded_bytes = raw_bytes / JPEG_COMPRESSION
    needed = raw_bytes if job.settings.pixels == "npy" else encoded_bytes
    plan = f"Decoding {counted(images, 'image')} into about {byte_size(needed)}"
    if pathnames.is_remote(job.cache):
        job.monitor.say(f"{plan}.")
        return
    free = local.free_bytes(job.cache)
    if needed > free:
        smaller = f"With --pixels jpeg they need about {byte_size(encoded_bytes)}. " if needed > encoded_bytes else ""
        raise DiskFull(
            f"{counted(images, 'image')} need about {byte_size(needed)}, but {job.cache} has {byte_size(free)} free. "
            f"{smaller}Free some space, choose another disk, or lower --img-size."
        )
    job.monitor.say(f"{plan} ({byte_size(free)} free).")
