"""Which file names are those of images, of videos, and of their tiles and frames."""

from collections.abc import Sequence

_SUFFIXES = "jpg jpeg jpe jfif mpo png bmp tif tiff webp gif avif jp2 j2k jpx heic heif dng ppm pgm"
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
VIDEO_SUFFIXES = (".mov", ".avi", ".mp4", ".mpg", ".mpeg", ".m4v", ".wmv", ".mkv", ".webm")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def frame_path(video: str, frame: int) -> str:
    """A frame is named as if its video were a folder, so that each sample has a path and a stem of its own."""
    stem = video.rpartition("/")[2].rpartition(".")[0].replace(".", "_")
    return f"{video}/{stem}_{frame:06}"


def tile_stem(stem: str, crop: Sequence[int] | None) -> str:
    """A tile's ends with its left and top."""
    return f"{stem}__{crop[0]}_{crop[1]}" if crop else stem


def video_of(frame_path: str) -> str:
    return frame_path.rpartition("/")[0]
