"""Counter-based random numbers: a draw depends on what it is for, and never on the thread that makes it."""

import math

from nsss.primitives import (
    Integer,
    Real,
    Vec3,
    formula,
    log,
    maximum,
    multiply_wide,
    polynomial,
    sqrt,
    to_float,
)

MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
ROUNDS, WORD = 10, 2**32 - 1

SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]
COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(6)]


@formula
def philox(counter: tuple[Integer, ...], key: tuple[Integer, ...]) -> tuple[Integer, ...]:
    """Philox 4×32-10 (Salmon, Moraes, Dror and Shaw, 2011): four random words from four and a key of two."""
    a, b, c, d = counter
    for _ in range(ROUNDS):
        high_a, low_a = multiply_wide(a, MULTIPLIERS[0])
        high_c, low_c = multiply_wide(c, MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a
        key = tuple((word + step) & WORD for word, step in zip(key, KEY_STEPS, strict=True))
    return a, b, c, d


def uniform(word: Integer) -> Real:
    """In (0, 1)."""
    return (to_float(word >> 9) + 0.5) * 2.0**-23


def _box_muller(first: Integer, second: Integer) -> tuple[Real, Real]:
    radius = sqrt(maximum(-2 * log(uniform(first)), 0.0))
    half_angle = (uniform(second) - 0.5) * math.pi  # short series reach this far; doubling covers the circle
    square = half_angle * half_angle
    sine, cosine = half_angle * polynomial(square, SINE), polynomial(square, COSINE)
    return radius * (1 - 2 * sine * sine), radius * 2 * sine * cosine


@formula
def standard_normal(component: Integer, step: Integer, seed: Integer) -> Vec3:
    """Three independent normal draws. The arguments are 32-bit words."""
    zero = step & 0
    a, b, c, d = philox((component, step, zero, zero), (seed, zero))
    return Vec3(*_box_muller(a, b), _box_muller(c, d)[0])
