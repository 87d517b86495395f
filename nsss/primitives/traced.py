"""A number inside a kernel that is being compiled. Arithmetic on it writes that kernel's instructions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils

# In a formula each of these is a Python number, a NumPy array or a Traced value.
Real: TypeAlias = Any
Integer: TypeAlias = Any
Mask: TypeAlias = Any

LANES = 16  # one AVX-512 register, two of AVX2 or four of NEON

BOOL, INT, LONG, FLOAT = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.FloatType()
PROMOTION = [BOOL, INT, LONG, FLOAT]  # there is no float64, so none can leak into a kernel


def _arithmetic(on_integers: str, on_floats: str = "", *, reflected: bool = False) -> Callable[..., Any]:
    def operator(self: "Traced", other: Any) -> "Traced":
        if isinstance(other, tuple):
            return NotImplemented  # a vector scales itself
        a, b = unify(other, self) if reflected else unify(self, other)
        if a.element == FLOAT:
            return a.new(getattr(a.builder, on_floats)(a.value, b.value, flags=["contract"]))
        return a.new(getattr(a.builder, on_integers)(a.value, b.value))

    return operator


def _comparison(symbol: str) -> Callable[..., Any]:
    def operator(self: "Traced", other: Any) -> "Traced":
        a, b = unify(self, other)
        compare = a.builder.fcmp_ordered if a.element == FLOAT else a.builder.icmp_signed
        return a.new(compare(symbol, a.value, b.value))

    return operator


class Traced:
    """A bool, int32, int64 or float32: one of them, or `LANES` side by side. `>>` shifts in zeros."""

    __array_ufunc__ = None  # makes NumPy's scalars defer to the operators below

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value
        self.is_lanes = isinstance(value.type, ir.VectorType)
        self.element = value.type.element if self.is_lanes else value.type

    @property
    def on_gpu(self) -> bool:
        return self.builder.module.triple.startswith("nvptx")

    def new(self, value: ir.Value) -> "Traced":
        return Traced(self.builder, value)

    def type_of(self, element: ir.Type) -> ir.Type:
        """The type with this value's width and another element."""
        return ir.VectorType(element, LANES) if self.is_lanes else element

    def converted(self, element: ir.Type) -> "Traced":
        """The same number in another type; floats are truncated towards zero."""
        if element == self.element:
            return self
        if element == FLOAT:
            convert = self.builder.uitofp if self.element == BOOL else self.builder.sitofp
        elif self.element == FLOAT:
            convert = self.builder.fptosi
        elif self.element == BOOL:
            convert = self.builder.zext
        else:
            convert = self.builder.sext if element == LONG else self.builder.trunc
        return self.new(convert(self.value, self.type_of(element)))

    def reinterpreted(self, element: ir.Type) -> "Traced":
        """The same bits, read as another type."""
        return self.new(self.builder.bitcast(self.value, self.type_of(element)))

    def broadcast(self) -> "Traced":
        if self.is_lanes:
            return self
        blank = ir.Constant(ir.VectorType(self.element, LANES), ir.Undefined)
        first = self.builder.insert_element(blank, self.value, INT(0))
        return self.new(self.builder.shuffle_vector(first, blank, ir.VectorType(INT, LANES)(None)))

    def call(self, name: str, *others: "Traced") -> "Traced":
        """Call a function whose arguments and result all have this value's type."""
        signature = ir.FunctionType(self.value.type, [self.value.type] * (1 + len(others)))
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.new(self.builder.call(function, [self.value, *(other.value for other in others)]))

    def call_math(self, on_cpu: str, on_gpu: str) -> "Traced":
        """Call LLVM's function of the first name, or libdevice's of the second."""
        suffix = f"v{LANES}f32" if self.is_lanes else "f32"
        return self.call(f"__nv_{on_gpu}" if self.on_gpu else f"llvm.{on_cpu}.{suffix}")

    __add__, __radd__ = _arithmetic("add", "fadd"), _arithmetic("add", "fadd", reflected=True)
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", reflected=True)
    __mul__, __rmul__ = _arithmetic("mul", "fmul"), _arithmetic("mul", "fmul", reflected=True)
    __and__ = __rand__ = _arithmetic("and_")
    __or__ = __ror__ = _arithmetic("or_")
    __xor__ = __rxor__ = _arithmetic("xor")
    __lshift__, __rlshift__ = _arithmetic("shl"), _arithmetic("shl", reflected=True)
    __rshift__, __rrshift__ = _arithmetic("lshr"), _arithmetic("lshr", reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))

    def __truediv__(self, other: Any) -> "Traced":
        if not isinstance(other, Traced):
            return self * (1 / other)
        a, b = unify(self.converted(FLOAT), other)
        return a.call("__nv_fast_fdividef", b) if a.on_gpu else a.new(a.builder.fdiv(a.value, b.value))

    def __rtruediv__(self, other: Any) -> "Traced":
        return unify(other, self)[0] / self

    def __neg__(self) -> "Traced":
        return (-0.0 if self.element == FLOAT else 0) - self

    def __abs__(self) -> "Traced":
        return self.call_math("fabs", "fabsf")

    def __invert__(self) -> "Traced":
        return self ^ (True if self.element == BOOL else -1)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its arguments: use select()")


def _element_of(number: Any) -> ir.Type:
    if isinstance(number, Traced):
        return number.element
    return {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}[np.asarray(number).dtype.kind]


def trace(builder: ir.IRBuilder, number: Any, element: ir.Type | None = None) -> Traced:
    """A Python constant or a traced value, as a traced value with the given element type."""
    element = element or _element_of(number)
    if isinstance(number, Traced):
        return number.converted(element)
    return Traced(builder, element(float(number) if element == FLOAT else int(number)))


def unify(*numbers: Any) -> list[Traced]:
    """Bring traced values and constants to one type and width, as NumPy's promotion and broadcasting do."""
    traced = [number for number in numbers if isinstance(number, Traced)]
    element = max(map(_element_of, numbers), key=PROMOTION.index)
    values = [trace(traced[0].builder, number, element) for number in numbers]
    return [value.broadcast() for value in values] if any(t.is_lanes for t in traced) else values
