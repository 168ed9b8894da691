"""Which file names are those of images."""

_SUFFIXES = "jpg jpeg jpe jfif mpo png bmp tif tiff webp gif avif jp2 j2k jpx heic heif dng ppm pgm"
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)
