"""Splats that travel between ranks: pack a shard's, take in a view's, and sum their slots."""

from collections.abc import Sequence

import numpy as np

from nsss.autodiff.projection import Viewpoint
from nsss.cpu import update
from nsss.cpu.buffers import Buffers
from nsss.cpu.frame import Frame, Sightings, blocks_of, chunk_count, read_splat, tile_box, tile_count
from nsss.cpu.lanes import lowest_bit, transpose
from nsss.cpu.launch import MAX_WORKERS, parallel
from nsss.cpu.project import clear_tally, count_pairs, lanes_in_use, visible_lanes
from nsss.parameters import Array
from nsss.primitives import LANES, Integer, Memory, flatten, formula, unflatten
from nsss.stages.backend import MOMENT_FLOATS, SPLAT_FLOATS
from nsss.stages.projection import is_blank, project_row_to_send
from nsss.stages.table import Row, Tables, blocks_for
from nsss.stages.update import StepSettings

NO_ROWS = np.empty((0, LANES), np.float32)


class CpuShard:
    """See `nsss.stages.backend.Shard`."""

    def __init__(self) -> None:
        self._buffer = Buffers()
        self._seen: Sightings

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> tuple[Array, list[int]]:
        shape = len(views), blocks_for(count)
        seen = Sightings(
            components=count,
            chunks=chunk_count(),
            table=table,
            viewpoints=np.array([flatten(view) for view in views], np.float32),
            visible=self._buffer("visible", shape, np.int64),
            block_slots=self._buffer("block_slots", shape, np.int64),
            moments=NO_ROWS,
            splats=NO_ROWS,
            d_views=self._buffer("d_views", (*shape, LANES)),
            scratch=self._buffer("scratch", (MAX_WORKERS, update.SCRATCH_FLOATS)),
        )
        _find_visible(seen.chunks, seen)
        counts = np.bitwise_count(seen.visible).astype(np.int64)
        np.subtract(counts.cumsum().reshape(shape), counts, out=seen.block_slots)
        totals = counts.sum(axis=1).tolist()
        splats = self._buffer("splats", (sum(totals), SPLAT_FLOATS))
        _pack(seen.chunks, (seen, splats))
        # Being shorter than the splats, the moments leave room to read a whole vector from their last row.
        self._seen = seen._replace(moments=self._buffer("splats", (len(splats), MOMENT_FLOATS)))
        return splats, totals

    def returned_moments(self) -> Array:
        return self._seen.moments

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        update.update(self._seen, tables, settings, step, seed)

    def view_gradients(self) -> Array:
        return update.view_gradients(self._seen)


@parallel
def _find_visible(seen: Sightings, chunk: int, worker: int) -> None:
    for block in blocks_of(seen, chunk):
        for view in range(len(seen.viewpoints)):
            visible = visible_lanes(seen.table, block, seen.viewpoints[view])
            seen.visible[view, block] = visible & lanes_in_use(seen.components, block)


@formula
def _project(table: Memory, block: Integer, view: Memory, splats: Memory) -> None:
    projected = project_row_to_send(Row.of_block(table, block), unflatten(Viewpoint, view))
    for lane, record in enumerate(transpose(flatten(projected))):
        splats[lane * LANES] = record


@formula
def _copy_splat(source: Memory, lane: Integer, target: Memory, slot: Integer) -> None:
    target[slot * LANES] = source.lanes(lane * LANES)


@parallel
def _pack(job: tuple[Sightings, np.ndarray], chunk: int, worker: int) -> None:
    seen, splats = job
    for block in blocks_of(seen, chunk):
        for view in range(len(seen.viewpoints)):
            visible, slot = seen.visible[view, block], seen.block_slots[view, block]
            if visible:
                _project(seen.table, block, seen.viewpoints[view], seen.scratch[worker])
            while visible:
                _copy_splat(seen.scratch[worker], lowest_bit(visible), splats, slot)
                visible, slot = visible & (visible - 1), slot + 1


@parallel
def adopt(frame: Frame, chunk: int, worker: int) -> None:
    """All of `project` but the projection."""
    clear_tally(frame, chunk)
    for block in blocks_of(frame, chunk):
        frame.visible[block] = 0
        for lane in range(min(frame.components - block * LANES, LANES)):
            frame.visible[block] |= (not is_blank(read_splat(frame.splats, block * LANES + lane))) << lane
        count_pairs(frame, chunk, block)


@parallel
def sum_slots(job: tuple[Frame, np.ndarray], chunk: int, worker: int) -> None:
    (frame, moments), sums = job, job[0].scratch[worker]
    for block in blocks_of(frame, chunk):
        for splat in range(block * LANES, min((block + 1) * LANES, frame.components)):
            update.clear(sums, 0)
            if not is_blank(read_splat(frame.splats, splat)):
                first = frame.first_slots[splat]
                for slot in range(first, first + tile_count(tile_box(frame.splats, splat))):
                    update.add_slot(sums, 0, frame.moments, slot * LANES)
            for number in range(MOMENT_FLOATS):
                moments[splat, number] = sums[number]
