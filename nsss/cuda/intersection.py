"""Each tile's splats, from front to back.

Splats are sorted by depth once. In that order they write a (tile, component) pair for each tile they reach,
and a stable sort by tile then leaves every tile's list in depth order.

The host does not wait to learn how many pairs there are. When they outgrow their buffer, the farthest splats
stay unlisted, and every tile looks through all of those after its own list: slower, but the same picture.
"""

from types import ModuleType
from typing import NamedTuple

from numba import cuda

from nsss.cuda.kernel import ceil_div, kernel
from nsss.cuda.language import (
    WARP,
    WHOLE_WARP,
    Floats,
    Ints,
    ballot,
    block_index,
    device,
    grid_index,
    int32,
    lane_index,
    lowest_bit,
    thread_index,
)
from nsss.cuda.scan import THREADS, add, scan_block, scan_row
from nsss.cuda.sort import DROPPED, KeyedList, Sorter
from nsss.cuda.tile_order import order_tiles
from nsss.cuda.tiles import Screen, load_projected, tile_rows, tiles_in_row

DEPTH_BITS = 31
MANY_TILES = 48  # a splat with more is listed by a whole warp


class TileLists(NamedTuple):
    starts: Ints  # (tiles + 1,): where each tile's list begins in `listed`
    order: Ints  # (tiles,): the longest lists first
    listed: Ints
    by_depth: KeyedList  # all visible components
    first_unlisted: Ints  # (1,): a place in `by_depth`


class Intersector:
    """Fill `depths.unsorted` and `tile_counts`, then call `count` and `list_tiles`."""

    def __init__(self, xp: ModuleType, components: int) -> None:
        self.depths = Sorter(xp, components)
        self.tile_counts = xp.empty(components, "int32")
        self._block_starts = xp.empty(ceil_div(components + 1, THREADS), "int32")
        self._first_unlisted = xp.empty(1, "int32")

    def count(self, components: int, most_pairs: Ints) -> None:
        """Sort by depth, find where each block of splats will put its pairs, and update `most_pairs`."""
        self._by_depth = self.depths.sort(DEPTH_BITS, max(components, 1))
        self._blocks = ceil_div(components + 1, THREADS)  # the thread after the last splat has a job too
        count_pairs.launch(self._blocks, self._by_depth, self.tile_counts, self._block_starts)
        place_pairs.launch(1, self._block_starts, self._blocks, most_pairs)

    def list_tiles(
        self, splats: Floats, screen: Screen, pairs: Sorter, starts: Ints, order: Ints
    ) -> TileLists:
        write_pairs.launch(
            self._blocks,
            *(self._by_depth, self.tile_counts, self._block_starts, splats, screen),
            *(pairs.unsorted, pairs.capacity, self._first_unlisted),
        )
        by_tile = pairs.sort((screen.tiles - 1).bit_length(), pairs.capacity)
        find_starts.launch_over(screen.tiles + 1, by_tile, screen, starts)
        order_tiles.launch(1, starts, screen.tiles, order)
        return TileLists(starts, order, by_tile.values, self._by_depth, self._first_unlisted)


@device
def _own_splat(by_depth: KeyedList, tile_counts: Ints) -> tuple[int, int]:
    """This thread's component and its number of pairs."""
    if grid_index() >= by_depth.length[0]:
        return int32(0), int32(0)
    component = by_depth.values[grid_index()]
    return component, tile_counts[component]


@kernel(THREADS)
def count_pairs(by_depth: KeyedList, tile_counts: Ints, block_counts: Ints) -> None:
    _, total = scan_block(_own_splat(by_depth, tile_counts)[1])
    if thread_index() == 0:
        block_counts[block_index()] = total


@kernel(THREADS)
def place_pairs(block_counts: Ints, blocks: int, most_pairs: Ints) -> None:
    total = scan_row(block_counts, blocks)
    if thread_index() == 0:
        most_pairs[0] = max(most_pairs[0], total)


@device
def _list_splat(
    splats: Floats,
    component: int,
    screen: Screen,
    pairs: KeyedList,
    start: int,
    stop: int,
    lane: int,
    lanes: int,
) -> None:
    """Fill the pairs from `start` to `stop`, as one of `lanes` threads that share the work.

    Any that are left over are marked for the sort to drop.
    """
    projected = load_projected(splats, component)
    for row in tile_rows(projected):
        first, tiles = tiles_in_row(projected, row, 0)
        tile_at_zero = int32(row * screen.tiles_across + first - start)
        end = min(int32(start + tiles), stop)
        pair = int32(start + lane)
        while pair < end:
            pairs.keys[pair], pairs.values[pair] = tile_at_zero + pair, component
            pair = int32(pair + lanes)
        start = end
    if lane == 0:
        for pair in range(start, stop):
            pairs.keys[pair] = DROPPED


@kernel(THREADS)
def write_pairs(
    by_depth: KeyedList,
    tile_counts: Ints,
    block_starts: Ints,
    splats: Floats,
    screen: Screen,
    pairs: KeyedList,
    capacity: int,
    first_unlisted: Ints,
) -> None:
    component, count = _own_splat(by_depth, tile_counts)
    start = add(block_starts[block_index()], scan_block(count)[0])
    stop = add(start, count)
    # True of one thread: that of the first splat that does not fit, or else the one after the last splat.
    if start <= capacity and (stop > capacity or grid_index() == by_depth.length[0]):
        pairs.length[0], first_unlisted[0] = start, grid_index()

    large = ballot(count > MANY_TILES and stop <= capacity)
    while large:
        owner = lowest_bit(large)
        large = int32(large & (large - 1))
        its_start, its_stop = (
            cuda.shfl_sync(WHOLE_WARP, start, owner),
            cuda.shfl_sync(WHOLE_WARP, stop, owner),
        )
        its_component = cuda.shfl_sync(WHOLE_WARP, component, owner)
        _list_splat(splats, its_component, screen, pairs, its_start, its_stop, lane_index(), WARP)
    if 0 < count <= MANY_TILES and stop <= capacity:
        _list_splat(splats, component, screen, pairs, start, stop, 0, 1)


@kernel(THREADS)
def find_starts(by_tile: KeyedList, screen: Screen, starts: Ints) -> None:
    """A binary search for each tile, and one more for the end of the last."""
    tile = grid_index()
    if tile > screen.tiles:
        return
    low, high = int32(0), by_tile.length[0]
    while low < high:
        middle = int32((low + high) >> 1)
        if by_tile.keys[middle] < tile:
            low = int32(middle + 1)
        else:
            high = middle
    starts[tile] = low
