"""3x3 matrices as tuples of rows, which compiled code keeps in registers.

Coordinates are continuous: pixel (0, 0) covers 0..1, with its centre at 0.5.
"""

import math
from typing import Any

from yoloprep.augment.kernel.jit import compiled

Row = tuple[float, float, float]
Matrix = tuple[Row, Row, Row]


@compiled
def scaling(x: float, y: float, shift_x: float, shift_y: float) -> Matrix:
    """Scale, then shift."""
    return (x, 0.0, shift_x), (0.0, y, shift_y), (0.0, 0.0, 1.0)


@compiled
def rotation(degrees: float, scale: float) -> Matrix:
    cos = scale * math.cos(math.radians(degrees))
    sin = scale * math.sin(math.radians(degrees))
    return (cos, sin, 0.0), (-sin, cos, 0.0), (0.0, 0.0, 1.0)


@compiled
def _row_times(row: Row, m: Matrix) -> Row:
    a, b, c = row
    return (
        a * m[0][0] + b * m[1][0] + c * m[2][0],
        a * m[0][1] + b * m[1][1] + c * m[2][1],
        a * m[0][2] + b * m[1][2] + c * m[2][2],
    )


@compiled
def chain(first: Matrix, second: Matrix) -> Matrix:
    """The matrix that applies `first`, then `second`."""
    return _row_times(second[0], first), _row_times(second[1], first), _row_times(second[2], first)


@compiled
def determinant(m: Matrix) -> float:
    """Negative if the matrix mirrors."""
    (a, b, c), (d, e, f), (g, h, i) = m
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


@compiled
def inverse(m: Matrix) -> Matrix:
    (a, b, c), (d, e, f), (g, h, i) = m
    k = 1.0 / determinant(m)
    return (
        (k * (e * i - f * h), k * (c * h - b * i), k * (b * f - c * e)),
        (k * (f * g - d * i), k * (a * i - c * g), k * (c * d - a * f)),
        (k * (d * h - e * g), k * (b * g - a * h), k * (a * e - b * d)),
    )


@compiled
def apply(m: Matrix, x: float, y: float) -> Row:
    """The homogeneous image of a point."""
    return (
        m[0][0] * x + m[0][1] * y + m[0][2],
        m[1][0] * x + m[1][1] * y + m[1][2],
        m[2][0] * x + m[2][1] * y + m[2][2],
    )


@compiled
def load(array: Any) -> Matrix:
    return (
        (array[0, 0], array[0, 1], array[0, 2]),
        (array[1, 0], array[1, 1], array[1, 2]),
        (array[2, 0], array[2, 1], array[2, 2]),
    )


@compiled
def store(m: Matrix, array: Any) -> None:
    for row in range(3):
        array[row, 0], array[row, 1], array[row, 2] = m[row]
