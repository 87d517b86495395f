import numpy as np
import pytest

from nsss.optim.sghmc import dynamics, sghmc
from nsss.primitives import Mat3, Vec3


@pytest.mark.parametrize("rate", [1e-8, 1e-3, 1.0])
@pytest.mark.parametrize("friction", [0, 120, 1e9])
def test_momentum_dies_away_for_every_setting(rate, friction):
    opacities, zero = np.linspace(-0.1, 0.1, 101), Vec3(0.0, 0.0, 0.0)
    settings = dynamics(rate, friction, burn_in=False)
    _, momentum = sghmc(zero, Vec3(1.0, 1.0, 1.0), opacities, Mat3(zero, zero, zero), zero, settings)
    assert np.abs(momentum).max() < 1
