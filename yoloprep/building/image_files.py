"""Reading image files for a build, within the memory budget."""

import math
from collections.abc import Callable, Iterator, Sequence

from yoloprep.settings import Settings
from yoloprep.storage import files
from yoloprep.verify.admission import BYTES_PER_PIXEL, admitted
from yoloprep.verify.decoders import size_in_header

HEADER_BYTES = 2**18
LARGE_FILE_BYTES = 2**25  # such a file is not read until there is room for it
MAX_FILES_AHEAD = 16  # downloads in flight for each worker
MAX_BYTES_AHEAD = 2**26


def map_contents[Result](
    function: Callable[[files.Content], Result], paths: Sequence[str], sizes: Sequence[int], settings: Settings
) -> Iterator[Result]:
    """`function` of each file's content, in order. `sizes` are the files' sizes when they were listed."""
    limit = _max_file_bytes(settings)
    small_paths = [None if size > LARGE_FILE_BYTES else path for path, size in zip(paths, sizes, strict=True)]
    largest_small = max((size for size in sizes if size <= LARGE_FILE_BYTES), default=0)
    ahead = min(MAX_BYTES_AHEAD // max(largest_small, 1), MAX_FILES_AHEAD)
    for path, size, content in zip(paths, sizes, files.read_each(small_paths, limit, ahead), strict=True):
        if content is not None:
            yield function(content)
            continue
        with admitted(_memory_needed(path, size) if size <= limit else 0):
            result = function(files.try_read(path, limit))
        yield result


def start_of(path: str) -> bytes:
    try:
        return files.read_range(path, 0, HEADER_BYTES)
    except files.LASTING_ERRORS:
        return b""


def _memory_needed(path: str, file_bytes: int) -> float:
    """A TIFF may keep its header at its end. Then it is decoded alone."""
    size = size_in_header(start_of(path))
    return file_bytes + BYTES_PER_PIXEL * math.prod(size) if size else math.inf


def _max_file_bytes(settings: Settings) -> float:
    """An uncompressed pixel takes up to 8 bytes; the rest is room for metadata and further frames."""
    return 8e6 * settings.max_megapixels + 2**28
