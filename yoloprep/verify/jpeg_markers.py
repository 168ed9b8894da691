"""Walking the segments of a JPEG file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

PROGRESSIVE_FRAME = 0xC2
END_OF_IMAGE = 0xD9
START_OF_SCAN = 0xDA
SEARCHED_BYTES = 2**15  # in a longer file, walking the segments is quicker than searching
_EXIF = b"Exif\0\0"
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")  # restart markers have no segment, and are passed over


class Segment(NamedTuple):
    marker: int
    start: int  # of its marker
    end: int  # beyond the file, if that is cut short. A scan's data follows its segment.

    def body(self, data: bytes) -> bytes:
        return data[self.start + 4 : self.end]


def segments(data: bytes) -> Iterator[Segment]:
    position = 2
    while found := _MARKER.search(data, position):
        length = int.from_bytes(data[found.end() : found.end() + 2])
        position = found.end() + max(length, 2)
        yield Segment(found[1][0], found.start(), position)


def exif_block(data: bytes) -> bytes | None:
    """Opening the whole file with Pillow for this would cost a twentieth of a small image's time."""
    if len(data) < SEARCHED_BYTES and _EXIF not in data:
        return None
    for segment in segments(data):
        if segment.marker == START_OF_SCAN:
            break
        if data.startswith(_EXIF, segment.start + 4):
            return segment.body(data)
    return None
