"""The layout of per-component numbers in memory.

A table is a float32 array `[block, column, lane]`, and component i is lane i % 16 of block i // 16. One
column of a block is a SIMD register on the CPU and a coalesced read on the GPU, and a pass over all the
components walks memory in order. Rows past the last component are zero.
"""

import itertools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from nsss.autodiff.component import Geometry
from nsss.autodiff.harmonics import Harmonics
from nsss.parameters import MAX_SH_DEGREE, Array, Components, Parameters, on_host
from nsss.primitives import LANES, Integer, Memory, Real, Vec3, flatten, unflatten

# The columns of the parameter table: a flattened `Geometry`, then the harmonics with RGB innermost.
_COLUMNS_OF = unflatten(Geometry, itertools.count())
MEAN, LOG_SCALE, QUATERNION, RAW_OPACITY, LOG_NU, GEOMETRY = (
    range(flatten(part)[0], flatten(part)[-1] + 1) for part in (*_COLUMNS_OF, _COLUMNS_OF)
)
SH_TERMS = (MAX_SH_DEGREE + 1) ** 2
HARMONICS = range(GEOMETRY.stop, GEOMETRY.stop + 3 * SH_TERMS)
COLUMNS = HARMONICS.stop


class Tables(NamedTuple):
    """All that training keeps per component: as arrays, or as one component's `Row` in each."""

    parameters: Any
    first: Any  # Adam's averages, column for column
    second: Any
    momentum: Any  # of the centres: three columns


TABLE_COLUMNS = Tables(COLUMNS, COLUMNS, COLUMNS, len(MEAN))


class Row:
    """Inside a formula, the columns of one component (`row[column]`), or of a whole block as lanes."""

    def __init__(self, start: Memory, *, whole_block: bool) -> None:
        self.start = start
        self.whole_block = whole_block

    @classmethod
    def of_block(cls, table: Memory, block: Integer, columns: int = COLUMNS) -> "Row":
        return cls(table.at(block * (columns * LANES)), whole_block=True)

    @classmethod
    def of_component(cls, table: Memory, index: Integer, columns: int = COLUMNS) -> "Row":
        lane = index & (LANES - 1)
        return cls(table.at((index - lane) * columns + lane), whole_block=False)

    def __getitem__(self, column: int) -> Real:
        return self.start.lanes(column * LANES) if self.whole_block else self.start[column * LANES]

    def __setitem__(self, column: int, value: Real) -> None:
        self.start[column * LANES] = value


def read_component(row: Row) -> tuple[Geometry, Harmonics]:
    values: Iterator[Real] = (row[column] for column in range(COLUMNS))
    return unflatten(Geometry, values), tuple(unflatten(Vec3, values) for _ in range(SH_TERMS))


def blocks_for(count: int) -> int:
    return -(-count // LANES)


def empty_tables(zeros: Callable[[tuple[int, ...]], Array], count: int) -> Tables:
    return Tables(*(zeros((blocks_for(count), columns, LANES)) for columns in TABLE_COLUMNS))


def rows(indices: Array, columns: Any = slice(None)) -> tuple[Any, ...]:
    """The subscript that makes a table read and assign like `matrix[indices, columns]`."""
    return indices // LANES, columns, indices % LANES


def pack(parameters: Parameters, table: Array, xp: ModuleType) -> None:
    """Write components into the first rows of a table of zeros."""
    count, column = len(parameters), 0
    whole, rest = divmod(count, LANES)
    for array in parameters.arrays().values() if count else ():
        matrix = (on_host(array) if xp is np else xp.asarray(array)).reshape(count, -1)
        width = matrix.shape[1]
        columns = table[:, column : column + width].transpose(0, 2, 1)
        columns[:whole] = matrix[: whole * LANES].reshape(whole, LANES, width)
        if rest:
            columns[whole, :rest] = matrix[whole * LANES :]
        column += width


def unpack(table: Array, count: int, sh_degree: int) -> Components:
    """Copy the first `count` rows of a parameter table, or of a table of their gradients."""
    used, terms = table[: blocks_for(count)].transpose(0, 2, 1), (sh_degree + 1) ** 2

    def take(columns: range, *shape: int) -> Array:
        return used[:, :, columns.start : columns.stop].copy().reshape(len(used) * LANES, *shape)[:count]

    return Components(
        take(MEAN, 3),
        take(LOG_SCALE, 3),
        take(QUATERNION, 4),
        take(RAW_OPACITY),
        take(LOG_NU),
        take(HARMONICS[: 3 * terms], terms, 3),
    )
