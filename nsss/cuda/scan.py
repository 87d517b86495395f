"""Running totals of counts: across a warp, across a block, and along rows in memory."""

from numba import cuda

from nsss.cuda.kernel import kernel
from nsss.cuda.language import (
    WARP,
    WHOLE_WARP,
    Ints,
    block_index,
    device,
    divide,
    int32,
    lane_index,
    shared_array,
    thread_index,
    warp_index,
)

THREADS = 256
WARPS = THREADS // WARP
# A million splats that each fill the screen make more pairs than 32 bits can count. Totals stop here.
SATURATED = 2**30 - 1


@device
def add(a: int, b: int) -> int:
    return min(int32(a + b), int32(SATURATED))


@device
def scan_block(count: int) -> tuple[int, int]:
    """The sum of the counts of earlier threads, and that of all. Every thread of the block must call this."""
    warp_totals = shared_array(WARPS, int32)
    lane = lane_index()
    running = int32(count)
    for step in range(5):
        lower = cuda.shfl_up_sync(WHOLE_WARP, running, 1 << step)
        if lane >= 1 << step:
            running = add(running, lower)
    if lane == WARP - 1:
        warp_totals[warp_index()] = running
    previous = cuda.shfl_up_sync(WHOLE_WARP, running, 1)
    cuda.syncthreads()

    before = previous if lane > 0 else int32(0)
    total = int32(0)
    for warp in range(WARPS):
        if warp == warp_index():
            before = add(before, total)
        total = add(total, warp_totals[warp])
    cuda.syncthreads()  # the next call reuses the shared totals
    return before, total


@device
def scan_row(rows: Ints, length: int) -> int:
    """Replace every count in this block's row by the sum of those before it, and return the row's total."""
    share = divide(length + THREADS - 1, THREADS)[0]
    row = int32(block_index() * length)
    start = int32(row + thread_index() * share)
    stop = min(int32(start + share), int32(row + length))
    mine = int32(0)
    for index in range(start, stop):
        mine = add(mine, rows[index])
    before, total = scan_block(mine)
    for index in range(start, stop):
        rows[index], before = before, add(before, rows[index])
    return total


@kernel(THREADS)
def scan_rows(rows: Ints, length: int, totals: Ints) -> None:
    total = scan_row(rows, length)
    if thread_index() == 0:
        totals[block_index()] = total
