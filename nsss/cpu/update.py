"""Carry the splats' moments back to the parameters and, in training, straight into the optimiser."""

import numpy as np

from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import ViewGradient, Viewpoint
from nsss.cpu.frame import Sightings, blocks_of, tile_box, tile_count
from nsss.cpu.lanes import filled, from_bits, lane_constants, lane_sums, lowest_bit, transpose
from nsss.cpu.launch import parallel, subroutine
from nsss.optim.philox import standard_normal
from nsss.primitives import LANES, Integer, Mask, Memory, flatten, formula, size_of, to_int, unflatten
from nsss.stages.projection import project_row_backward
from nsss.stages.table import COLUMNS, TABLE_COLUMNS, Row, Tables
from nsss.stages.update import StepSettings, colour_moves, update_body, update_colour

# A worker's scratch holds a block's gradients, and then each of its components' moments.
SUMS = COLUMNS * LANES
SCRATCH_FLOATS = SUMS + LANES * LANES


@formula
def clear(vectors: Memory, index: Integer) -> None:
    vectors[index * LANES] = filled(vectors, 0.0)


@formula
def add_slot(sums: Memory, lane: Integer, moments: Memory, start: Integer) -> None:
    """Numbers past the moments go unused, and so may be those of the next slot."""
    sums[lane * LANES] = sums.lanes(lane * LANES) + moments.lanes(start)


@formula
def _differentiate(
    table: Memory,
    block: Integer,
    view: Memory,
    visible: Integer,
    sums: Memory,
    gradients: Memory,
    d_view: Memory,
) -> None:
    """Add one view's share to `gradients`."""
    moments = unflatten(Moments, transpose([sums.lanes(lane * LANES) for lane in range(LANES)]))
    row, mask = Row.of_block(table, block), from_bits(to_int(visible))
    d_row, d_views = project_row_backward(row, unflatten(Viewpoint, view), moments, mask)
    for column, gradient in enumerate(d_row):
        gradients[column * LANES] = gradients.lanes(column * LANES) + gradient
    d_view[0] = lane_sums(flatten(d_views))


@subroutine
def _sum_slots(seen: Sightings, view: int, block: int, sums: np.ndarray) -> None:
    remaining, slot = seen.visible[view, block], seen.block_slots[view, block]
    for lane in range(LANES):
        clear(sums, lane)
    while remaining:
        lane = lowest_bit(remaining)
        remaining &= remaining - 1
        for _ in range(tile_count(tile_box(seen.splats, block * LANES + lane)) if len(seen.splats) else 1):
            add_slot(sums, lane, seen.moments, slot * seen.moments.shape[1])
            slot += 1


@subroutine
def _block_gradients(seen: Sightings, block: int, gradients: np.ndarray, worker: int) -> int:
    """Fill one block of a table with the gradients of `block`. Returns the lanes that any view saw."""
    sums, ever_visible = seen.scratch[worker, SUMS:], 0
    for column in range(COLUMNS):
        clear(gradients, column)
    for view in range(len(seen.viewpoints)):
        visible, d_view = seen.visible[view, block], seen.d_views[view, block]
        if visible:
            _sum_slots(seen, view, block, sums)
            _differentiate(seen.table, block, seen.viewpoints[view], visible, sums, gradients, d_view)
            ever_visible |= visible
        else:
            clear(d_view, 0)
    return ever_visible


@parallel
def project_backward(job: tuple[Sightings, np.ndarray], chunk: int, worker: int) -> None:
    seen, gradients = job
    for block in blocks_of(seen, chunk):
        _block_gradients(seen, block, gradients[block], worker)


def view_gradients(seen: Sightings) -> np.ndarray:
    """Blocks are summed in a fixed order, whichever core did them."""
    return np.einsum("vbn->vn", seen.d_views)[:, : size_of(ViewGradient)]


def _rows(tables: Tables, block: Integer) -> Tables:
    return Tables(*(Row.of_block(table, block, n) for table, n in zip(tables, TABLE_COLUMNS, strict=True)))


@formula
def _any_colour_moves(visible: Integer, settings: Memory) -> Mask:
    return colour_moves(visible != 0, unflatten(StepSettings, settings))


@formula
def _move_colours(
    tables: Tables, block: Integer, gradients: Memory, settings: Memory, visible: Integer
) -> None:
    lanes = from_bits(to_int(visible))
    update_colour(_rows(tables, block), Row.of_block(gradients, 0), lanes, unflatten(StepSettings, settings))


@formula
def _move_bodies(
    tables: Tables, block: Integer, gradients: Memory, settings: Memory, key: tuple[int, int]
) -> None:
    first = to_int(block * LANES)
    normal = standard_normal(first + lane_constants(first, range(LANES)), *map(to_int, key))
    update_body(_rows(tables, block), Row.of_block(gradients, 0), normal, unflatten(StepSettings, settings))


@parallel
def _update(job: tuple[Sightings, Tables, np.ndarray, tuple[int, int]], chunk: int, worker: int) -> None:
    """A block's gradients go through the L1 cache only. `key` is the step and the seed."""
    seen, tables, settings, key = job
    gradients = seen.scratch[worker]
    for block in blocks_of(seen, chunk):
        visible = _block_gradients(seen, block, gradients, worker)
        if _any_colour_moves(visible, settings):
            _move_colours(tables, block, gradients, settings, visible)
        _move_bodies(tables, block, gradients, settings, key)


def update(seen: Sightings, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
    _update(seen.chunks, (seen, tables, np.array(flatten(settings), np.float32), (step, seed)))
    block, lane = divmod(seen.components, LANES)
    for table in tables if lane else ():
        table[block, :, lane:] = 0
