"""How a formula sees an array that a kernel hands to it."""

import itertools
from collections.abc import Iterator
from typing import Any, TypeAlias

from llvmlite import ir

from nsss.primitives.traced import LANES, LONG, Integer, Traced, trace

Memory: TypeAlias = Any  # the array that a kernel passes, which the formula receives as a TracedArray


class TracedArray:
    """The elements of a contiguous 32- or 64-bit array, numbered flat and without bounds checks."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value, element: ir.Type) -> None:
        self.builder = builder
        self.pointer = pointer
        self.element = element

    def at(self, index: Integer) -> "TracedArray":
        """The same array, numbered from `index` on."""
        offset = trace(self.builder, index, LONG).value
        return TracedArray(
            self.builder, self.builder.gep(self.pointer, [offset], inbounds=True), self.element
        )

    def __getitem__(self, index: Integer) -> Any:
        return Traced(self.builder, self.builder.load(self.at(index).pointer))

    def __iter__(self) -> Iterator[Any]:
        """Element after element, without end."""
        return map(self.__getitem__, itertools.count())

    def lanes(self, index: Integer) -> Any:
        """`LANES` consecutive elements."""
        return Traced(self.builder, self.builder.load(self._vector_pointer(index), align=4))

    def __setitem__(self, index: Integer, number: Any) -> None:
        """Store one element, or consecutive ones if `number` holds lanes."""
        traced = trace(self.builder, number, self.element)
        if traced.is_lanes:
            self.builder.store(traced.value, self._vector_pointer(index), align=4)
        else:
            self.builder.store(traced.value, self.at(index).pointer)

    def _vector_pointer(self, index: Integer) -> ir.Value:
        return self.builder.bitcast(self.at(index).pointer, ir.VectorType(self.element, LANES).as_pointer())
