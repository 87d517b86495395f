"""The buffers that a step's stages hand to one another, and how the image is divided."""

from typing import NamedTuple

import numpy as np

from nsss.autodiff.compositing import GradientSums
from nsss.cpu.launch import subroutine, worker_count
from nsss.primitives import LANES, Integer, Memory, formula, size_of, to_int, unflatten
from nsss.stages.footprint import Projected, Rectangle

# One core rasterises a tile at a time, with its pixels in the L1 cache. One SIMD vector holds a patch, and
# one 64-bit mask says which of a tile's patches a splat reaches.
TILE, PATCH = 32, 4
TILE_SHIFT = TILE.bit_length() - 1
PATCHES_ACROSS = TILE // PATCH
PATCHES = PATCHES_ACROSS**2
MIN_CHUNKS, CHUNKS_PER_WORKER = 24, 4  # more would balance the cores better, and cost `lay_out` more

SPLAT_FLOATS, SLOT_FLOATS = size_of(Projected, LANES), size_of(GradientSums, LANES)  # whole vectors


class Workspace(NamedTuple):
    """A *pair* is a tile intersection: a splat and one tile of its box. Arrays may be longer than needed."""

    components: int
    width: int
    height: int
    tiles_across: int
    chunks: int  # the per-component stages take the table's blocks in this many runs
    viewpoint: np.ndarray  # flattened
    background: np.ndarray
    table: np.ndarray

    splats: np.ndarray  # (components, SPLAT_FLOATS)
    visible: np.ndarray  # (blocks,): a bit per component
    first_slots: np.ndarray  # (components,): the first of its consecutive rows of `sums`
    block_slots: np.ndarray  # (blocks,): the same for the block's first visible component

    tallies: np.ndarray  # (chunks, tiles + 1): each chunk's pairs per tile, then where the next one goes
    tile_starts: np.ndarray  # (tiles + 1,): each tile's range of pairs
    tile_order: np.ndarray  # (tiles,): the busiest first, so that the cores finish together
    unsorted: np.ndarray  # (pairs,): depth << 32 | component
    pairs: np.ndarray  # (pairs,): the same, front to back within each tile
    masks: np.ndarray  # (pairs,): the patches that the pair was composited into
    sums: np.ndarray  # (pairs, SLOT_FLOATS): a slot per pair, so that sums do not depend on the cores' timing

    planes: np.ndarray  # (planes, rows, columns), padded to whole tiles

    scratch: np.ndarray  # (workers, floats)
    counters: np.ndarray  # (workers, integers)


class Visibility(NamedTuple):
    """What the last stage needs of the views that saw a table: one view, or one for each rank."""

    components: int
    chunks: int
    table: np.ndarray
    viewpoints: np.ndarray  # (views, numbers)
    visible: np.ndarray  # (views, blocks): a bit per component
    block_slots: np.ndarray  # (views, blocks): from here on, `sums` has the block's visible components
    sums: np.ndarray  # (slots, floats)
    splats: np.ndarray  # a workspace's, which have a slot per tile. Where there are none, each has one slot


def chunk_count() -> int:
    return max(MIN_CHUNKS, worker_count() * CHUNKS_PER_WORKER)


@subroutine
def blocks_of(job: Workspace | Visibility, chunk: int) -> range:
    blocks = (job.components + LANES - 1) // LANES
    return range(chunk * blocks // job.chunks, (chunk + 1) * blocks // job.chunks)


@formula
def read_splat(splats: Memory, component: Integer) -> Projected:
    return unflatten(Projected, splats.at(component * SPLAT_FLOATS))


@formula
def tile_box(splats: Memory, component: Integer) -> Rectangle:
    """The first and last tile columns and rows of a visible splat."""
    return Rectangle(*(to_int(side) >> TILE_SHIFT for side in read_splat(splats, component).footprint.box))


@formula
def tile_count(box: Rectangle) -> Integer:
    return (box.right - box.left + 1) * (box.bottom - box.top + 1)
