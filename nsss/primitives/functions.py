"""The functions that formulas call. On NumPy each is exact; in a kernel it is a fast float32 version."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from nsss.primitives.traced import FLOAT, INT, LONG, Integer, Mask, Real, Traced, trace, unify

LOG2_E = math.log2(math.e)
MANTISSA_BITS = 23

# 2^r on [−½, ½], to a relative error of 3·10⁻⁶.
EXP2 = (1.0, 0.693124187, 0.240240986, 0.0559064825, 0.00958287539)

# ln(1 + x)/x on [0, 42] as P/Q, with the exact value and slope at 0. Its relative error is 1.5·10⁻⁴ below
# x = 5 and 6.3·10⁻⁴ at worst; its slope's is 8.5·10⁻⁴.
P = (1.0, 0.647284982, 0.0556344743, 0.000129034159)
Q = (1.0, P[1] + 0.5, 0.296889981, 0.0127352794)
SLOPE = (Q[1] - P[1] - 1, Q[2] - P[2] - P[1], Q[3] - P[3] - P[2], -P[3])  # (Q − (1 + x) P) / x


def _is_traced(*numbers: Real) -> bool:
    return any(isinstance(number, Traced) for number in numbers)


def select(mask: Mask, chosen: Real, otherwise: Real) -> Real:
    """A formula's `if`. Both sides are computed, and the one not taken may be NaN."""
    if not _is_traced(mask, chosen, otherwise):
        return np.where(mask, chosen, otherwise)
    if not _is_traced(mask):
        return chosen if mask else otherwise
    _, a, b = unify(mask, chosen, otherwise)
    return a.new(a.builder.select((mask.broadcast() if a.is_lanes else mask).value, a.value, b.value))


def minimum(x: Real, bound: Real) -> Real:
    """The smaller of the two, or `bound` if `x` is NaN."""
    if _is_traced(x, bound):
        x, bound = unify(x, bound)
        if x.on_gpu and x.element == FLOAT:
            return x.call("__nv_fminf", bound)
    return select(x < bound, x, bound)


def maximum(x: Real, bound: Real) -> Real:
    """The larger of the two, or `bound` if `x` is NaN."""
    if _is_traced(x, bound):
        x, bound = unify(x, bound)
        if x.on_gpu and x.element == FLOAT:
            return x.call("__nv_fmaxf", bound)
    return select(x > bound, x, bound)


def clamp(x: Real, low: Real, high: Real) -> Real:
    return minimum(maximum(x, low), high)


def floor(x: Real) -> Real:
    return x.call_math("floor", "floorf") if _is_traced(x) else np.floor(x)


def to_int(x: Real) -> Integer:
    """Truncate to int32. `x` must fit."""
    return x.converted(INT) if _is_traced(x) else np.asarray(x).astype(np.int32)


def to_float(x: Integer) -> Real:
    return x.converted(FLOAT) if _is_traced(x) else x * 1.0


def sqrt(x: Real) -> Real:
    return x.call_math("sqrt", "sqrtf") if _is_traced(x) else np.sqrt(x)


def rsqrt(x: Real) -> Real:
    return x.call("__nv_rsqrtf") if _is_traced(x) and x.on_gpu else 1 / sqrt(x)


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """Horner's rule, with the constant term first."""
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def exp2(x: Real) -> Real:
    """2^x for |x| < 126. Callers see to that range, so that inner loops need no clamp."""
    if not _is_traced(x):
        return np.exp2(x)
    if x.on_gpu:
        return x.call("__nv_exp2f")
    # Adding this rounds x to an integer and leaves that integer in the sum's lowest bits.
    rounder = 1.5 * 2.0**MANTISSA_BITS
    rounded = x + rounder
    power = polynomial(x - (rounded - rounder), EXP2)
    return (power.reinterpreted(INT) + (rounded.reinterpreted(INT) << MANTISSA_BITS)).reinterpreted(FLOAT)


def exp(x: Real) -> Real:
    """e^x, saturating where float32 would overflow or turn denormal."""
    return exp2(clamp(x * LOG2_E, -120.0, 120.0))


def log(x: Real) -> Real:
    """ln x for positive x."""
    if not _is_traced(x):
        return np.log(x)
    if x.on_gpu:
        return x.call("__nv_fast_log2f") * math.log(2)
    # Split x into 2^exponent · mantissa with the mantissa in [√½, √2), where atanh's series is short.
    bits = x.reinterpreted(INT)
    whole = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) & -(1 << MANTISSA_BITS)
    mantissa = (bits - whole).reinterpreted(FLOAT)
    s = (mantissa - 1) / (mantissa + 1)
    return whole * (math.log(2) / 2**MANTISSA_BITS) + s * polynomial(s * s, (2, 2 / 3, 2 / 5, 2 / 7))


def log1p_ratio(x: Real) -> Real:
    """φ(x) = ln(1 + x)/x on [0, 42], with φ(0) = 1."""
    if _is_traced(x):
        return polynomial(x, P) / polynomial(x, Q)
    x = np.maximum(x, 1e-30)
    return np.log1p(x) / x


def log1p_ratio_slope(x: Real) -> tuple[Real, Real, Real]:
    """φ(x), φ′(x) and 1/(1 + x), which kernels get from one division. Nothing cancels near 0."""
    if _is_traced(x):
        top, bottom = polynomial(x, P), polynomial(x, Q)
        shared = 1 / (bottom * (1 + x))
        return top * (1 + x) * shared, polynomial(x, SLOPE) * shared, bottom * shared
    series = polynomial(x, (-1 / 2, 2 / 3, -3 / 4, 4 / 5))
    direct = (1 / (1 + x) - log1p_ratio(x)) / np.maximum(x, 1e-30)
    return log1p_ratio(x), np.where(x < 1e-3, series, direct), 1 / (1 + x)


def multiply_wide(word: Integer, factor: int) -> tuple[Integer, Integer]:
    """The high and low halves of the product of two unsigned 32-bit words."""
    if not _is_traced(word):
        product = word.astype(np.uint64) * np.uint64(factor)
        return (product >> 32).astype(np.uint32), product.astype(np.uint32)
    wide = word.new(word.builder.zext(word.value, word.type_of(LONG))) * trace(word.builder, factor, LONG)
    return (wide >> 32).converted(INT), word * factor
