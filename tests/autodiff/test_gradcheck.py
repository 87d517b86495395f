import numpy as np
import pytest

import nsss
from nsss.primitives import Vec2

ARGUMENTS = np.array([0.3, -1.2, 2.0]), Vec2(0.7, 1e-4)


def wave(x, shape):
    return shape.x * np.sin(x) + shape.y, 1000 * x.sum()


def wave_backward(x, shape, d_result):
    d_wave, d_sum = d_result
    return d_wave * shape.x * np.cos(x) + 1000 * d_sum, Vec2(d_wave @ np.sin(x), d_wave.sum())


def test_a_right_adjoint_passes_and_leaves_the_arguments_alone():
    assert 0 < nsss.gradcheck(wave, wave_backward, ARGUMENTS) < 1e-6
    np.testing.assert_array_equal(ARGUMENTS[0], [0.3, -1.2, 2.0])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d_x, d_shape: (d_x * [1, 1, 1.0001], d_shape), "argument 0, element 2"),
        (lambda d_x, d_shape: (d_x * [1, np.nan, 1], d_shape), "argument 0, element 1"),
        (lambda d_x, d_shape: (d_x, d_shape._replace(x=d_shape.x * 1.0001)), "argument 1, element 0"),
        (lambda d_x, d_shape: (d_x, d_shape._replace(y=0.0)), "argument 1, element 1"),
        (lambda d_x, d_shape: d_x, "1 gradients for 3 inputs"),
    ],
)
def test_a_wrong_adjoint_is_caught_and_located(spoil, message):
    with pytest.raises(AssertionError, match=message):
        nsss.gradcheck(wave, lambda *arguments: spoil(*wave_backward(*arguments)), ARGUMENTS)


def test_a_gradient_where_there_is_none_is_caught():
    with pytest.raises(AssertionError):
        nsss.gradcheck(np.floor, lambda x, d_floor: d_floor, [np.float32([0.5])])
