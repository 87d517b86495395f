"""How a warp walks through the splats of its pixels, in both directions of rasterising.

A warp owns a region of a tile: patches of 8 × 4 pixels, two abreast. Each lane has one pixel in each patch:

    0 1
    2 3

The warp takes 32 splats at a time. Each lane fetches one and tests it against the patches, so a splat costs
per-pixel work only in the patches that it reaches.
"""

from typing import NamedTuple

from numba import cuda

from nsss.autodiff.compositing import is_open
from nsss.autodiff.projection import Splat
from nsss.cuda.intersection import TileLists
from nsss.cuda.language import (
    WARP,
    Floats,
    Ints,
    ballot,
    block_index,
    device,
    divide,
    float32,
    int32,
    lane_index,
    thread_index,
    warp_index,
)
from nsss.cuda.records import floats_for, loader, store
from nsss.cuda.tiles import TILE, Screen, columns_reached, load_projected
from nsss.cuda.tuning import TUNING
from nsss.primitives import Real, Vec2

PATCH_WIDTH, PATCH_HEIGHT = 8, 4
PATCHES = TUNING.patches
REGION_WIDTH, REGION_HEIGHT = 2 * PATCH_WIDTH, PATCHES // 2 * PATCH_HEIGHT
THREADS = TILE * TILE // PATCHES


class Staged(NamedTuple):
    """What pixels need of a splat."""

    splat: Splat
    cut: Real


STAGE_FLOATS = THREADS * floats_for(Staged)
load_staged = loader(Staged)


class Walk(NamedTuple):
    """A warp's top-left pixel, and the queue of its tile: the tile's list, then the unlisted splats."""

    left: int
    top: int
    list_start: int
    listed: int
    queued: int


@device
def start_walk(lists: TileLists, screen: Screen) -> Walk:
    tile = lists.order[block_index()]
    row, column = divide(tile, screen.tiles_across)
    down, across = divide(warp_index(), TILE // REGION_WIDTH)
    left, top = column * TILE + across * REGION_WIDTH, row * TILE + down * REGION_HEIGHT
    listed = int32(lists.starts[tile + 1] - lists.starts[tile])
    unlisted = lists.by_depth.length[0] - lists.first_unlisted[0]
    return Walk(int32(left), int32(top), lists.starts[tile], listed, int32(listed + unlisted))


@device
def _corner(walk: Walk, patch: int) -> tuple[int, int]:
    return int32(walk.left + (patch & 1) * PATCH_WIDTH), int32(walk.top + (patch >> 1) * PATCH_HEIGHT)


@device
def _pixel(walk: Walk, patch: int) -> tuple[int, int]:
    left, top = _corner(walk, patch)
    return int32(left + (lane_index() & (PATCH_WIDTH - 1))), int32(top + lane_index() // PATCH_WIDTH)


@device
def pixel_centre(walk: Walk, patch: int) -> Vec2:
    x, y = _pixel(walk, patch)
    return Vec2(float32(x) + float32(0.5), float32(y) + float32(0.5))


@device
def pixel_index(walk: Walk, patch: int, screen: Screen) -> int:
    """In a plane of the image, or −1 past its edge."""
    x, y = _pixel(walk, patch)
    return int32(y * screen.width + x if x < screen.width and y < screen.height else -1)


@device
def next_component(lists: TileLists, walk: Walk, done: int) -> int:
    """This lane's component in the next batch, or −1 past the end of the queue."""
    place = int32(done + lane_index())
    if place < walk.listed:
        return lists.listed[walk.list_start + place]
    if place < walk.queued:
        return lists.by_depth.values[lists.first_unlisted[0] + place - walk.listed]
    return int32(-1)


@device
def goes_on(walk: Walk, done: int, transmittances: Floats) -> bool:
    """Whether splats are left, and pixels to take them.

    Lanes agree on the first without a vote, but only a vote tells the assembler so.
    """
    takes_more = False
    for patch in range(PATCHES):
        takes_more |= is_open(transmittances[patch])
    return ballot(takes_more & (done < walk.queued)) != 0


@device
def stage_batch(
    splats: Floats, component: int, walk: Walk, transmittances: Floats, stage: Floats, reaching: Ints
) -> int:
    """Put each lane's splat where the whole warp can read it.

    Sets `reaching[patch]` to a bit for each splat that the patch must take, and returns all those bits.
    """
    cuda.syncwarp()  # every lane has finished with the last batch
    for patch in range(PATCHES):
        reaching[patch] = False
    if component >= 0:
        projected = load_projected(splats, component)
        store(stage, thread_index(), Staged(projected.splat, projected.footprint.cut))
        for patch in range(PATCHES):
            left, top = _corner(walk, patch)
            first, last = columns_reached(projected, top, PATCH_HEIGHT, 0)
            reaching[patch] = (first < int32(left + PATCH_WIDTH)) & (last >= left)
    cuda.syncwarp()

    batch = int32(0)
    for patch in range(PATCHES):
        still_open = ballot(is_open(transmittances[patch])) != 0
        reaching[patch] = ballot(still_open & (reaching[patch] != 0))
        batch = int32(batch | reaching[patch])
    return batch


@device
def staged_by(stage: Floats, lane: int) -> Staged:
    return load_staged(stage, int32(warp_index() * WARP + lane))
