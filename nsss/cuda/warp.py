"""Sums across the 32 lanes of a warp."""

from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nsss.primitives import Integer, Real, flatten, formula, select
from nsss.primitives.traced import FLOAT, INT, trace

NO_SUM = -1


def _from_partner(value: Real, distance: int) -> Real:
    """The value in the lane whose number differs from this one's by the bit `distance`."""
    signature = ir.FunctionType(FLOAT, [INT, FLOAT, INT, INT])
    shuffle = cgutils.get_or_insert_function(value.builder.module, signature, "llvm.nvvm.shfl.sync.bfly.f32")
    return value.new(value.builder.call(shuffle, [INT(-1), value.value, INT(distance), INT(31)]))


@formula
def warp_total(value: Real) -> Real:
    """The sum over the warp, in every lane."""
    for distance in (16, 8, 4, 2, 1):
        value += _from_partner(value, distance)
    return value


@formula
def warp_sums(numbers: Any, lane: Integer) -> tuple[Integer, Real]:
    """Sum each of some numbers over the warp, leaving each sum in one lane: (which number, its sum).

    In each round a lane hands half of its numbers to a partner and takes over the partner's share of the
    other half. Ten numbers take 12 shuffles that way, and not 50. Lanes left with nothing return `NO_SUM`.
    """
    held = [(trace(lane.builder, which), value) for which, value in enumerate(flatten(numbers))]
    for distance in (16, 8, 4, 2, 1):
        upper, half = (lane & distance) != 0, (len(held) + 1) // 2
        pairs, held = zip_longest(held[:half], held[half:]), []
        for (which, value), other in pairs:
            if other is None:
                which, kept, given = select(upper, NO_SUM, which), value, value
            else:
                which = select(upper, other[0], which)
                kept, given = select(upper, other[1], value), select(upper, value, other[1])
            held.append((which, kept + _from_partner(given, distance)))
    return held[0]
