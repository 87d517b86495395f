"""The Beta-function split against SciPy."""

import numpy as np
import pytest
from scipy import integrate, special

from nsss import optim
from nsss.families import family_named
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.optim.split import MAX_COPIES

TABLE = {
    (0.9, 1, 2): (0.683772, 0.836953),
    (0.5, 5, 3): (0.206299, 0.929300),
    (0.95, 100, 2): (0.776393, 0.842112),
    (-0.6, 3, 4): (-0.124683, 1.063621),
    (0.99, 100, 20): (0.205672, 0.648586),
}
CASES = [
    *TABLE,
    (0.999999, 1, MAX_COPIES),
    (0.999999, 10_000, MAX_COPIES),
    (-0.999, 2.5, MAX_COPIES),
    (0.3, 7, 1),
]


def split(opacities, nus, copies, kernel="student"):
    return optim.split.split(family_named(kernel), opacities, np.log(nus), copies, np)


def split_one(opacity, nu, copies):
    return [result[0] for result in split(np.array([opacity]), np.array([nu]), np.array([copies]))]


def test_known_values_in_one_batch():
    opacities, nus, copies = map(np.array, zip(*TABLE, strict=True))
    np.testing.assert_allclose(np.transpose(split(opacities, nus, copies)), [*TABLE.values()], atol=5e-7)


@pytest.mark.parametrize(("opacity", "nu", "copies"), CASES)
def test_the_factor_is_the_ratio_of_beta_functions(opacity, nu, copies):
    shared, k = 1 - (1 - opacity) ** (1 / copies), np.arange(1, copies + 1)
    terms = (
        special.comb(copies, k) * (-1.0) ** (k - 1) * shared**k * special.beta(0.5, (k * (nu + 3) - 1) / 2)
    )
    factor = opacity * special.beta(0.5, (nu + 2) / 2) / terms.sum()
    np.testing.assert_allclose(split_one(opacity, nu, copies), [shared, factor], rtol=1e-6)


@pytest.mark.parametrize(("opacity", "nu", "copies"), CASES)
def test_a_line_through_the_centre_collects_the_same(opacity, nu, copies):
    def composited(x, opacity, scale, copies):
        return 1 - (1 - opacity * (1 + (x / scale) ** 2 / nu) ** (-(nu + 3) / 2)) ** copies

    before, after = (opacity, 1.0, 1), (*split_one(opacity, nu, copies), copies)
    assert composited(0, *after) == pytest.approx(opacity, rel=1e-12)
    integrals = [integrate.quad(composited, -np.inf, np.inf, arguments)[0] for arguments in (before, after)]
    assert integrals[1] == pytest.approx(integrals[0], rel=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_saturated_and_faint_components_keep_their_sign_and_stay_alive(sign):
    opacities, factors = split(
        np.float32([1, 1, 0.006]) * sign, np.float32([1, 1e4, 5]), np.array([1, 51, 51])
    )
    assert (opacities * sign >= DEAD_OPACITY).all() and (opacities * sign < 1).all()
    assert (factors > 0.3).all() and (factors < 1.2).all()


@pytest.mark.parametrize("copies", [2, 9])
def test_gaussians_split_as_the_lightest_tails_do(copies):
    arguments = np.array([0.9, -0.6]), np.array([1e4, 1e4]), np.full(2, copies)
    np.testing.assert_allclose(split(*arguments, "gaussian"), split(*arguments), rtol=1e-4)
