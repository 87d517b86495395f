"""The pinhole's effect on a component's centre and, to first order, on its axes (EWA splatting)."""

from typing import NamedTuple

from nsss.autodiff.ellipse import Spread
from nsss.primitives import Mat3, Real, Vec2, Vec3, clamp, formula, select

MARGIN = 0.15  # of the image's size: farther out, the first-order map would stretch components wildly


class Axis(NamedTuple):
    """The camera along one axis of the image, in pixels."""

    focal: Real
    principal: Real
    size: Real


class Pinhole(NamedTuple):
    x: Axis
    y: Axis


def _limited(slope: Real, axis: Axis) -> Real:
    """x/z or y/z, kept within the image and its margin."""
    low, high = -MARGIN * axis.size - axis.principal, (1 + MARGIN) * axis.size - axis.principal
    return clamp(slope, low / axis.focal, high / axis.focal)


@formula
def perspective(point: Vec3, axes: Mat3, pinhole: Pinhole) -> tuple[Vec2, Spread]:
    """The pixel position of a point in camera space, and A = J · axes."""
    inverse_depth = 1 / point.z

    def along(axis: Axis, offset: Real, row: Vec3) -> tuple[Real, Vec3]:
        slope = offset * inverse_depth
        reach = (row - axes.z * _limited(slope, axis)) * (axis.focal * inverse_depth)
        return slope * axis.focal + axis.principal, reach

    (x, across), (y, down) = along(pinhole.x, point.x, axes.x), along(pinhole.y, point.y, axes.y)
    return Vec2(x, y), Spread(across, down)


@formula
def perspective_backward(
    point: Vec3, axes: Mat3, pinhole: Pinhole, d_centre: Vec2, d_spread: Spread
) -> tuple[Vec3, Mat3]:
    inverse_depth = 1 / point.z
    _, spread = perspective(point, axes, pinhole)

    def along(axis: Axis, offset: Real, reach: Vec3, d_position: Real, d_reach: Vec3) -> tuple[Real, ...]:
        slope = offset * inverse_depth
        limited = _limited(slope, axis)
        d_row = d_reach * (axis.focal * inverse_depth)
        d_slope = d_position * axis.focal - select(limited == slope, d_row.dot(axes.z), 0.0)
        d_depth = -(d_slope * slope + d_reach.dot(reach)) * inverse_depth
        return d_slope * inverse_depth, d_depth, d_row, d_row * -limited

    d_x, d_z1, d_row_x, d_row_z1 = along(pinhole.x, point.x, spread.across, d_centre.x, d_spread.across)
    d_y, d_z2, d_row_y, d_row_z2 = along(pinhole.y, point.y, spread.down, d_centre.y, d_spread.down)
    return Vec3(d_x, d_y, d_z1 + d_z2), Mat3(d_row_x, d_row_y, d_row_z1 + d_row_z2)
