"""The 2D Student's t kernel, in τ = 1/ν, and where it is cut off."""

import math

from nsss.primitives import (
    Real,
    exp,
    exp2,
    formula,
    log,
    log1p_ratio,
    log1p_ratio_slope,
    maximum,
    polynomial,
    select,
)

MIN_ALPHA = 1 / 255
MIN_RADIUS = 3.0  # in σ, for the t-critical cut-off

# ln of Student's 0.995 quantile as a polynomial in τ on [0, 1], to 2·10⁻⁵.
LOG_T_CRITICAL = (0.946184621, 1.90924725, 1.58327477, 0.752395479, -2.23166154, 1.61116859, -0.417120122)


def _decay(m: Real, tau: Real, phi: Real) -> Real:
    return exp2((0.5 + tau) * -math.log2(math.e) * (m * phi))


@formula
def falloff(m: Real, tau: Real) -> Real:
    """G = (1 + m/ν)^(−(ν+2)/2) = exp(−(½ + τ) m φ(mτ)), at squared Mahalanobis distance m ≤ the cut."""
    return _decay(m, tau, log1p_ratio(m * tau))


@formula
def falloff_slopes(m: Real, tau: Real) -> tuple[Real, Real, Real]:
    """G, and the slopes of −ln G: along m in units of ½ + τ, and along τ."""
    phi, phi_slope, damping = log1p_ratio_slope(m * tau)
    return _decay(m, tau, phi), damping, m * (phi + (0.5 + tau) * m * phi_slope)


@formula
def exact_cut(opacity: Real, tau: Real) -> Real:
    """The m at which |opacity| · G falls to 1/255: ν ((255 |o|)^(2/(ν+2)) − 1). Negative for less."""
    gaussian_cut = log(maximum(abs(opacity) / MIN_ALPHA, 0.5)) / (0.5 + tau)
    y = gaussian_cut * tau
    # (e^y − 1)/y cancels near 0, where its series takes over.
    series = polynomial(y, [1 / math.factorial(k + 1) for k in range(8)])
    return gaussian_cut * select(y < 0.5, series, (exp(y) - 1) / maximum(y, 0.5))


@formula
def t_critical(tau: Real) -> Real:
    """The 0.995 quantile of Student's t with ν = 1/τ degrees of freedom."""
    return exp(polynomial(tau, LOG_T_CRITICAL))


@formula
def t_critical_cut(tau: Real) -> Real:
    """The m at which the paper truncates."""
    radius = maximum(t_critical(tau), MIN_RADIUS)
    return radius * radius
