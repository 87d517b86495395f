"""Turn one component into several at the same place, without changing what a ray through it collects."""

from functools import cache
from types import ModuleType

import numpy as np

from nsss.families import Family
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.parameters import MAX_LOG_NU, Array

MAX_COPIES = 51  # the alternating sum below loses float64's digits beyond this
MAX_OPACITY = 1 - 1e-6  # float32's tanh reaches exactly 1
NODES = 2048  # of log ν, between which a line integral is straight to 10⁻⁷


def split(
    family: Family, opacities: Array, log_nus: Array, copies: Array, xp: ModuleType
) -> tuple[Array, Array]:
    """The opacity of each of `copies` components that replace one, and the factor c on their scales.

    The opacity keeps the composited alpha at the centre, and c its integral along a line through the centre.
    """
    opacities = opacities.astype("float64").clip(-MAX_OPACITY, MAX_OPACITY)
    shared = -xp.expm1(xp.log1p(-opacities) / copies)
    places = log_nus.astype("float64").clip(0, MAX_LOG_NU) * (NODES / MAX_LOG_NU)
    nodes = places.astype("int64").clip(0, NODES - 1)

    # 1 − (1 − o G)^N, expanded by the binomial theorem and integrated term by term.
    term = integral = copies * shared
    for power in range(2, int(copies.max()) + 1):
        ratios = xp.asarray(_integral_ratios(family, family.digest(), power))
        ratio = ratios[nodes] + (ratios[nodes + 1] - ratios[nodes]) * (places - nodes)
        term = term * shared * (power - 1 - copies) / power
        integral = integral + term * ratio
    return xp.copysign(xp.maximum(abs(shared), DEAD_OPACITY), shared), opacities / integral


@cache
def _integral_ratios(family: Family, _digest: str, power: int) -> np.ndarray:
    """A table, so that a GPU can split without the family's own functions."""
    taus = np.exp(-np.linspace(0, MAX_LOG_NU, NODES + 1)) * family.learns_tail
    return np.broadcast_to(
        family.line_integral(power, taus) / family.line_integral(1, taus), taus.shape
    ).copy()
