"""List each tile's splats, and sort each list by depth."""

import numpy as np

from nsss.cpu.lanes import bit_length, lowest_bit
from nsss.cpu.launch import parallel, subroutine
from nsss.cpu.workspace import Workspace, blocks_of, read_splat, tile_box, tile_count
from nsss.primitives import LANES, Integer, Memory, formula
from nsss.primitives.traced import INT, LONG

PASSES = 3
MAX_BUCKETS = 2**11  # three digits of this size cover any two depths


@formula
def _key(splats: Memory, component: Integer) -> Integer:
    """The bits of a positive float sort as the float does."""
    depth = read_splat(splats, component).splat.depth
    return depth.reinterpreted(INT).converted(LONG) << 32 | component


@formula
def component_of(key: Integer) -> Integer:
    return (key << 32) >> 32


@parallel
def lay_out(work: Workspace, _: int, worker: int) -> None:
    """One task: turn the tallies into where each chunk's pairs and slots begin, and rank the tiles."""
    chunks, tiles = work.tallies.shape[0], len(work.tile_order)
    slot = pair = longest = 0
    for chunk in range(chunks):
        work.tallies[chunk, tiles], slot = slot, slot + work.tallies[chunk, tiles]
    for tile in range(tiles):
        work.tile_starts[tile] = pair
        for chunk in range(chunks):
            work.tallies[chunk, tile], pair = pair, pair + work.tallies[chunk, tile]
        longest = max(longest, pair - work.tile_starts[tile])
    work.tile_starts[tiles] = pair

    rank = 0
    for size_class in range(bit_length(longest), -1, -1):
        for tile in range(tiles):
            if bit_length(work.tile_starts[tile + 1] - work.tile_starts[tile]) == size_class:
                work.tile_order[rank] = tile
                rank += 1


@parallel
def scatter(work: Workspace, chunk: int, worker: int) -> None:
    """Chunks fill a tile's list in their own order, so it holds its components in ascending order."""
    cursors = work.tallies[chunk]
    slot = cursors[-1]
    for block in blocks_of(work, chunk):
        visible, work.block_slots[block] = work.visible[block], slot
        while visible:
            component = block * LANES + lowest_bit(visible)
            visible &= visible - 1
            key, box = _key(work.splats, component), tile_box(work.splats, component)
            work.first_slots[component] = slot
            slot += tile_count(box)
            for row in range(box.top, box.bottom + 1):
                for column in range(box.left, box.right + 1):
                    tile = row * work.tiles_across + column
                    work.unsorted[cursors[tile]] = key
                    cursors[tile] += 1


@subroutine
def _sort_by_depth(source: np.ndarray, target: np.ndarray, counters: np.ndarray) -> None:
    """A stable radix sort on just the bits in which these depths differ. It overwrites `source`."""
    nearest = farthest = source[0] >> 32
    for key in source:
        nearest, farthest = min(nearest, key >> 32), max(farthest, key >> 32)
    bits = (bit_length(farthest - nearest) + PASSES - 1) // PASSES
    buckets = 1 << bits

    for counter in range(PASSES * buckets):
        counters[counter] = 0
    for key in source:
        for digit in range(PASSES):
            counters[
                np.uint64(digit * buckets + (((key >> 32) - nearest) >> (digit * bits) & (buckets - 1)))
            ] += 1

    for digit in range(PASSES):
        cursors, start = counters[digit * buckets :], 0
        for bucket in range(buckets):
            cursors[bucket], start = start, start + cursors[bucket]
        for key in source:
            place = np.uint64(((key >> 32) - nearest) >> (digit * bits) & (buckets - 1))
            target[np.uint64(cursors[place])] = key
            cursors[place] += 1
        source, target = target, source


@parallel
def sort(work: Workspace, rank: int, worker: int) -> None:
    tile = work.tile_order[rank]
    start, end = work.tile_starts[tile], work.tile_starts[tile + 1]
    if start < end:
        _sort_by_depth(work.unsorted[start:end], work.pairs[start:end], work.counters[worker])
