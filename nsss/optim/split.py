"""Turn one component into several at the same place, without changing what a ray through it collects."""

import numpy as np
from scipy import special

from nsss.optim.sghmc import DEAD_OPACITY

MAX_COPIES = 51  # the alternating sum below loses float64's digits beyond this
MAX_OPACITY = 1 - 1e-6  # float32's tanh reaches exactly 1


def split(opacities: np.ndarray, nus: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The opacity of each of `copies` components that replace one, and the factor c on their scales.

    The opacity keeps the composited alpha at the centre, and c its integral along a line through the centre.
    """
    opacities = np.clip(np.asarray(opacities, np.float64), -MAX_OPACITY, MAX_OPACITY)
    nus = np.asarray(nus, np.float64)
    shared = -np.expm1(np.log1p(-opacities) / copies)

    def line_integral(power: int, nu: np.ndarray) -> np.ndarray:
        """Of the 3D kernel raised to `power`, up to a common factor."""
        return np.exp(special.betaln(0.5, (power * (nu + 3) - 1) / 2))

    # 1 − (1 − o G)^N, expanded by the binomial theorem and integrated term by term.
    integral = np.zeros_like(shared)
    for k in range(1, int(copies.max(initial=0)) + 1):
        rows = copies >= k
        integral[rows] -= special.comb(copies[rows], k) * (-shared[rows]) ** k * line_integral(k, nus[rows])
    factors = opacities * line_integral(1, nus) / integral
    return np.copysign(np.maximum(np.abs(shared), DEAD_OPACITY), shared), factors
