"""Checks every load, store and atomic, and finds where it lies in the host's memory.

For each word and each kind of access, a history keeps the last time and the range of threads involved.
Two accesses race unless one thread made both, or a barrier that covers both threads came between them.
That does not depend on the order in which the threads happen to run here.
"""

from numba import carray, cfunc, from_dtype, njit, types

from tests.cuda.emulator.state import (
    ARRAY,
    GLOBAL_BITS,
    MACHINE,
    MAX_ARRAYS,
    SHARED_BITS,
    WARP,
    Access,
    Fault,
)

TIME, LOWEST, HIGHEST = range(3)
HISTORY_PER_WORD = len(Access) * 3


@njit(_nrt=False)
def is_concurrent(machine, history, past, thread, forgotten_before):
    time = history[past + TIME]
    if time < forgotten_before:
        return False
    lowest, highest = (
        history[past + LOWEST] - machine.first_thread,
        history[past + HIGHEST] - machine.first_thread,
    )
    if lowest == highest == thread:
        return False
    if lowest < 0 or highest >= machine.threads:
        return True
    if lowest // WARP == highest // WARP == thread // WARP:
        return time >= max(machine.warp_synchronised[thread // WARP], machine.block_synchronised)
    return time >= machine.block_synchronised


@njit(_nrt=False)
def record(machine, history, word, thread, kind, shared):
    forgotten_before = machine.block_started if shared else 1
    base = word * HISTORY_PER_WORD
    if shared and kind != Access.WRITE and history[base + 3 * Access.WRITE.value + TIME] < forgotten_before:
        return Fault.UNINITIALISED_SHARED_MEMORY
    for other in range(3):
        conflicts = other != kind or kind == Access.WRITE
        if conflicts and is_concurrent(machine, history, base + 3 * other, thread, forgotten_before):
            return Fault.RACE_IN_SHARED_MEMORY if shared else Fault.RACE_IN_GLOBAL_MEMORY

    past = base + 3 * kind
    lowest = highest = machine.first_thread + thread
    if is_concurrent(machine, history, past, thread, forgotten_before):
        lowest, highest = min(lowest, history[past + LOWEST]), max(highest, history[past + HIGHEST])
    history[past + TIME], history[past + LOWEST], history[past + HIGHEST] = machine.clock, lowest, highest
    return Fault.NONE


POINTERS = [types.CPointer(kind) for kind in (from_dtype(MACHINE), from_dtype(ARRAY), types.int32)]


@cfunc(types.int64(*POINTERS, *[types.int64] * 5))
def access(machines, arrays, history, thread, address, size, kind, shared):
    """The host's address, or 0 after a fault. `arrays` lists the global arrays, then the shared ones."""
    machine = carray(machines, 1)[0]
    bits = SHARED_BITS if shared else GLOBAL_BITS
    number, offset = address >> bits, address & ((1 << bits) - 1)
    array = carray(arrays, 2 * MAX_ARRAYS)[shared * MAX_ARRAYS + (number if 0 <= number < MAX_ARRAYS else 0)]
    fault = Fault.NONE
    if offset < array.start or offset + size > array.stop:
        fault = Fault.OUT_OF_BOUNDS
    elif offset % size:
        fault = Fault.MISALIGNED_ACCESS
    else:
        for byte in range(offset - array.start, offset - array.start + size, 4):
            if fault == Fault.NONE:
                fault = record(machine, history, array.first_word + byte // 4, thread, kind, shared)
    machine.fault = fault.value
    machine.traffic[kind] += 0 if shared else size
    return array.host + offset - array.start if fault == Fault.NONE else 0
