"""Carry the splats' gradient sums back to the parameters and, in training, straight into the optimiser."""

from typing import NamedTuple

import numpy as np

from nsss.autodiff.compositing import GradientSums
from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cpu.lanes import filled, from_bits, lane_constants, lane_sums, lowest_bit, read_records
from nsss.cpu.launch import parallel, subroutine
from nsss.cpu.workspace import SLOT_FLOATS, Visibility, blocks_of, tile_box, tile_count
from nsss.optim.philox import standard_normal
from nsss.primitives import LANES, Integer, Mask, Memory, flatten, formula, to_int, unflatten
from nsss.stages.projection import project_row_backward
from nsss.stages.table import COLUMNS, TABLE_COLUMNS, Row, Tables
from nsss.stages.update import StepSettings, colour_moves, update_colour, update_geometry

# A worker's scratch holds a block's gradients, and then each of its components' sums.
TOTALS = COLUMNS * LANES
SCRATCH_FLOATS = TOTALS + LANES * SLOT_FLOATS


class Adjoint(NamedTuple):
    seen: Visibility
    d_views: np.ndarray  # (views, blocks, LANES): each block's share of the `ViewGradient`
    scratch: np.ndarray  # (workers, floats)


@formula
def _clear(vectors: Memory, index: Integer) -> None:
    vectors[index * LANES] = filled(vectors, 0.0)


@formula
def _add_slot(totals: Memory, lane: Integer, sums: Memory, start: Integer) -> None:
    """Numbers past the sums go unused, and so may be those of the next slot."""
    for at in range(0, SLOT_FLOATS, LANES):
        totals[lane * SLOT_FLOATS + at] = totals.lanes(lane * SLOT_FLOATS + at) + sums.lanes(start + at)


@formula
def _differentiate(
    variant: Variant,
    job: Adjoint,
    view: Memory,
    block: Integer,
    visible: Integer,
    totals: Memory,
    gradients: Memory,
    d_view: Memory,
) -> None:
    """Add one view's share to `gradients`."""
    sums = read_records(GradientSums, [totals.at(lane * SLOT_FLOATS) for lane in range(LANES)])
    row, mask = Row.of_block(job.seen.table, block), from_bits(to_int(visible))
    d_row, d_views = project_row_backward(variant, row, unflatten(Viewpoint, view), sums, mask)
    for column, gradient in enumerate(d_row):
        gradients[column * LANES] = gradients.lanes(column * LANES) + gradient
    if variant.view_gradients:
        d_view[0] = lane_sums(flatten(d_views))


@subroutine
def sum_slots(seen: Visibility, view: int, block: int, totals: np.ndarray) -> None:
    """In a fixed order, so that they do not depend on which core filled which."""
    remaining, slot = seen.visible[view, block], seen.block_slots[view, block]
    for vector in range(SLOT_FLOATS):
        _clear(totals, vector)
    while remaining:
        lane = lowest_bit(remaining)
        remaining &= remaining - 1
        for _ in range(tile_count(tile_box(seen.splats, block * LANES + lane)) if len(seen.splats) else 1):
            _add_slot(totals, lane, seen.sums, slot * seen.sums.shape[1])
            slot += 1


@subroutine
def _block_gradients(variant: Variant, job: Adjoint, block: int, gradients: np.ndarray, worker: int) -> int:
    """Fill one block of a table with the gradients of `block`. Returns the lanes that any view saw."""
    seen, totals, ever_visible = job.seen, job.scratch[worker, TOTALS:], 0
    for column in range(COLUMNS):
        _clear(gradients, column)
    for view in range(len(seen.viewpoints)):
        visible = seen.visible[view, block]
        if visible:
            sum_slots(seen, view, block, totals)
            d_view = job.d_views[view, block]
            _differentiate(variant, job, seen.viewpoints[view], block, visible, totals, gradients, d_view)
            ever_visible |= visible
    return ever_visible


@parallel
def project_backward(job: tuple[Adjoint, np.ndarray], chunk: int, worker: int, variant: Variant) -> None:
    adjoint, gradients = job
    for block in blocks_of(adjoint.seen, chunk):
        _block_gradients(variant, adjoint, block, gradients[block], worker)


def _rows(tables: Tables, block: Integer) -> Tables:
    return Tables(*(Row.of_block(table, block, n) for table, n in zip(tables, TABLE_COLUMNS, strict=True)))


@formula
def _any_colour_moves(visible: Integer, settings: Memory) -> Mask:
    return colour_moves(visible != 0, unflatten(StepSettings, settings))


@formula
def _move_colours(
    variant: Variant, tables: Tables, block: Integer, gradients: Memory, settings: Memory, visible: Integer
) -> None:
    lanes = from_bits(to_int(visible))
    update_colour(
        variant, _rows(tables, block), Row.of_block(gradients, 0), lanes, unflatten(StepSettings, settings)
    )


@formula
def _move_geometries(
    tables: Tables, block: Integer, gradients: Memory, settings: Memory, key: tuple[int, int]
) -> None:
    first = to_int(block * LANES)
    normal = standard_normal(first + lane_constants(first, range(LANES)), *map(to_int, key))
    update_geometry(
        _rows(tables, block), Row.of_block(gradients, 0), normal, unflatten(StepSettings, settings)
    )


@parallel
def update(
    job: tuple[Adjoint, Tables, np.ndarray, tuple[int, int]], chunk: int, worker: int, variant: Variant
) -> None:
    """A block's gradients go through the L1 cache only. `key` is the step and the seed."""
    adjoint, tables, settings, key = job
    gradients = adjoint.scratch[worker]
    for block in blocks_of(adjoint.seen, chunk):
        visible = _block_gradients(variant, adjoint, block, gradients, worker)
        if _any_colour_moves(visible, settings):
            _move_colours(variant, tables, block, gradients, settings, visible)
        _move_geometries(tables, block, gradients, settings, key)
