"""Exactly which pixels a splat touches: the ellipse inside which |alpha| ≥ 1/255."""

from typing import NamedTuple

from nsss.autodiff.component import Body
from nsss.autodiff.projection import Splat, Viewpoint, in_camera_frame
from nsss.autodiff.student import exact_cut, t_critical_cut
from nsss.primitives import Mask, Real, clamp, floor, formula, maximum, minimum, select, sqrt

SLACK = 1e-3  # px added around a footprint, so that rounding cannot hide a pixel from the test of m ≤ cut


class Box(NamedTuple):
    """The first and last pixel columns and rows, as whole numbers."""

    left: Real
    top: Real
    right: Real
    bottom: Real


class Footprint(NamedTuple):
    cut: Real  # the largest squared Mahalanobis distance that counts
    depth: Real
    box: Box  # within the image; meaningless unless the splat is visible


class Projected(NamedTuple):
    """What a back end keeps of a component in a frame: sixteen numbers."""

    splat: Splat
    footprint: Footprint


@formula
def pixel_range(low: Real, high: Real) -> tuple[Real, Real]:
    """The first and last pixel whose centre lies between two coordinates. First > last if none does."""
    return -floor((0.5 + SLACK) - low), floor(high - (0.5 - SLACK))


@formula
def footprint(body: Body, splat: Splat, view: Viewpoint) -> tuple[Footprint, Mask]:
    """The footprint, and whether it is visible. A splat with a NaN in its shape is not."""
    depth = in_camera_frame(body, view)[0].z
    cut = exact_cut(splat.opacity, splat.tau)
    cut = select(view.t_critical > 0, minimum(cut, t_critical_cut(splat.tau)), cut)
    (x, y), (shear, kx, ky) = splat.centre, splat.ellipse
    half_height = sqrt(cut) / ky
    half_width = sqrt(cut / (kx * kx) + (shear * half_height) * (shear * half_height))
    left, right = pixel_range(x - half_width, x + half_width)
    top, bottom = pixel_range(y - half_height, y + half_height)
    last_column, last_row = view.pinhole.x.size - 1, view.pinhole.y.size - 1
    box = Box(maximum(left, 0.0), maximum(top, 0.0), minimum(right, last_column), minimum(bottom, last_row))
    covers_pixels = (left <= right) & (top <= bottom) & (box.left <= box.right) & (box.top <= box.bottom)
    return Footprint(cut, depth, box), (depth >= view.near) & (depth > 0) & (cut > 0) & covers_pixels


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
