"""Student's t: G = (1 + m/ν)^(−(ν+2)/2) = exp(−(½ + τ) m φ(mτ)), where φ(x) = ln(1 + x)/x."""

import math

import numpy as np

from nsss.families.family import Family
from nsss.primitives import Real, exp, exp2, log, log1p_ratio, log1p_ratio_slope, maximum, polynomial, select


class Student(Family, name="student"):
    def falloff(self, m: Real, tau: Real) -> Real:
        return _decay(m, tau, log1p_ratio(m * tau))

    def slopes(self, m: Real, tau: Real) -> tuple[Real, Real]:
        return _slopes(m, tau)[1:]

    def slope_unit(self, tau: Real) -> Real:
        return 0.5 + tau

    def falloff_and_gradient(self, m: Real, tau: Real) -> tuple[Real, Real, Real]:
        phi, along_m, along_tau = _slopes(m, tau)
        falloff = _decay(m, tau, phi)
        return falloff, falloff * along_m, falloff * along_tau

    def cut(self, peak: Real, tau: Real) -> Real:
        """ν (peak^(2/(ν+2)) − 1)."""
        gaussian_cut = log(peak) / (0.5 + tau)
        y = gaussian_cut * tau
        # (e^y − 1)/y cancels near 0, where its series takes over.
        series = polynomial(y, [1 / math.factorial(k + 1) for k in range(8)])
        return gaussian_cut * select(y < 0.5, series, (exp(y) - 1) / maximum(y, 0.5))

    def line_integral(self, power: int, tau: np.ndarray) -> np.ndarray:
        from scipy.special import betaln  # drawing should not wait for SciPy

        return np.exp(betaln(0.5, (power * (1 / tau + 3) - 1) / 2))


def _decay(m: Real, tau: Real, phi: Real) -> Real:
    return exp2((0.5 + tau) * -math.log2(math.e) * (m * phi))


def _slopes(m: Real, tau: Real) -> tuple[Real, Real, Real]:
    """φ, which comes from the same division, and the slopes."""
    phi, phi_slope, damping = log1p_ratio_slope(m * tau)
    return phi, damping, m * (phi + (0.5 + tau) * m * phi_slope)
