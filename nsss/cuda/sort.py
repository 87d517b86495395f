"""A stable radix sort of keys with values, whose length only the GPU knows.

Each pass orders by one more byte of the key: blocks count the digits in their chunks, a scan turns the counts
into places, and the blocks move their items there. Items with a negative key vanish in the first pass.
"""

from types import ModuleType
from typing import NamedTuple

from numba import cuda

from nsss.cuda.kernel import ceil_div, kernel
from nsss.cuda.language import (
    WARP,
    Ints,
    atomic_add,
    ballot,
    block_index,
    device,
    int32,
    lane_index,
    register_array,
    shared_array,
    thread_index,
    warp_index,
)
from nsss.cuda.scan import THREADS, WARPS, scan_block, scan_rows
from nsss.cuda.tuning import TUNING

DROPPED = -1
DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS  # as many as a block has threads, so that each thread looks after one
ITEMS_PER_THREAD = TUNING.sort_items
CHUNK = THREADS * ITEMS_PER_THREAD
WARP_COUNTERS = WARPS * DIGITS


class KeyedList(NamedTuple):
    keys: Ints  # (capacity,)
    values: Ints  # (capacity,)
    length: Ints  # (1,)


class Sorter:
    """Fill `unsorted`, then call `sort`."""

    def __init__(self, xp: ModuleType, capacity: int) -> None:
        self.capacity = capacity
        self.unsorted, self._spare = (
            KeyedList(*(xp.empty(size, "int32") for size in (capacity, capacity, 1))) for _ in range(2)
        )
        self._places = xp.empty(DIGITS * ceil_div(capacity, CHUNK), "int32")
        self._totals = xp.empty(DIGITS, "int32")

    def sort(self, key_bits: int, longest: int) -> KeyedList:
        """The list holds at most `longest` items. The result lasts until `unsorted` is next written."""
        chunks = ceil_div(longest, CHUNK)
        source, target = self.unsorted, self._spare
        for shift in range(0, max(key_bits, 1), DIGIT_BITS):
            count_digits.launch(chunks, source, shift, self._places)
            scan_rows.launch(DIGITS, self._places, chunks, self._totals)
            move_items.launch(chunks, source, shift, self._places, self._totals, target)
            source, target = target, source
        return source


@device
def index_of(item: int) -> int:
    """Where this thread's `item`-th item lies. A warp takes a run of the chunk, 32 neighbours at a time."""
    return int32(block_index() * CHUNK + (warp_index() * ITEMS_PER_THREAD + item) * WARP + lane_index())


@device
def load_keys(source: KeyedList, keys: Ints) -> None:
    length = source.length[0]
    for item in range(ITEMS_PER_THREAD):
        keys[item] = source.keys[index_of(item)] if index_of(item) < length else int32(DROPPED)


@device
def digit_of(key: int, shift: int) -> int:
    return int32((key >> shift) & (DIGITS - 1))


@device
def place_index() -> int:
    """Of this thread's digit and this block's chunk, in the (digits, chunks) table."""
    return int32(thread_index() * cuda.gridDim.x + block_index())


@kernel(THREADS)
def count_digits(source: KeyedList, shift: int, counts: Ints) -> None:
    keys = register_array(ITEMS_PER_THREAD, int32)
    load_keys(source, keys)
    histogram = shared_array(DIGITS, int32)
    histogram[thread_index()] = 0
    cuda.syncthreads()
    for item in range(ITEMS_PER_THREAD):
        if keys[item] >= 0:
            atomic_add(histogram, digit_of(keys[item], shift), 1)
    cuda.syncthreads()
    counts[place_index()] = histogram[thread_index()]


@device
def rank_in_warp(key: int, shift: int, counters: Ints) -> int:
    """How many items with this key's digit the warp has met before this one."""
    digit = digit_of(key, shift)
    alike = ballot(key >= 0)
    for bit in range(DIGIT_BITS):
        is_set = int32(digit & (1 << bit)) != 0
        votes = ballot(is_set)
        alike = int32(alike & (votes if is_set else ~votes))
    ahead = cuda.popc(int32(alike & cuda.lanemask_lt()))

    counter = warp_index() * DIGITS + digit
    earlier = counters[counter]
    cuda.syncwarp()
    if key >= 0 and ahead == 0:
        counters[counter] = earlier + cuda.popc(alike)
    cuda.syncwarp()
    return int32(earlier + ahead)


@device
def counts_to_slots(counters: Ints) -> tuple[int, int]:
    """Turn each warp's count of each digit into the first slot that those items take in the sorted chunk.

    Returns the first slot of this thread's digit, and how many slots are taken in all.
    """
    count = int32(0)
    for warp in range(WARPS):
        count = int32(count + counters[warp * DIGITS + thread_index()])
    first_slot, taken = scan_block(count)
    slot = first_slot
    for warp in range(WARPS):
        counter = warp * DIGITS + thread_index()
        counters[counter], slot = slot, int32(slot + counters[counter])
    return first_slot, taken


@kernel(THREADS)
def move_items(source: KeyedList, shift: int, places: Ints, totals: Ints, target: KeyedList) -> None:
    """Sorts the chunk in shared memory first, so that its writes to the target come in runs."""
    if block_index() > 0 and block_index() * CHUNK >= source.length[0]:
        return
    thread = thread_index()
    keys, ranks = register_array(ITEMS_PER_THREAD, int32), register_array(ITEMS_PER_THREAD, int32)
    load_keys(source, keys)
    counters = shared_array(WARP_COUNTERS, int32)
    for warp in range(WARPS):
        counters[warp * DIGITS + thread] = 0
    with_lower_digits, kept = scan_block(totals[thread])  # its barriers also publish the zeros
    if block_index() == 0 and thread == 0:
        target.length[0] = kept

    for item in range(ITEMS_PER_THREAD):
        ranks[item] = rank_in_warp(keys[item], shift, counters)
    cuda.syncthreads()
    first_slot, taken = counts_to_slots(counters)
    slot_to_place = shared_array(DIGITS, int32)
    slot_to_place[thread] = with_lower_digits + places[place_index()] - first_slot
    cuda.syncthreads()

    sorted_keys, sorted_values = shared_array(CHUNK, int32), shared_array(CHUNK, int32)
    for item in range(ITEMS_PER_THREAD):
        if keys[item] >= 0:
            slot = int32(counters[warp_index() * DIGITS + digit_of(keys[item], shift)] + ranks[item])
            sorted_keys[slot], sorted_values[slot] = keys[item], source.values[index_of(item)]
    cuda.syncthreads()

    for item in range(ITEMS_PER_THREAD):
        slot = int32(item * THREADS + thread)
        if slot < taken:
            place = int32(slot + slot_to_place[digit_of(sorted_keys[slot], shift)])
            target.keys[place], target.values[place] = sorted_keys[slot], sorted_values[slot]
