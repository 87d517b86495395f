"""A bounded kernel with a learned tail: G = (1 − w) u² + w u⁸, where u = 1 − m/8 and w = 0.8 τ.

Student's t is a mixture of wide and narrow Gaussians. This mixes a wide and a narrow polynomial, so it runs
from tails lighter than a Gaussian's, at large ν, to about a Gaussian's at ν = 1. It ends by √8 σ, and a pixel
costs no division and no exponential.
"""

import numpy as np

from nsss.families.family import Family
from nsss.primitives import Real, minimum, sqrt

END, MOST_NARROW = 8.0, 0.8
# B(½, 5/2)/B(½, 17/2): the narrow part projects to less, so it is this much denser in 3D.
NARROW_PEAK = 1.9096


class Polynomial(Family, name="polynomial"):
    def falloff(self, m: Real, tau: Real) -> Real:
        return self.falloff_and_gradient(m, tau)[0]

    def slopes(self, m: Real, tau: Real) -> tuple[Real, Real]:
        falloff, along_m, along_tau = self.falloff_and_gradient(m, tau)
        return along_m / falloff, along_tau / falloff

    def slope_unit(self, tau: Real) -> Real:
        return 2 / END

    def falloff_and_gradient(self, m: Real, tau: Real) -> tuple[Real, Real, Real]:
        narrow, u = MOST_NARROW * tau, 1 - m * (1 / END)
        square = u * u
        sixth = square * square * square
        falloff = square * ((1 - narrow) + narrow * sixth)
        return falloff, u * ((1 - narrow) + 4 * narrow * sixth), square * (MOST_NARROW - MOST_NARROW * sixth)

    def cut(self, peak: Real, tau: Real) -> Real:
        """Newton's method for v = u², from above."""
        narrow, level = MOST_NARROW * tau, 1 / peak
        v = minimum(level / (1 - narrow), sqrt(sqrt(level / narrow)))
        for _ in range(3):
            cube = narrow * v * v * v
            v = (level + 3 * cube * v) / (1 - narrow + 4 * cube)
        return END * (1 - sqrt(v))

    def line_integral(self, power: int, tau: np.ndarray) -> np.ndarray:
        u, narrow = 1 - ((np.arange(256)[:, None] + 0.5) / 256) ** 2, MOST_NARROW * tau * NARROW_PEAK
        wide = 1 - MOST_NARROW * tau
        return np.sum(((wide * u**1.5 + narrow * u**7.5) / (wide + narrow)) ** power, axis=0)
