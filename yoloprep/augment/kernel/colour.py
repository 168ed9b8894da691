"""The HSV shift of one row: RGB to HSV and back in closed form, with one division and no table."""

import numpy as np
from numpy import float32, int16, int32, uint16, uint32

from yoloprep.augment.kernel.jit import compiled, inlined
from yoloprep.augment.kernel.lanes import Vector, convert, load, maximum, minimum, store, where
from yoloprep.augment.kernel.rows import Colours, Planes, blocks, load_colours, paint


@compiled
def recolour(planes: Planes, left: int, right: int, hsv: np.ndarray, scratch: np.ndarray) -> None:
    """`hsv` is the turns of hue, then the gains of saturation and value, each under 4. `scratch` is two rows.

    The float and the integer work are separate passes: together they are more than the CPU can keep in flight.
    """
    if hsv[0] == 0 and hsv[1] == 1 and hsv[2] == 1:
        return
    if len(planes) == 1:
        _brighten(planes, left, right, hsv[2])
        return
    values = scratch[0]
    stretches = scratch[1]
    hue_shift = int((hsv[0] - np.floor(hsv[0])) * 48 * 256)
    saturation_gain = hsv[1]
    value_gain = hsv[2]
    for x in blocks(left, right):
        new_value, stretch = _apply_gains(load_colours(planes, x), saturation_gain, value_gain)
        store(values, x, new_value)
        store(stretches, x, stretch)
    for x in blocks(left, right):
        turned = _turn_hue(load_colours(planes, x), hue_shift, load(values, x), load(stretches, x))
        paint(planes, x, left, right, turned)


@inlined
def _brighten(planes: Planes, left: int, right: int, gain: float) -> None:
    """Grey has only a value."""
    for x in blocks(left, right):
        value = minimum(convert(convert(load(planes[0], x), int32), float32) * gain + 0.5, 255)
        paint(planes, x, left, right, (convert(convert(value, int32), uint16),))


@inlined
def _value_and_chroma(colours: Colours) -> tuple[Vector, Vector]:
    red, green, blue = colours
    value = maximum(maximum(red, green), blue)
    return value, value - minimum(minimum(red, green), blue)


@inlined
def _apply_gains(colours: Colours, saturation_gain: float, value_gain: float) -> tuple[Vector, Vector]:
    """The new value in 16ths, and the new chroma over the old in 4096ths."""
    value, chroma = _value_and_chroma(colours)
    value = convert(convert(value, int32), float32)
    chroma = convert(convert(chroma, int32), float32)
    new_value = minimum(value * (16 * value_gain), 16 * 255)
    saturated_chroma = minimum(chroma * saturation_gain, value)
    stretch = new_value * saturated_chroma / maximum(value * chroma * (1 / 256), 1 / 256)
    return convert(convert(new_value, int32), uint16), convert(convert(stretch, int32), uint16)


@inlined
def _turn_hue(colours: Colours, hue_shift: int, new_value: Vector, stretch: Vector) -> Colours:
    """A full turn of hue is taken as 48 times the pixel's own chroma, and `hue_shift` is in 256ths of the chroma.

    Hue then needs no division, and how far a channel lies below the brightest is a distance along the hue circle.
    """
    red, green, blue = colours
    value, chroma = _value_and_chroma(colours)
    sixth = chroma << 3
    third = sixth + sixth
    half = third + sixth

    # Hue starts at magenta, so red, green and blue lie at 1, 3 and 5 sixths.
    hue = where(value == red, green - blue, where(value == green, blue - red, red - green)) << 3
    hue = hue + where(value == red, sixth, where(value == green, half, half + third))
    hue = hue + chroma * (hue_shift >> 8) + (chroma * (hue_shift & 255) >> 8)
    hue = minimum(hue, hue - half - half)  # within one turn: below that, the subtraction wraps around

    top = new_value + 8  # rounds the 16ths
    return (
        _lower(top, _beyond(third, _distance(hue, third + third)), sixth, stretch),
        _lower(top, _beyond(_distance(hue, half), sixth), sixth, stretch),
        _lower(top, _beyond(third, _distance(hue, third)), sixth, stretch),
    )


@inlined
def _lower(top: Vector, depth: Vector, deepest: Vector, stretch: Vector) -> Vector:
    drop = convert(minimum(depth, deepest) << 5, uint32) * convert(stretch, uint32) >> 16
    return (top - convert(drop, uint16)) >> 4


@inlined
def _beyond(a: Vector, b: Vector) -> Vector:
    """a - b, or 0 where b is larger."""
    return maximum(a, b) - b


@inlined
def _distance(a: Vector, b: Vector) -> Vector:
    difference = convert(a - b, int16)
    return convert(maximum(difference, 0 - difference), uint16)
