"""Exactly which pixels a splat touches: the ellipse inside which |alpha| ≥ 1/255."""

from typing import NamedTuple

from nsss.autodiff.projection import Splat, Viewpoint
from nsss.families import MIN_ALPHA, Family
from nsss.primitives import Mask, Real, clamp, exp, floor, formula, maximum, minimum, polynomial, select, sqrt

# ln of Student's 0.995 quantile as a polynomial in τ on [0, 1], to 2·10⁻⁵.
LOG_T_CRITICAL = (0.946184621, 1.90924725, 1.58327477, 0.752395479, -2.23166154, 1.61116859, -0.417120122)
MIN_T_CRITICAL = 3.0
SLACK = 1e-3  # px added around a footprint, so that rounding cannot hide a pixel from the test of m ≤ cut


class Rectangle(NamedTuple):
    """The first and last pixel columns and rows, as whole numbers."""

    left: Real
    top: Real
    right: Real
    bottom: Real


class Footprint(NamedTuple):
    cut: Real  # the largest squared Mahalanobis distance that counts
    box: Rectangle  # within the image; meaningless unless the splat is visible


class Projected(NamedTuple):
    """What a back end keeps of a component while it draws one view."""

    splat: Splat
    footprint: Footprint


@formula
def pixel_range(low: Real, high: Real) -> tuple[Real, Real]:
    """The first and last pixel whose centre lies between two coordinates. First > last if none does."""
    return -floor((0.5 + SLACK) - low), floor(high - (0.5 - SLACK))


def exact_cut(family: Family, opacity: Real, tau: Real) -> Real:
    """The m at which |alpha| falls to 1/255. It is negative for a splat that is fainter all over."""
    return family.cut(maximum(abs(opacity) / MIN_ALPHA, 0.5), tau)


def t_critical(tau: Real) -> Real:
    """The 0.995 quantile of Student's t with ν = 1/τ degrees of freedom."""
    return exp(polynomial(tau, LOG_T_CRITICAL))


def t_critical_cut(tau: Real) -> Real:
    """The m at which the paper truncates."""
    radius = maximum(t_critical(tau), MIN_T_CRITICAL)
    return radius * radius


def footprint(family: Family, splat: Splat, view: Viewpoint) -> tuple[Footprint, Mask]:
    """The footprint, and whether it is visible. A splat with a NaN in its shape is not."""
    cut = exact_cut(family, splat.opacity, splat.tau)
    cut = select(view.t_critical > 0, minimum(cut, t_critical_cut(splat.tau)), cut)
    (x, y), (shear, kx, ky) = splat.centre, splat.ellipse
    half_height = sqrt(cut) / ky
    half_width = sqrt(cut / (kx * kx) + (shear * half_height) * (shear * half_height))
    left, right = pixel_range(x - half_width, x + half_width)
    top, bottom = pixel_range(y - half_height, y + half_height)
    last_column, last_row = view.pinhole.x.size - 1, view.pinhole.y.size - 1
    box = Rectangle(
        maximum(left, 0.0), maximum(top, 0.0), minimum(right, last_column), minimum(bottom, last_row)
    )
    covers_pixels = (left <= right) & (top <= bottom) & (box.left <= box.right) & (box.top <= box.bottom)
    return Footprint(cut, box), (splat.depth >= view.near) & (splat.depth > 0) & (cut > 0) & covers_pixels


@formula
def band_span(splat: Splat, cut: Real, top: Real, bottom: Real) -> tuple[Real, Real]:
    """The first and last pixel column that the footprint reaches within the pixel rows `top` to `bottom`.

    The band must overlap the footprint's box. The columns are not clipped to the image.
    """
    (x, y), (shear, kx, ky) = splat.centre, splat.ellipse
    # In v = dy · ky the footprint's edges are x + lean · v ± thickness · √(cut − v²). Each is convex, so it
    # reaches farthest at the band's nearest point to its overall extreme, which lies at v = ±turn.
    lean, thickness = shear / ky, 1 / kx
    turn = lean * sqrt(cut / (lean * lean + thickness * thickness))
    first, last = (top + 0.5 - y) * ky, (bottom + 0.5 - y) * ky

    def edge(side: float) -> Real:
        v = clamp(side * turn, first, last)
        return x + lean * v + side * thickness * sqrt(maximum(cut - v * v, 0.0))

    return pixel_range(edge(-1.0), edge(1.0))
