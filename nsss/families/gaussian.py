"""The Gaussian of 3DGS: G = exp(−m/2)."""

import math

import numpy as np

from nsss.families.family import Family
from nsss.primitives import Real, exp2, log


class Gaussian(Family, name="gaussian"):
    learns_tail = False

    def falloff(self, m: Real, tau: Real) -> Real:
        return exp2(-0.5 * math.log2(math.e) * m)

    def slopes(self, m: Real, tau: Real) -> tuple[Real, Real]:
        return 1.0, 0.0

    def slope_unit(self, tau: Real) -> Real:
        return 0.5

    def cut(self, peak: Real, tau: Real) -> Real:
        return 2 * log(peak)

    def line_integral(self, power: int, tau: np.ndarray) -> float:
        return power**-0.5
