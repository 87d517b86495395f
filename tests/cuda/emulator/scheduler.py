"""Runs a grid block by block and warp by warp, carrying out what threads must do together.

It is stricter than a GPU: all 32 lanes must meet at the very same warp operation, and all of a block's
threads at the very same barrier. Only barriers order memory; shuffles and votes do not.
"""

from numba import njit

from tests.cuda.emulator.state import WARP, Fault, Slot, Wait

LINE, WAIT, VALUE, SOURCE, RESULT, THREAD, BLOCK = (int(slot) for slot in list(Slot)[:7])


@njit(_nrt=False)
def wait_together(machine, threads, start, stop, fault):
    for thread in range(start, stop):
        exited = threads[thread, WAIT] == threads[start, WAIT] == Wait.EXITED
        if not exited and threads[thread, LINE] != threads[start, LINE]:
            stranded = start if threads[thread, WAIT] == Wait.EXITED else thread
            machine.fault, machine.faulty_thread = fault.value, stranded
            return False
    return True


@njit(_nrt=False)
def run_warp(machine, threads, start, resume, context):
    """Until each lane has exited or reached the block's barrier."""
    while True:
        wait = 0
        for thread in range(start, start + WARP):
            resume(threads.ctypes.data + thread * threads.strides[0], context)
            if machine.fault:
                machine.faulty_thread = thread
                return
            wait = max(wait, threads[thread, WAIT])
        if wait <= Wait.BARRIER.value:
            return
        if not wait_together(machine, threads, start, start + WARP, Fault.DIVERGENT_WARP_OPERATION):
            return

        votes = 0
        for lane in range(WARP):
            votes |= (threads[start + lane, VALUE] & 1) << lane
        for thread in range(start, start + WARP):
            shuffled = wait == Wait.SHUFFLE
            threads[thread, RESULT] = threads[start + threads[thread, SOURCE], VALUE] if shuffled else votes
        if wait == Wait.WARP_BARRIER:
            machine.clock += 1
            machine.warp_synchronised[start // WARP] = machine.clock


@njit(_nrt=False)
def run_grid(machines, threads, blocks, resume, context):
    """`resume(thread, context)` runs a thread until it waits. Returns at the first fault."""
    machine = machines[0]
    machine.threads = len(threads)
    for block in range(blocks):
        machine.first_thread = block * len(threads)
        machine.block_started = machine.clock + 1
        for thread in range(len(threads)):
            threads[thread, LINE], threads[thread, WAIT] = 0, Wait.NOTHING.value
            threads[thread, THREAD], threads[thread, BLOCK] = thread, block

        while threads[0, WAIT] != Wait.EXITED:
            machine.clock += 1
            machine.block_synchronised = machine.clock
            for start in range(0, len(threads), WARP):
                run_warp(machine, threads, start, resume, context)
                if machine.fault:
                    return
            if not wait_together(machine, threads, 0, len(threads), Fault.DIVERGENT_BARRIER):
                return
