"""The renderer's inner loops. Each is one pass over one row, a block of WIDTH pixels at a time.

A row in the making is `Planes`: a tuple of three uint16 rows for RGB, or of one for any other band, padded to whole
blocks. Its length is known when it is compiled, so testing it costs nothing. A *pair* is the 8 bytes that end with a
source pixel, which hold its left neighbour too. Weights run from 0 to 256.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint8, uint16, uint32

from yoloprep.augment.kernel.jit import inlined, prefetch
from yoloprep.augment.kernel.lanes import (
    CAN_LOOK_UP,
    TABLE_BYTES,
    WIDTH,
    Vector,
    convert,
    gather_words,
    lane_numbers,
    load,
    look_up,
    maximum,
    minimum,
    store,
    where,
)
from yoloprep.augment.matrices import Row

PAIR_BYTES = 8
Colours = Any  # a Vector for each plane
Planes = Any  # an array for each


class Taps(NamedTuple):
    """For each output column, where its upper and lower pair start (int32), and how to blend them (uint16)."""

    upper: np.ndarray
    lower: np.ndarray
    x_weight: np.ndarray
    y_weight: np.ndarray


class ComingRows(NamedTuple):
    """Where two rows start that will soon be mixed."""

    image: np.ndarray
    upper: int
    lower: int


@inlined
def blocks(left: int, right: int) -> range:
    return range(left - left % WIDTH, right, WIDTH)


@inlined
def mix(first: Vector, second: Vector, weight: Vector) -> Vector:
    """The difference may wrap around, but the sum fits 16 bits again."""
    return ((first << 8) + (second - first) * weight + 128) >> 8


@inlined
def mix_colours(first: Colours, second: Colours, weight: Vector) -> Colours:
    if len(first) == 1:
        return (mix(first[0], second[0], weight),)
    return mix(first[0], second[0], weight), mix(first[1], second[1], weight), mix(first[2], second[2], weight)


@inlined
def load_colours(planes: Planes, x: int) -> Colours:
    if len(planes) == 1:
        return (load(planes[0], x),)
    return load(planes[0], x), load(planes[1], x), load(planes[2], x)


@inlined
def paint(planes: Planes, x: int, left: int, right: int, colours: Colours) -> None:
    """Write the block at `x`, as far as it lies within left..right."""
    if x < left or x + WIDTH > right:
        inside = convert(lane_numbers() + (x - left), uint32) < right - left
        for plane in range(len(planes)):
            store(planes[plane], x, where(inside, colours[plane], load(planes[plane], x)))
    else:
        for plane in range(len(planes)):
            store(planes[plane], x, colours[plane])


@inlined
def fill(planes: Planes, left: int, right: int, rgb: tuple[int, int, int]) -> None:
    """One plane gets the first value."""
    nothing = convert(lane_numbers(), uint16) * 0
    for x in blocks(left, right):
        paint(planes, x, left, right, (nothing + rgb[0], nothing + rgb[1], nothing + rgb[2]))


@inlined
def pixel_bytes(planes: Planes, channels: int) -> int:
    """Of the source. For RGB it is a constant."""
    return 3 if len(planes) == 3 else channels


@inlined
def lead_bytes(planes: Planes, channels: int) -> int:
    """How far before a source pixel its reads begin, so that the pixel's offset says where to read."""
    return PAIR_BYTES - 3 if len(planes) == 3 else PAIR_BYTES - 1 + channels


@inlined
def _tap(coordinate: Vector, size: int) -> tuple[Vector, Vector]:
    """The later of the two source pixels around a coordinate, and its weight. Edge pixels extend outwards."""
    in_256ths = convert(minimum(maximum(coordinate * 256 - 127.5, 0), 256 * (size - 1)), int32) + 255
    return in_256ths >> 8, convert((in_256ths & 255) + 1, uint16)


@inlined
def find_taps(start: Row, step: Row, height: int, width: int, stride: int, left: int, right: int, taps: Taps) -> None:
    """Walk a line through the source. It is at the homogeneous point `start` in column `left`.

    `stride` is the bytes of a pixel.
    """
    for x in blocks(left, right):
        along = convert(lane_numbers() + (x - left), float32)
        source_x = along * step[0] + start[0]
        source_y = along * step[1] + start[1]
        if step[2] != 0 or start[2] != 1:  # only with perspective
            depth = 1 / (along * step[2] + start[2])
            source_x = source_x * depth
            source_y = source_y * depth
        column, x_weight = _tap(source_x, width)
        row, y_weight = _tap(source_y, height)
        lower = (row * width + column) * stride
        store(taps.lower, x, lower)
        store(taps.upper, x, where(row == 0, lower, lower - stride * width))
        store(taps.x_weight, x, x_weight)
        store(taps.y_weight, x, y_weight)


@inlined
def _pick(planes: Planes, data: np.ndarray, channels: int, starts: np.ndarray, x: int, weight: Vector) -> Colours:
    if len(planes) == 1:
        last_two = gather_words(data[channels:], starts, x)[3]
        # Among other bands, the left neighbour is not the byte before.
        neighbour = last_two & 255 if channels == 1 else gather_words(data, starts, x)[3] >> 8
        return (mix(neighbour, last_two >> 8, weight),)
    _, red_green, blue_red, green_blue = gather_words(data, starts, x)
    first = red_green & 255, red_green >> 8, blue_red & 255
    second = blue_red >> 8, green_blue & 255, green_blue >> 8
    return mix_colours(first, second, weight)


@inlined
def _pick_in_order(
    planes: Planes, row: np.ndarray, channels: int, starts: np.ndarray, x: int, weight: Vector
) -> Colours:
    """As `_pick`, where the starts rise or fall. If they lie close together, some CPUs fetch them all at once."""
    if CAN_LOOK_UP and len(planes) == 3:
        lowest = min(starts[x], starts[x + WIDTH - 1])
        if abs(starts[x] - starts[x + WIDTH - 1]) <= TABLE_BYTES - PAIR_BYTES:
            reds = convert(load(starts, x) - lowest, uint16) * 0x101 + 0x502  # a pair's bytes 2 and 5
            red = look_up(row, lowest, reds)
            green = look_up(row, lowest, reds + 0x101)
            blue = look_up(row, lowest, reds + 0x202)
            return mix_colours((red & 255, green & 255, blue & 255), (red >> 8, green >> 8, blue >> 8), weight)
    return _pick(planes, row, channels, starts, x, weight)


@inlined
def mix_source_rows(upper: np.ndarray, lower: np.ndarray, weight: int, out: np.ndarray) -> None:
    """It may not read past the image's end, so the last block overlaps the one before it."""
    if len(out) < WIDTH:
        for i in range(len(out)):
            out[i] = mix(int32(upper[i]), int32(lower[i]), weight)
        return
    for block in blocks(0, len(out)):
        x = min(block, len(out) - WIDTH)
        mixed = mix(convert(load(upper, x), uint16), convert(load(lower, x), uint16), weight)
        store(out, x, convert(mixed, uint8))


@inlined
def pick_from_row(
    row: np.ndarray, channels: int, taps: Taps, left: int, right: int, coming: ComingRows, planes: Planes
) -> None:
    """Meanwhile it prefetches. Asked for in one burst, the rows would hold the CPU up."""
    for x in blocks(left, right):
        for lane in range(0, WIDTH, 8):
            prefetch(coming.image, coming.upper + taps.lower[x + lane])
            prefetch(coming.image, coming.lower + taps.lower[x + lane])
        paint(planes, x, left, right, _pick_in_order(planes, row, channels, taps.lower, x, load(taps.x_weight, x)))


@inlined
def pick_from_image(
    image: np.ndarray, channels: int, taps: Taps, left: int, right: int, ahead: int, phase: int, planes: Planes
) -> None:
    """Every fourth pixel prefetches the bytes `ahead` of it. `phase` says which, so that four rows cover them all."""
    for x in blocks(left, right):
        for lane in range(0, WIDTH, 4):
            prefetch(image, taps.lower[x + lane + phase] + ahead)
        weight = load(taps.x_weight, x)
        upper = _pick(planes, image, channels, taps.upper, x, weight)
        lower = _pick(planes, image, channels, taps.lower, x, weight)
        paint(planes, x, left, right, mix_colours(upper, lower, load(taps.y_weight, x)))


@inlined
def mix_planes(planes: Planes, others: Planes, left: int, right: int, weight: int) -> None:
    for x in blocks(left, right):
        paint(planes, x, left, right, mix_colours(load_colours(planes, x), load_colours(others, x), weight))


@inlined
def write_out(plane: np.ndarray, out: np.ndarray) -> None:
    whole = len(out) - len(out) % WIDTH
    for x in blocks(0, whole):
        prefetch(out, x + 2 * len(out))
        store(out, x, convert(load(plane, x), uint8))
    for x in range(whole, len(out)):
        out[x] = plane[x]
