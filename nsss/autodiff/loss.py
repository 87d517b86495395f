"""The loss at one pixel and channel, L1, L2 and SSIM, and the penalties on one component.

SSIM looks at a pixel through a separable window. A back end blurs `window_terms` with `window_mean`, calls
`ssim_backward`, blurs that again (the window is its own adjoint) and calls `pixel_loss_backward`.
Ignored pixels are zero in both pictures, exactly like the padding around them, and have no SSIM.
"""

import math
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import NamedTuple

from nsss.autodiff.component import scales, signed_opacity, signed_opacity_backward
from nsss.primitives import Real, Vec3, formula, select

WINDOW_RADIUS = 5
_BELL = [math.exp(-(offset**2) / (2 * 1.5**2)) for offset in range(-WINDOW_RADIUS, WINDOW_RADIUS + 1)]
WINDOW = tuple(weight / sum(_BELL) for weight in _BELL)
BLOCK = 16  # the side of the squares of pixels that are trusted or doubted as one
C1, C2 = 0.01**2, 0.03**2


class Window(NamedTuple):
    """Weighted means around a pixel, of the render x and the photo y."""

    x: Real
    y: Real
    squares: Real  # of x² + y²: SSIM only ever needs the sum of the two variances
    product: Real


class WindowGradient(NamedTuple):
    """The photo's mean needs no gradient."""

    x: Real
    squares: Real
    product: Real


class LossWeights(NamedTuple):
    ssim: Real  # its share; L1 has the rest
    squared: Real = 0.0  # of the squared error, which is added
    doubt: Real = 0.0  # see `trust`; 0 trusts every block


class Penalties(NamedTuple):
    """The weights of one component's |opacity| and of each of its scales."""

    opacity: Real
    scale: Real


def _sign(x: Real) -> Real:
    return select(x > 0, 1.0, select(x < 0, -1.0, 0.0))


def _ssim_factors(window: Window) -> tuple[Real, Real, Real, Real]:
    """SSIM = (a b)/(c d)."""
    cross, power = window.x * window.y, window.x * window.x + window.y * window.y
    return 2 * cross + C1, 2 * (window.product - cross) + C2, power + C1, window.squares - power + C2


def window_mean(values: Iterable[Real], chains: int = 1) -> Real:
    """The weighted mean of eleven values along one axis, summed in `chains` independent parts."""
    terms = [value * weight for value, weight in zip(values, WINDOW, strict=True)]
    return reduce(add, [reduce(add, terms[start::chains]) for start in range(chains)])


@formula
def window_terms(x: Real, y: Real) -> Window:
    return Window(x, y, x * x + y * y, x * y)


@formula
def ssim(window: Window) -> Real:
    a, b, c, d = _ssim_factors(window)
    return a * b * (1 / (c * d))


@formula
def ssim_backward(window: Window, d_ssim: Real) -> WindowGradient:
    a, b, c, d = _ssim_factors(window)
    value, common = ssim(window), d_ssim * (1 / (c * d))
    d_mean = 2 * common * (window.y * (b - a) - window.x * value * (d - c))
    return WindowGradient(d_mean, -common * value * c, 2 * common * a)


@formula
def pixel_loss(x: Real, y: Real, window: Window, weights: LossWeights) -> Real:
    error = abs(x - y)
    return (1 - weights.ssim + weights.squared * error) * error + weights.ssim * (1 - ssim(window))


@formula
def pixel_loss_backward(
    x: Real, y: Real, blurred: WindowGradient, weights: LossWeights, d_loss: Real
) -> Real:
    """∂L/∂x. `blurred` is the blur of `ssim_backward(window, 1)` over the pixels that count."""
    d_ssim = blurred.x + 2 * x * blurred.squares + y * blurred.product
    return d_loss * (
        (1 - weights.ssim) * _sign(x - y) + 2 * weights.squared * (x - y) - weights.ssim * d_ssim
    )


@formula
def trust(errors: Vec3, doubt: Real) -> Real:
    """The weight on a block's gradient, from its sums of x − y. It is ½ where their mean is 1/`doubt`.

    Detail that the model has yet to learn averages out over a block. A passer-by does not.
    """
    error = (abs(errors.x) + abs(errors.y) + abs(errors.z)) * doubt * (1 / (3 * BLOCK**2))
    square = error * error
    return 1 / (1 + square * square)


@formula
def penalty(raw_opacity: Real, log_scale: Vec3, weights: Penalties) -> Real:
    """Fades the components that earn nothing, so that recycling finds them, and keeps the rest small."""
    return weights.opacity * abs(signed_opacity(raw_opacity)) + weights.scale * sum(scales(log_scale))


@formula
def penalty_backward(raw_opacity: Real, log_scale: Vec3, weights: Penalties) -> tuple[Real, Vec3]:
    d_raw_opacity = signed_opacity_backward(raw_opacity, weights.opacity * _sign(raw_opacity))
    return d_raw_opacity, scales(log_scale) * weights.scale
