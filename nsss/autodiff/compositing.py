"""One splat at one pixel: signed alpha compositing, front to back in both directions."""

from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from nsss.autodiff.ellipse import Ellipse
from nsss.autodiff.projection import Splat
from nsss.autodiff.variant import Variant
from nsss.primitives import Mask, Real, Vec2, Vec3, clamp, flatten, formula, minimum, select

MAX_ALPHA = 0.99
MIN_TRANSMITTANCE = 1e-4
MAX_TRANSMITTANCE = 1e6  # each scoop can double it, so a deep stack of them would overflow


class Pixel(NamedTuple):
    features: tuple[Real, ...]  # one for each plane
    transmittance: Real  # scoops raise it, so it may pass 1 and is not monotone


class BackwardState(NamedTuple):
    """What the backward pass carries through a pixel's splats."""

    transmittance: Real
    behind: Real  # d_features · (all that is still to be composited, the background included)


class GradientSums(NamedTuple):
    """A splat's accumulated 2D gradients. They add across pixels, tiles and threads.

    With w = ∂L/∂α × the falloff's gradient along m, the first five sum w u, w v, w u², w u v, w v².
    """

    u: Real
    v: Real
    uu: Real
    uv: Real
    vv: Real
    opacity: Real
    tau: Real
    colour: Vec3
    depth: Real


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
def composite(variant: Variant, splat: Splat, cut: Real, offset: Vec2, pixel: Pixel) -> Pixel:
    """Put one splat behind what the pixel already holds. A negative alpha scoops."""
    m = offset.x * offset.x + offset.y * offset.y
    alpha = clamp(splat.opacity * variant.family.falloff(minimum(m, cut), splat.tau), -MAX_ALPHA, MAX_ALPHA)
    weight = select((m <= cut) & is_open(pixel.transmittance), alpha * pixel.transmittance, 0.0)
    features = zip(pixel.features, variant.channels.features(splat), strict=True)
    return Pixel(tuple(total + feature * weight for total, feature in features), pixel.transmittance - weight)


@formula
def over_background(variant: Variant, pixel: Pixel, background: Vec3) -> tuple[Real, ...]:
    """Only colour has a background."""
    if "rgb" not in variant.channels.names:
        return pixel.features
    return *(Vec3(*pixel.features[:3]) + background * pixel.transmittance), *pixel.features[3:]


@formula
def initial_state(features: Sequence[Real], d_features: Sequence[Real]) -> BackwardState:
    """Before the first splat, all of the finished pixel lies behind."""
    return BackwardState(1.0, _dot(d_features, features))


@formula
def composite_backward(
    variant: Variant,
    splat: Splat,
    cut: Real,
    offset: Vec2,
    d_features: Sequence[Real],
    state: BackwardState,
    sums: GradientSums,
) -> tuple[BackwardState, GradientSums]:
    """Step past one splat as `composite` did, and add this pixel's share to the splat's sums."""
    u, v = offset
    m = u * u + v * v
    falloff, m_slope, tau_slope = variant.family.falloff_and_gradient(minimum(m, cut), splat.tau)
    counts, unclipped = (m <= cut) & is_open(state.transmittance), splat.opacity * falloff
    alpha = select(counts, clamp(unclipped, -MAX_ALPHA, MAX_ALPHA), 0.0)
    weight = alpha * state.transmittance
    own = _dot(d_features, variant.channels.features(splat))
    behind = state.behind - weight * own

    d_alpha = select(alpha == unclipped, state.transmittance * own - behind / (1 - alpha), 0.0)
    w = d_alpha * m_slope
    wu, wv = w * u, w * v
    d_colour, d_depth = variant.channels.features_backward(d_features)
    return BackwardState(state.transmittance - weight, behind), GradientSums(
        *(sums.u + wu, sums.v + wv, sums.uu + wu * u, sums.uv + wu * v, sums.vv + wv * v),
        opacity=sums.opacity + d_alpha * falloff,
        tau=sums.tau - d_alpha * tau_slope if variant.family.learns_tail else sums.tau,
        colour=sums.colour + d_colour * weight,
        depth=sums.depth + d_depth * weight,
    )


@formula
def sums_in_use(variant: Variant, sums: GradientSums) -> tuple[Real, ...]:
    """Those that a back end must store. The compiler then drops the work on the rest."""
    return tuple(flatten(sums if "depth" in variant.channels.names else sums[:-1]))


@formula
def splat_gradient(variant: Variant, splat: Splat, sums: GradientSums) -> Splat:
    """Apply the factors that all of a splat's pixels share: once per splat, and not once per pixel."""
    shear, kx, ky = splat.ellipse
    slope = (
        2 * variant.family.slope_unit(splat.tau) * splat.opacity
    )  # ∂L/∂u = −slope · w u, and likewise for v
    d_centre = Vec2(slope * kx * sums.u, slope * (ky * sums.v - shear * kx * sums.u))
    d_ellipse = Ellipse(slope * sums.uv * kx / ky, -slope * sums.uu / kx, -slope * sums.vv / ky)
    d_depth = sums.depth if "depth" in variant.channels.names else -0.0  # adding −0 compiles to nothing
    return Splat(d_centre, d_ellipse, sums.opacity, sums.tau * splat.opacity, sums.colour, d_depth)


def _dot(first: Sequence[Real], second: Sequence[Real]) -> Real:
    return reduce(add, map(mul, first, second))
