"""Solids as signed distance functions: negative inside, and rounded like a wooden toy's parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

Point: TypeAlias = tuple[float, float, float]
AxisName: TypeAlias = Literal["x", "y", "z"]
Coordinates: TypeAlias = Sequence[
    np.ndarray
]  # x, y and z from the shape's centre, broadcast against each other


@dataclass(frozen=True)
class Shape:
    centre: Point
    half_size: Point  # of a box that holds it
    distance: Callable[[Coordinates], np.ndarray]


def box(centre: Point, size: Point, rounding: float = 0.04) -> Shape:
    def distance(at: Coordinates) -> np.ndarray:
        return _corner([abs(offset) - side / 2 for offset, side in zip(at, size, strict=True)], rounding)

    return Shape(centre, (size[0] / 2, size[1] / 2, size[2] / 2), distance)


def drum(
    centre: Point, axis: AxisName, length: float, radius: float, flare: float = 0.0, rounding: float = 0.03
) -> Shape:
    """A cylinder, or with `flare` a cone, whose radius grows by that much per unit along the axis."""

    def profile(across: np.ndarray, along: np.ndarray) -> np.ndarray:
        side = (across - radius - flare * along) / (1 + flare**2) ** 0.5
        return _corner([side, abs(along) - length / 2], rounding)

    return _turned(centre, axis, length / 2, radius + abs(flare) * length / 2, profile)


def ring(centre: Point, axis: AxisName, radius: float, thickness: float) -> Shape:
    """A torus. `radius` reaches the middle of its tube, and `thickness` is the tube's own radius."""
    return _turned(
        centre,
        axis,
        thickness,
        radius + thickness,
        lambda across, along: _length([across - radius, along]) - thickness,
    )


def ball(centre: Point, radius: float) -> Shape:
    return Shape(centre, (radius, radius, radius), lambda at: _length(at) - radius)


def bar(start: Point, end: Point, radius: float) -> Shape:
    """Everything within `radius` of a line segment."""
    x, y, z = ((a + b) / 2 for a, b in zip(start, end, strict=True))
    half = (end[0] - x, end[1] - y, end[2] - z)

    def distance(at: Coordinates) -> np.ndarray:
        along = (at[0] * half[0] + at[1] * half[1] + at[2] * half[2]) / sum(side**2 for side in half)
        along = along.clip(-1, 1)
        return _length([offset - along * side for offset, side in zip(at, half, strict=True)]) - radius

    return Shape((x, y, z), (abs(half[0]) + radius, abs(half[1]) + radius, abs(half[2]) + radius), distance)


def _turned(
    centre: Point, axis: AxisName, half_length: float, radius: float, profile: Callable[..., np.ndarray]
) -> Shape:
    """A 2D distance function spun about an axis, as on a lathe."""
    index = "xyz".index(axis)
    x, y, z = (half_length if name == axis else radius for name in "xyz")
    return Shape(centre, (x, y, z), lambda at: profile(_length([at[index - 1], at[index - 2]]), at[index]))


def _length(parts: Coordinates) -> np.ndarray:
    return np.sqrt(sum(part * part for part in parts))


def _corner(sides: Coordinates, rounding: float) -> np.ndarray:
    """The distance to where perpendicular faces meet, from the distance to each."""
    sides = [side + rounding for side in sides]
    inside = np.minimum(reduce(np.maximum, sides), 0)
    return _length([np.maximum(side, 0) for side in sides]) + inside - rounding
