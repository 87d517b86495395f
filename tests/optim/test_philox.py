import numpy as np
import pytest
from scipy import stats

from nsss.optim.philox import philox, standard_normal
from tests.primitives.compiled import each_width, in_kernel

# Random123's known answers for Philox 4×32-10: the counter, the key and the result.
KNOWN = np.array(
    [
        [int(word, 16) for word in line.split()]
        for line in (
            "00000000 00000000 00000000 00000000  00000000 00000000  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
            "ffffffff ffffffff ffffffff ffffffff  ffffffff ffffffff  408f276d 41c83b0e a20bc7c6 6d5451fd",
            "243f6a88 85a308d3 13198a2e 03707344  a4093822 299f31d0  d16cfe09 94fdcceb 5001e420 24126ea1",
        )
    ],
    np.uint32,
).T
COUNT = 100_000


def philox_of(*words):
    return philox(words[:4], words[4:])


def normals(components, steps, seeds):
    words = np.broadcast_arrays(components, steps, seeds)
    return in_kernel(standard_normal, *words, takes=np.uint32)


def test_the_published_answers():
    np.testing.assert_array_equal(philox_of(*KNOWN[:6]), KNOWN[6:])


@each_width
def test_a_kernel_gives_the_same_bits(width):
    words = np.hstack([KNOWN[:6], np.random.default_rng(0).integers(2**32, size=(6, 1000), dtype=np.uint32)])
    found = in_kernel(philox_of, *words, width=width, takes=np.uint32, gives=np.uint32)
    np.testing.assert_array_equal(found, philox_of(*words))


def test_a_kernel_gives_the_same_normals():
    words = np.random.default_rng(0).integers(2**31, size=(3, COUNT), dtype=np.uint32)
    np.testing.assert_allclose(normals(*words), standard_normal(*words), atol=5e-6)


@pytest.mark.parametrize("varied", range(3), ids=["component", "step", "seed"])
def test_draws_are_standard_normal_and_independent(varied):
    words = [7, 7, 7]
    words[varied] = np.arange(COUNT)
    draws = normals(*words)
    for axis in draws:
        assert stats.kstest(axis, "norm").pvalue > 0.001
    assert stats.kstest(np.sum(draws**2, axis=0), "chi2", [3]).pvalue > 0.001
    assert stats.binomtest(np.sum(np.abs(draws) > 3.5), draws.size, 2 * stats.norm.sf(3.5)).pvalue > 0.001
    with_neighbours = np.vstack([draws[:, 1:], draws[:, :-1]])
    np.testing.assert_allclose(np.cov(with_neighbours), np.eye(6), atol=5 * np.sqrt(2 / COUNT))
