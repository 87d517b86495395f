"""Named tuples of numbers in memory, moved sixteen bytes at a time."""

from typing import Any

from llvmlite import ir

from nsss.primitives import Integer, Memory, flatten, formula, size_of, unflatten
from nsss.primitives.traced import FLOAT, INT, LONG, Traced, trace

QUAD = ir.VectorType(FLOAT, 4)


def floats_for(kind: Any) -> int:
    """The room that a record takes: its numbers, padded to whole quads."""
    return -(-size_of(kind) // 4) * 4


def _quad_at(memory: Memory, first_float: Integer) -> ir.Value:
    return memory.builder.bitcast(memory.at(first_float).pointer, QUAD.as_pointer())


def loader(kind: Any) -> Any:
    """A formula `(array, index)` that reads one record of this kind."""
    size = floats_for(kind)

    def load(memory: Memory, index: Integer) -> Any:
        builder, record = memory.builder, memory.at(trace(memory.builder, index, LONG) * size)
        quads = [builder.load(_quad_at(record, start), align=16) for start in range(0, size, 4)]
        numbers = (builder.extract_element(quad, INT(place)) for quad in quads for place in range(4))
        return unflatten(kind, (Traced(builder, number) for number in numbers))

    return formula(load)


@formula
def store(memory: Memory, index: Integer, record: Any) -> None:
    builder, size = memory.builder, floats_for(type(record))
    numbers = flatten(record)
    numbers += [0.0] * (size - len(numbers))
    for start in range(0, size, 4):
        quad = QUAD(ir.Undefined)
        for place in range(4):
            quad = builder.insert_element(
                quad, trace(builder, numbers[start + place], FLOAT).value, INT(place)
            )
        builder.store(quad, _quad_at(memory.at(index.converted(LONG) * size), start), align=16)
