"""The kernel families and their cut-offs against SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy import integrate, stats

import nsss
from nsss.autodiff.variant import Variant
from nsss.families import family_named
from nsss.stages import footprint
from nsss.stages.footprint import t_critical, t_critical_cut
from tests import oracle
from tests.primitives.compiled import in_kernel, worst_ratio_error

NUS = np.geomspace(1, 10_000, 400)
STUDENT, GAUSSIAN = family_named("student"), family_named("gaussian")
POLYNOMIAL = family_named("polynomial")
falloff, exact_cut = STUDENT.falloff, partial(footprint.exact_cut, STUDENT)
TABLE_NUS = np.array([1, 2, 3, 5, 10, 100])


def test_the_falloff_is_the_bivariate_t_density_over_its_peak():
    points = np.random.default_rng(0).normal(0, 2, (50, 2))
    m = np.sum(points**2, axis=1)
    for nu in NUS[::57]:
        density = stats.multivariate_t([0, 0], df=nu).pdf
        np.testing.assert_allclose(falloff(m, 1 / nu), density(points) / density([0, 0]), rtol=1e-9)
    np.testing.assert_allclose(falloff(m, 0.0), np.exp(-m / 2), rtol=1e-12)


def test_the_compiled_falloff_is_within_a_fiftieth_of_a_grey_level():
    nus, shares = (axis.ravel() for axis in np.meshgrid(NUS, np.linspace(0, 1, 400)))
    m = shares * oracle.exact_cut(1.0, nus)
    assert np.abs(in_kernel(falloff, m, 1 / nus)[0] - oracle.falloff(m, nus)).max() < 0.02 / 255


def test_the_exact_cut_is_a_critical_value_of_f():
    nus, opacities = (axis.ravel() for axis in np.meshgrid(NUS, [1, -1, 0.5, -0.1, 0.02, 0.005]))
    expected = 2 * nus / (nus + 2) * stats.f.isf(1 / (255 * np.abs(opacities)), 2, nus + 2)
    assert worst_ratio_error(exact_cut(opacities, 1 / nus), expected) < 1e-7
    assert worst_ratio_error(in_kernel(exact_cut, opacities, 1 / nus)[0], expected) < 1e-5


def test_a_gaussian_s_cut_is_a_critical_value_of_chi_squared():
    for family in (STUDENT, GAUSSIAN):
        cut = footprint.exact_cut(family, 0.7, 0.0)
        assert cut == pytest.approx(stats.chi2.isf(1 / (255 * 0.7), 2), rel=1e-12)


@pytest.mark.parametrize("family", [STUDENT, GAUSSIAN, POLYNOMIAL])
@pytest.mark.parametrize("nu", [1, 3, 100, 5000])
def test_the_falloff_s_slopes(family, nu):
    def falloff_backward(m, tau, d_falloff):
        d_log = -d_falloff * family.falloff_and_gradient(m, tau)[0]
        m_slope, tau_slope = family.slopes(m, tau)
        return d_log * family.slope_unit(tau) * m_slope, d_log * tau_slope

    m = np.array([0.01, 1, 4, 6, 11 if family is not POLYNOMIAL else 7.5])
    assert nsss.gradcheck(family.falloff, falloff_backward, [m, np.full_like(m, 1 / nu)]) < 1e-6


def test_a_family_s_digest_follows_its_code_and_its_name_is_checked(monkeypatch):
    monkeypatch.setattr("nsss.families.family._FAMILIES", {"student": STUDENT})
    monkeypatch.setattr("nsss.families.family.KERNEL_NAMES", [])

    def digest(width, name="narrow"):
        class Narrow(type(GAUSSIAN), name=name):
            def falloff(self, m, tau):
                return super().falloff(m * width, tau)

        return family_named(name).digest()

    assert digest(2.0) == digest(2.0) != digest(3.0)
    for name in ("student", "../x", "two words"):
        with pytest.raises(ValueError, match="name"):
            digest(1.0, name)


def test_a_component_fainter_than_a_grey_level_has_no_footprint():
    opacities, taus = np.meshgrid([0, 1e-30, 0.001, -0.0039], [0, 0.1, 1])
    assert (in_kernel(exact_cut, opacities.ravel(), taus.ravel()) < 0).all()


def test_the_critical_value_of_t():
    expected = stats.t.ppf(0.995, NUS)
    assert worst_ratio_error(t_critical(1 / NUS), expected) <= 2e-5
    assert t_critical(0.0) == pytest.approx(stats.norm.ppf(0.995), rel=2e-5)
    assert (
        worst_ratio_error(np.sqrt(in_kernel(t_critical_cut, 1 / NUS)[0]), np.maximum(expected, 3)) <= 2.5e-5
    )


def test_the_documented_radii():
    radii = [*(np.sqrt(exact_cut(o, 1 / TABLE_NUS)) for o in (1.0, 0.1)), t_critical(1 / TABLE_NUS)]
    expected = [
        [6.26, 5.47, 4.95, 4.40, 3.90, 3.39],
        [2.77, 2.85, 2.82, 2.76, 2.68, 2.56],
        [63.66, 9.92, 5.84, 4.03, 3.17, 2.63],
    ]
    np.testing.assert_allclose(radii, expected, atol=0.0051)


def test_a_changed_constant_makes_another_variant_and_a_missing_method_is_named(monkeypatch):
    monkeypatch.setattr("nsss.families.family._FAMILIES", {})
    monkeypatch.setattr("nsss.families.family.KERNEL_NAMES", [])

    class Swept(type(GAUSSIAN), name="swept"):
        width = 1.0

        def falloff(self, m, tau):
            return super().falloff(m * self.width, tau)

    before, Swept.width = Variant(family_named("swept")), 2.0
    after = Variant(family_named("swept"))
    assert before != after and str(before) != str(after)
    with pytest.raises(TypeError, match="lacks cut, falloff, line_integral, slopes"):
        type("Empty", (nsss.Family,), {}, name="empty")


def test_the_polynomial_ends_where_alpha_is_a_grey_level():
    nus, opacities = (axis.ravel() for axis in np.meshgrid(NUS, [1, -0.5, 0.1, 0.02, 0.008, 0.005, 0.004]))
    cuts = in_kernel(partial(footprint.exact_cut, POLYNOMIAL), opacities, 1 / nus)[0]
    np.testing.assert_allclose(np.abs(opacities) * oracle.polynomial(cuts, nus), 1 / 255, rtol=1e-3)
    assert (footprint.exact_cut(POLYNOMIAL, np.array([0, 0.0038]), np.array([[1e-4], [1]])) < 0).all()


def test_the_polynomial_s_tails_run_from_about_a_gaussian_s_to_lighter():
    def kurtosis(nu):
        mass, first, second = (
            integrate.quad(lambda m, k=k: m**k * oracle.polynomial(m, nu), 0, 8)[0] for k in range(3)
        )
        return second * mass / first**2  # 2 for a Gaussian

    assert 2 > kurtosis(1) > 1.95 > kurtosis(2) > kurtosis(10_000)
