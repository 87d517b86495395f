"""One splat at one pixel: signed alpha compositing, front to back in both directions."""

from typing import NamedTuple

from nsss.autodiff.ellipse import Ellipse
from nsss.autodiff.projection import Splat
from nsss.autodiff.student import falloff, falloff_slopes
from nsss.primitives import Mask, Real, Vec2, Vec3, clamp, formula, minimum, select

MAX_ALPHA = 0.99
MIN_TRANSMITTANCE = 1e-4
MAX_TRANSMITTANCE = 1e6  # each scoop can double it, so a deep stack of them would overflow


class Pixel(NamedTuple):
    colour: Vec3
    transmittance: Real  # scoops raise it, so it may pass 1 and is not monotone


class Trail(NamedTuple):
    """What the backward pass carries through a pixel's splats."""

    transmittance: Real
    behind: Real  # d_colour · (all that is still to be blended, the background included)


class Moments(NamedTuple):
    """Sums over pixels from which a splat's gradient follows. They add across pixels, tiles and threads.

    With d = α ∂L/∂α and w = d/(1 + mτ), the first five are the sums of w u, w v, w u², w u v and w v².
    """

    u: Real
    v: Real
    uu: Real
    uv: Real
    vv: Real
    opacity: Real
    tau: Real
    colour: Vec3


@formula
def is_open(transmittance: Real) -> Mask:
    """Whether a pixel takes more splats. Once it stops, its transmittance stays, and so it never reopens."""
    return (transmittance >= MIN_TRANSMITTANCE) & (transmittance <= MAX_TRANSMITTANCE)


@formula
def whitened_offset(splat: Splat, position: Vec2) -> Vec2:
    """A pixel's (u, v): its offset from the splat's centre, in σ."""
    dx, dy = position.x - splat.centre.x, position.y - splat.centre.y
    return Vec2((dx - splat.ellipse.shear * dy) * splat.ellipse.kx, dy * splat.ellipse.ky)


@formula
def composite(splat: Splat, cut: Real, offset: Vec2, pixel: Pixel) -> Pixel:
    """Blend one splat behind what the pixel already holds. A negative alpha scoops."""
    m = offset.x * offset.x + offset.y * offset.y
    alpha = clamp(splat.opacity * falloff(minimum(m, cut), splat.tau), -MAX_ALPHA, MAX_ALPHA)
    weight = select((m <= cut) & is_open(pixel.transmittance), alpha * pixel.transmittance, 0.0)
    return Pixel(pixel.colour + splat.colour * weight, pixel.transmittance - weight)


@formula
def over_background(pixel: Pixel, background: Vec3) -> Vec3:
    return pixel.colour + background * pixel.transmittance


@formula
def start_trail(colour: Vec3, d_colour: Vec3) -> Trail:
    """Before the first splat, all of the finished colour lies behind."""
    return Trail(1.0, d_colour.dot(colour))


@formula
def composite_backward(
    splat: Splat, cut: Real, offset: Vec2, d_colour: Vec3, trail: Trail, sums: Moments
) -> tuple[Trail, Moments]:
    """Step past one splat as `composite` did, and add this pixel's share to the splat's moments."""
    u, v = offset
    m = u * u + v * v
    kernel, damping, tau_slope = falloff_slopes(minimum(m, cut), splat.tau)
    unclipped = select((m <= cut) & is_open(trail.transmittance), splat.opacity * kernel, 0.0)
    alpha = clamp(unclipped, -MAX_ALPHA, MAX_ALPHA)
    weight = alpha * trail.transmittance
    own = d_colour.dot(splat.colour)
    behind = trail.behind - weight * own

    # ∂L/∂α = T (c · g) − behind/(1 − α)
    d = select(alpha == unclipped, weight * own - behind * (alpha / (1 - alpha)), 0.0)
    w = d * damping
    wu, wv = w * u, w * v
    return Trail(trail.transmittance - weight, behind), Moments(
        *(sums.u + wu, sums.v + wv, sums.uu + wu * u, sums.uv + wu * v, sums.vv + wv * v),
        opacity=sums.opacity + d,
        tau=sums.tau - d * tau_slope,
        colour=sums.colour + d_colour * weight,
    )


@formula
def splat_gradient(splat: Splat, sums: Moments) -> Splat:
    """Apply the factors that all of a splat's pixels share: once per splat, and not once per pixel."""
    shear, kx, ky = splat.ellipse
    slope = 1 + 2 * splat.tau  # ∂L/∂u = −slope · w u, and likewise for v
    d_centre = Vec2(slope * kx * sums.u, slope * (ky * sums.v - shear * kx * sums.u))
    d_ellipse = Ellipse(slope * sums.uv * kx / ky, -slope * sums.uu / kx, -slope * sums.vv / ky)
    return Splat(d_centre, d_ellipse, sums.opacity / splat.opacity, sums.tau, sums.colour)
