"""Splats that travel between ranks: pack a shard's, take in a view's, and sum their slots."""

import numpy as np

from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cpu import update
from nsss.cpu.lanes import lowest_bit, write_records
from nsss.cpu.launch import parallel
from nsss.cpu.project import clear_tally, count_pairs, lanes_in_use, visible_lanes
from nsss.cpu.workspace import (
    SLOT_FLOATS,
    SPLAT_FLOATS,
    Visibility,
    Workspace,
    blocks_of,
    read_splat,
)
from nsss.primitives import LANES, Integer, Memory, formula, unflatten
from nsss.stages.projection import is_blank, project_row_to_send
from nsss.stages.table import Row


@parallel
def find_visible(seen: Visibility, chunk: int, worker: int, variant: Variant) -> None:
    for block in blocks_of(seen, chunk):
        for view in range(len(seen.viewpoints)):
            visible = visible_lanes(variant, seen.table, block, seen.viewpoints[view])
            seen.visible[view, block] = visible & lanes_in_use(seen.components, block)


@formula
def _project(variant: Variant, table: Memory, block: Integer, view: Memory, splats: Memory) -> None:
    write_records(
        splats, project_row_to_send(variant, Row.of_block(table, block), unflatten(Viewpoint, view))
    )


@formula
def _copy_splat(source: Memory, lane: Integer, target: Memory, slot: Integer) -> None:
    for at in range(0, SPLAT_FLOATS, LANES):
        target[slot * SPLAT_FLOATS + at] = source.lanes(lane * SPLAT_FLOATS + at)


@parallel
def pack(job: tuple[Visibility, np.ndarray, np.ndarray], chunk: int, worker: int, variant: Variant) -> None:
    seen, splats, scratch = job
    for block in blocks_of(seen, chunk):
        for view in range(len(seen.viewpoints)):
            visible, slot = seen.visible[view, block], seen.block_slots[view, block]
            if visible:
                _project(variant, seen.table, block, seen.viewpoints[view], scratch[worker])
            while visible:
                _copy_splat(scratch[worker], lowest_bit(visible), splats, slot)
                visible, slot = visible & (visible - 1), slot + 1


@parallel
def adopt(work: Workspace, chunk: int, worker: int) -> None:
    """All of `project` but the projection."""
    clear_tally(work, chunk)
    for block in blocks_of(work, chunk):
        work.visible[block] = 0
        for lane in range(min(work.components - block * LANES, LANES)):
            work.visible[block] |= (not is_blank(read_splat(work.splats, block * LANES + lane))) << lane
        count_pairs(work, chunk, block)


@parallel
def sum_slots(job: tuple[Visibility, np.ndarray, np.ndarray], chunk: int, worker: int) -> None:
    seen, rows, totals = job[0], job[1], job[2][worker]
    for block in blocks_of(seen, chunk):
        update.sum_slots(seen, 0, block, totals)
        for lane in range(min(seen.components - block * LANES, LANES)):
            for number in range(rows.shape[1]):
                rows[block * LANES + lane, number] = totals[lane * SLOT_FLOATS + number]
