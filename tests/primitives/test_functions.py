"""The kernels' fast functions hold the errors that they claim."""

import numpy as np
import pytest
from scipy import integrate

from nsss import primitives as p
from tests.primitives.compiled import each_width, in_kernel, worst_ratio_error


def grid(points):
    """Numbers that float32 holds exactly, in float64."""
    return np.float32(points).astype(np.float64)


@each_width
def test_exp2(width):
    x = grid(np.concatenate([np.linspace(-125.99, 125.99, 200_001), np.arange(-125, 125, 0.5)]))
    (found,) = in_kernel(p.exp2, x, width=width)
    assert worst_ratio_error(found, np.exp2(x)) <= 3e-6
    whole = x == x.round()
    np.testing.assert_array_equal(found[whole], np.exp2(x[whole]))


def test_exp_is_accurate_and_then_saturates():
    x = grid(np.concatenate([np.linspace(-80, 80, 100_001), [-np.inf, -1e30, -90, 90, 1e30, np.inf]]))
    (found,) = in_kernel(p.exp, x)
    # Rounding x · log₂e to float32 adds an error that grows with x.
    assert (np.abs(found[:-6] / np.exp(x[:-6]) - 1) <= 3e-6 + 1e-7 * np.abs(x[:-6])).all()
    np.testing.assert_array_equal(found[-6:], [2.0**-120] * 3 + [2.0**120] * 3)


@each_width
def test_log(width):
    x = grid(np.concatenate([np.geomspace(1e-37, 1e38, 100_001), np.linspace(0.5, 2, 100_001)]))
    np.testing.assert_allclose(in_kernel(p.log, x, width=width)[0], np.log(x), rtol=4e-7)


def test_log1p_ratio_and_its_slope():
    x = grid(np.concatenate([[0], np.geomspace(1e-12, 42, 2000), np.linspace(0, 42, 2000)]))
    # φ(x) is the integral of 1/(1 + xt) over t in [0, 1], in which nothing cancels.
    (phi, slope), _ = integrate.quad_vec(lambda t: np.array([1 / (1 + x * t), -t / (1 + x * t) ** 2]), 0, 1)

    def both(x):
        return p.log1p_ratio(x), *p.log1p_ratio_slope(x)

    np.testing.assert_allclose(both(x), [phi, phi, slope, 1 / (1 + x)], rtol=1e-9)
    *phis, found_slope, damping = in_kernel(both, x)
    for found in phis:
        assert found[0] == 1
        assert worst_ratio_error(found[x < 5], phi[x < 5]) <= 1.5e-4
        assert worst_ratio_error(found, phi) <= 6.3e-4
    assert found_slope[0] == -0.5
    assert worst_ratio_error(found_slope, slope) <= 8.5e-4
    assert worst_ratio_error(damping, 1 / (1 + x)) <= 3e-7


@each_width
def test_exact_operations_agree_with_numpy(width):
    def operations(x, y):
        arithmetic = x + y, x - y, 2 - x, x * y, x / y, 3 / y, -x, abs(x), p.sqrt(abs(x)), p.rsqrt(abs(y))
        rounding = p.floor(x), p.to_float(p.to_int(x))
        masks = x < y, x <= y, x > y, x >= y, x == y, x != y, ~(x > 0), (x > 0) & (y > 0), (x > 0) | (y > 0)
        return arithmetic, rounding, p.clamp(x, -1.0, y), tuple(p.select(mask, x, 9.0) for mask in masks)

    x, y = np.float32(np.meshgrid(np.arange(-3, 3, 0.25), [-2.5, -1, 0.75, 2])).reshape(2, -1)
    expected = np.float32(p.flatten(operations(x, y)))
    np.testing.assert_array_equal(in_kernel(operations, x, y, width=width), expected)


@pytest.mark.parametrize(
    "run", [in_kernel, lambda function, x: function(np.array(x))], ids=["kernel", "numpy"]
)
def test_a_bound_replaces_nan(run):
    found = run(lambda x: (p.minimum(x, 2.0), p.maximum(x, 1.0), p.clamp(x, -1.0, 3.0)), [np.nan])
    np.testing.assert_array_equal(found, [[2], [1], [-1]])


def test_a_formula_that_branches_is_refused():
    with pytest.raises(Exception, match="use select"):
        in_kernel(lambda x: x if x > 0 else -x, [1.0])
