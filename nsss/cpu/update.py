"""Carry the splats' moments back to the parameters and, in training, straight into the optimiser."""

import numpy as np

from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import Viewpoint
from nsss.cpu.frame import Frame, tile_box, tile_count
from nsss.cpu.lanes import filled, from_bits, lane_constants, lowest_bit, transpose
from nsss.cpu.launch import parallel, subroutine
from nsss.cpu.project import blocks_of
from nsss.optim.philox import standard_normal
from nsss.primitives import LANES, Integer, Mask, Memory, formula, to_int, unflatten
from nsss.stages.projection import project_row_backward
from nsss.stages.table import COLUMNS, TABLE_COLUMNS, Row, Tables
from nsss.stages.update import StepSettings, colour_moves, update_body, update_colour


@formula
def _clear(vectors: Memory, index: Integer) -> None:
    vectors[index * LANES] = filled(vectors, 0.0)


@formula
def _add(sums: Memory, lane: Integer, moments: Memory, slot: Integer) -> None:
    sums[lane * LANES] = sums.lanes(lane * LANES) + moments.lanes(slot * LANES)


@formula
def _differentiate(table: Memory, block: Integer, view: Memory, visible: Integer, gradients: Memory) -> None:
    """`gradients` arrives holding each component's moments."""
    sums = unflatten(Moments, transpose([gradients.lanes(lane * LANES) for lane in range(LANES)]))
    row, mask = Row.of_block(table, block), from_bits(to_int(visible))
    for column, gradient in enumerate(project_row_backward(row, unflatten(Viewpoint, view), sums, mask)):
        gradients[column * LANES] = gradient


@subroutine
def _block_gradients(frame: Frame, block: int, gradients: np.ndarray) -> None:
    """Fill one block of a table with the gradients of the frame's `block`."""
    remaining = visible = frame.visible[block]
    for vector in range(LANES if visible else COLUMNS):
        _clear(gradients, vector)
    while remaining:
        lane = lowest_bit(remaining)
        remaining &= remaining - 1
        component = block * LANES + lane
        first = frame.first_slots[component]
        for slot in range(first, first + tile_count(tile_box(frame.splats, component))):
            _add(gradients, lane, frame.moments, slot)
    if visible:
        _differentiate(frame.table, block, frame.viewpoint, visible, gradients)


@parallel
def project_backward(job: tuple[Frame, np.ndarray], chunk: int, worker: int) -> None:
    frame, gradients = job
    for block in blocks_of(frame, chunk):
        _block_gradients(frame, block, gradients[block])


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
def update(job: tuple[Frame, Tables, np.ndarray, tuple[int, int]], chunk: int, worker: int) -> None:
    """A block's gradients go through the L1 cache only. `key` is the step and the seed."""
    frame, tables, settings, key = job
    gradients = frame.scratch[worker]
    for block in blocks_of(frame, chunk):
        _block_gradients(frame, block, gradients)
        if _any_colour_moves(frame.visible[block], settings):
            _move_colours(tables, block, gradients, settings, frame.visible[block])
        _move_bodies(tables, block, gradients, settings, key)
