"""The busiest tiles first, so that the GPU does not end an image waiting for one of them."""

from numba import cuda

from nsss.cuda.kernel import kernel
from nsss.cuda.language import Ints, atomic_add, device, int32, shared_array, thread_index
from nsss.cuda.scan import THREADS, scan_block
from nsss.primitives import Integer, formula, to_float
from nsss.primitives.functions import MANTISSA_BITS
from nsss.primitives.traced import INT

BITS_PER_OCTAVE = 3  # any 32-bit count then falls in one of 256 classes: one for each thread
EXPONENT_BIAS = 127


@formula
def _logarithm(count: Integer) -> Integer:
    """Roughly 8 log₂(count + 1), read from the bits of a float."""
    bits = to_float(count + 1).reinterpreted(INT) - (EXPONENT_BIAS << MANTISSA_BITS)
    return bits >> (MANTISSA_BITS - BITS_PER_OCTAVE)


@device
def _class_of(starts: Ints, tile: int) -> int:
    return int32(THREADS - 1 - _logarithm(int32(starts[tile + 1] - starts[tile])))


@kernel(THREADS)
def order_tiles(starts: Ints, tiles: int, order: Ints) -> None:
    """A counting sort, by one block. Tiles within an eighth of each other's length may come in any order."""
    places = shared_array(THREADS, int32)
    places[thread_index()] = 0
    cuda.syncthreads()
    for tile in range(thread_index(), tiles, int32(THREADS)):
        atomic_add(places, _class_of(starts, tile), 1)
    cuda.syncthreads()
    places[thread_index()] = scan_block(places[thread_index()])[0]
    cuda.syncthreads()
    for tile in range(thread_index(), tiles, int32(THREADS)):
        order[atomic_add(places, _class_of(starts, tile), 1)] = tile
