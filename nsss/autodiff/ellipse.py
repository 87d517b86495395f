"""A component's 2D covariance Σ₂ = A Aᵀ + blur · I, in a form that stays accurate for needles."""

from typing import NamedTuple

from nsss.primitives import Real, Vec3, formula, rsqrt, sqrt

MIN_VARIANCE = 1e-12  # px²: keeps a collapsed component finite


class Spread(NamedTuple):
    """The two rows of A: how far each of the component's three axes reaches across and down the image."""

    across: Vec3
    down: Vec3


class Ellipse(NamedTuple):
    """The Cholesky factor of Σ₂⁻¹: an offset (dx, dy) lies at u = (dx − shear · dy) · kx and v = dy · ky.

    The squared Mahalanobis distance u² + v² is a sum of squares, where the usual conic would cancel.
    """

    shear: Real
    kx: Real
    ky: Real


@formula
def whiten(spread: Spread, blur: Real) -> Ellipse:
    """Gram–Schmidt on the rows of A, so that no determinant is formed."""
    across, down = spread
    ky = rsqrt(down.dot(down) + blur + MIN_VARIANCE)
    shear = across.dot(down) * ky * ky
    residual = across - down * shear
    return Ellipse(shear, rsqrt(residual.dot(residual) + blur * (1 + shear * shear) + MIN_VARIANCE), ky)


@formula
def whiten_backward(spread: Spread, blur: Real, d_ellipse: Ellipse) -> Spread:
    across, down = spread
    shear, kx, ky = whiten(spread, blur)
    residual = across - down * shear
    # The shear minimises the variance behind kx, so no gradient passes from kx through it.
    d_residual = residual * (-d_ellipse.kx * kx * kx * kx)
    d_covariance = d_ellipse.shear * ky * ky
    d_down = (residual - down * shear) * d_covariance - down * (d_ellipse.ky * ky * ky * ky)
    return Spread(d_residual + down * d_covariance, d_down - d_residual * shear)


@formula
def blur_dimming(spread: Spread, ellipse: Ellipse) -> Real:
    """The ratio of the areas before and after blurring: the opacity factor that keeps the coverage."""
    normal = spread.across.cross(spread.down) * (ellipse.kx * ellipse.ky)
    return sqrt(normal.dot(normal))


@formula
def blur_dimming_backward(spread: Spread, ellipse: Ellipse, d_dimming: Real) -> tuple[Spread, Ellipse]:
    dimming, inverse_area = blur_dimming(spread, ellipse), ellipse.kx * ellipse.ky
    d_normal = (
        spread.across.cross(spread.down) * inverse_area * (d_dimming * inverse_area / (dimming + 1e-12))
    )
    d_log = d_dimming * dimming
    d_spread = Spread(spread.down.cross(d_normal), d_normal.cross(spread.across))
    return d_spread, Ellipse(0.0, d_log / ellipse.kx, d_log / ellipse.ky)
