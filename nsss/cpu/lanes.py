"""Operations across the lanes of a SIMD vector, which only CPU kernels need."""

from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nsss.primitives import LANES, Integer, Mask, Memory, Real, flatten, formula, size_of, unflatten
from nsss.primitives.traced import INT, LONG, Traced, trace


def lane_constants(like: Traced, values: Iterable[float]) -> Real:
    """A different constant in each lane, with the element type of `like`."""
    return like.new(ir.VectorType(like.element, LANES)([like.element(value) for value in values]))


def shuffle(first: Real, second: Real, picks: Iterable[int]) -> Real:
    """Pick lanes from two vectors laid end to end."""
    indices = [INT(pick) for pick in picks]
    order = ir.VectorType(INT, len(indices))(indices)
    return first.new(first.builder.shuffle_vector(first.value, second.value, order))


def _unzip(vectors: Sequence[Real]) -> tuple[list[Real], list[Real]]:
    """For each pair of vectors, their even lanes and their odd lanes."""
    pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
    evens, odds = ([shuffle(*pair, range(start, 2 * LANES, 2)) for pair in pairs] for start in (0, 1))
    return evens, odds


def _transpose(vectors: Sequence[Real]) -> Sequence[Real]:
    """Swap rows and columns of a square of `LANES` vectors."""
    for _ in range(LANES.bit_length() - 1):
        evens, odds = _unzip(vectors)
        vectors = evens + odds
    return vectors


def read_records(kind: Any, starts: Sequence[Memory]) -> Any:
    """`LANES` records from wherever they start, as one record of lanes."""
    offsets = range(0, size_of(kind, LANES), LANES)
    return unflatten(kind, (field for at in offsets for field in _transpose([s.lanes(at) for s in starts])))


def write_records(memory: Memory, record: Any) -> None:
    """A record of lanes as `LANES` consecutive records, each padded to whole vectors."""
    size = size_of(type(record), LANES)
    fields = [filled(memory, field) for field in (flatten(record) + [0.0] * LANES)[:size]]
    for at in range(0, size, LANES):
        for lane, vector in enumerate(_transpose(fields[at : at + LANES])):
            memory[lane * size + at] = vector


def lane_sums(vectors: Sequence[Real]) -> Real:
    """A vector whose lane k is the sum over `vectors[k]`. Any further lanes repeat some of those sums."""
    for _ in range(LANES.bit_length() - 1):
        evens, odds = _unzip([*vectors, vectors[-1]] if len(vectors) % 2 else vectors)
        vectors = [even + odd for even, odd in zip(evens, odds, strict=True)]
    return vectors[0]


def to_bits(mask: Mask) -> Integer:
    """Bit k is lane k."""
    return mask.new(mask.builder.zext(mask.builder.bitcast(mask.value, ir.IntType(LANES)), LONG))


def from_bits(bits: Integer) -> Mask:
    return (bits & lane_constants(bits, (1 << lane for lane in range(LANES)))) != 0


def filled(like: Traced | Memory, value: Real) -> Real:
    """One number in every lane."""
    return trace(like.builder, value).broadcast()


@formula
def lowest_bit(bits: Integer) -> Integer:
    """The index of the lowest set bit. `bits &= bits - 1` then clears it."""
    return bits.new(bits.builder.cttz(bits.value, ir.IntType(1)(1)))


@formula
def bit_length(bits: Integer) -> Integer:
    return bits.element.width - bits.new(bits.builder.ctlz(bits.value, ir.IntType(1)(0)))


@formula
def prefetch(memory: Memory, index: Integer) -> None:
    """Start to fetch an element's cache line."""
    pointer = memory.builder.bitcast(memory.at(index).pointer, ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, INT, INT, INT])
    function = cgutils.get_or_insert_function(memory.builder.module, signature, "llvm.prefetch.p0")
    memory.builder.call(function, [pointer, INT(0), INT(3), INT(1)])  # for reading, into L1, as data
