"""What formulas are written in: numbers that may be NumPy arrays, SIMD lanes or a CUDA thread's scalars."""

from nsss.primitives.formula import Static, formula
from nsss.primitives.functions import (
    clamp,
    exp,
    exp2,
    floor,
    log,
    log1p_ratio,
    log1p_ratio_slope,
    maximum,
    minimum,
    multiply_wide,
    polynomial,
    rsqrt,
    select,
    sqrt,
    to_float,
    to_int,
)
from nsss.primitives.memory import Memory
from nsss.primitives.records import flatten, shaped_like, size_of, unflatten
from nsss.primitives.traced import LANES, Integer, Mask, Real
from nsss.primitives.vectors import Mat3, Vec2, Vec3

__all__ = [
    "LANES",
    "Integer",
    "Mask",
    "Mat3",
    "Memory",
    "Real",
    "Static",
    "Vec2",
    "Vec3",
    "clamp",
    "exp",
    "exp2",
    "flatten",
    "floor",
    "formula",
    "log",
    "log1p_ratio",
    "log1p_ratio_slope",
    "maximum",
    "minimum",
    "multiply_wide",
    "polynomial",
    "rsqrt",
    "select",
    "shaped_like",
    "size_of",
    "sqrt",
    "to_float",
    "to_int",
    "unflatten",
]
