"""What the translated code, the scheduler and the memory checks share."""

from enum import IntEnum

import numpy as np

WARP = 32


class Slot(IntEnum):
    """A thread is a row of 64-bit words: these, then its registers."""

    LINE = 0  # of the PTX instruction that it waits at, or 0 before it starts
    WAIT = 1
    VALUE = 2  # what it brings to a barrier or a warp operation
    SOURCE = 3  # the lane that it wants to shuffle from
    RESULT = 4
    THREAD = 5
    BLOCK = 6
    THREADS = 7
    BLOCKS = 8


class Wait(IntEnum):
    NOTHING = 0
    EXITED = 1
    BARRIER = 2
    WARP_BARRIER = 3
    SHUFFLE = 4
    BALLOT = 5


class Access(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class Fault(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED_ACCESS = 2
    RACE_IN_SHARED_MEMORY = 3
    RACE_IN_GLOBAL_MEMORY = 4
    UNINITIALISED_SHARED_MEMORY = 5
    DIVERGENT_BARRIER = 6
    DIVERGENT_WARP_OPERATION = 7
    PARTIAL_WARP_MASK = 8
    DIVISION_BY_ZERO = 9


# An address holds its array's number above these bits, so running off one array never lands in another.
# Shared addresses must fit in 32 bits.
GLOBAL_BITS, SHARED_BITS = 40, 24
MAX_ARRAYS = 64

ARRAY = np.dtype([("host", "i8"), ("start", "i8"), ("stop", "i8"), ("first_word", "i8")], align=True)
MACHINE = np.dtype(
    [
        ("fault", "i8"),  # first, so that translated code can write it
        ("faulty_thread", "i8"),
        ("clock", "i8"),  # ticks at every barrier
        ("first_thread", "i8"),  # of the running block, counted over the whole grid
        ("threads", "i8"),
        ("block_started", "i8"),
        ("block_synchronised", "i8"),
        ("warp_synchronised", "i8", (32,)),
        ("traffic", "i8", (len(Access),)),  # bytes of global memory
    ],
    align=True,
)
