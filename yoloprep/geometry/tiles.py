"""Where the tiles of an image lie."""

from typing import NamedTuple


class Tile(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def tiles_of(height: int, width: int, side: int, overlap: int) -> list[Tile]:
    """Row by row. The last of a row or a column slides back to the edge, so that all have one size."""
    return [
        Tile(left, top, min(side, width), min(side, height))
        for top in _starts(height, side, overlap)
        for left in _starts(width, side, overlap)
    ]


def _starts(length: int, side: int, overlap: int) -> list[int]:
    last = max(length - side, 0)
    return [*range(0, last, side - overlap), last]
