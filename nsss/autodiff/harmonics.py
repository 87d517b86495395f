"""View-dependent colour from real spherical harmonics to degree 3, in 3DGS's order and signs."""

import math
from typing import TypeAlias

from nsss.autodiff.component import inverse_length
from nsss.primitives import Mask, Real, Vec3, formula, maximum, select

Harmonics: TypeAlias = tuple[Vec3, ...]  # sixteen RGB coefficients

# The signed constant in front of each of `basis_polynomials`.
NORMS = tuple(
    (-1) ** index * math.sqrt(square / math.pi)
    for band in (
        (1 / 4,),
        (3 / 4, 3 / 4, 3 / 4),
        (15 / 4, 15 / 4, 5 / 16, 15 / 4, 15 / 16),
        (35 / 32, 105 / 4, 21 / 32, 7 / 16, 21 / 32, 105 / 16, 35 / 32),
    )
    for index, square in enumerate(band, start=len(band) // 2)
)


@formula
def basis(direction: Vec3) -> tuple[Real, ...]:
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    polynomials = (
        *(1.0, y, z, x),
        *(x * y, y * z, 2 * zz - xx - yy, x * z, xx - yy),
        *(y * (3 * xx - yy), x * y * z, y * (4 * zz - xx - yy), z * (2 * zz - 3 * (xx + yy))),
        *(x * (4 * zz - xx - yy), z * (xx - yy), x * (xx - 3 * yy)),
    )
    return tuple(norm * value for norm, value in zip(NORMS, polynomials, strict=True))


@formula
def basis_backward(direction: Vec3, d_basis: tuple[Real, ...]) -> Vec3:
    x, y, z = direction
    xx, yy, zz, xy, xz, yz = x * x, y * y, z * z, x * y, x * z, y * z
    d = [norm * value for norm, value in zip(NORMS, d_basis, strict=True)]
    return (
        Vec3(d[3], d[1], d[2])
        + Vec3(d[4] * y + d[7] * z, d[4] * x + d[5] * z, d[5] * y + d[7] * x)
        + Vec3(x * (d[8] - d[6]), -y * (d[8] + d[6]), 2 * z * d[6]) * 2
        + Vec3(6 * xy, 3 * (xx - yy), 0.0) * d[9]
        + Vec3(yz, xz, xy) * d[10]
        + Vec3(-2 * xy, 4 * zz - xx - 3 * yy, 8 * yz) * d[11]
        + Vec3(-6 * xz, -6 * yz, 6 * zz - 3 * (xx + yy)) * d[12]
        + Vec3(4 * zz - 3 * xx - yy, -2 * xy, 8 * xz) * d[13]
        + Vec3(2 * xz, -2 * yz, xx - yy) * d[14]
        + Vec3(3 * (xx - yy), -6 * xy, 0.0) * d[15]
    )


@formula
def shade(harmonics: Harmonics, ray: Vec3) -> Vec3:
    """The colour seen along `ray`, which runs from the camera to the component."""
    colour = Vec3(0.5, 0.5, 0.5)
    for coefficient, weight in zip(harmonics, basis(ray * inverse_length(ray)), strict=True):
        colour += coefficient * weight
    return Vec3(*(maximum(channel, 0.0) for channel in colour))


@formula
def shade_backward(
    harmonics: Harmonics, ray: Vec3, d_colour: Vec3, revives: Mask = False
) -> tuple[Harmonics, Vec3]:
    """A channel that is clamped to 0 has no gradient. With `revives`, it takes any that would brighten it."""
    normaliser = inverse_length(ray)
    direction = ray * normaliser
    channels = zip(shade(harmonics, ray), d_colour, strict=True)
    d_sum = Vec3(*(select((lit > 0) | ((d < 0) & revives), d, 0.0) for lit, d in channels))
    d_direction = basis_backward(direction, tuple(coefficient.dot(d_sum) for coefficient in harmonics))
    d_ray = (d_direction - direction * direction.dot(d_direction)) * normaliser
    return tuple(d_sum * weight for weight in basis(direction)), d_ray
