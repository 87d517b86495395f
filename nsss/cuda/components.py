"""The first stage of a step, with a thread for each component, and what it leaves for the last."""

import itertools
from typing import NamedTuple

from numba import cuda

from nsss.autodiff.compositing import GradientSums
from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cuda.kernel import ceil_div, kernel, specialised
from nsss.cuda.language import WARP, WARP_BITS, Floats, Ints, ballot, device, grid_index, int32, lane_index
from nsss.cuda.records import floats_for, store
from nsss.cuda.sort import DROPPED, KeyedList
from nsss.cuda.tiles import load_projected, tiles_at_most
from nsss.cuda.tuning import TUNING
from nsss.primitives import Integer, Mask, Memory, formula, size_of, unflatten
from nsss.primitives.traced import INT, LONG
from nsss.stages.footprint import Projected
from nsss.stages.projection import is_blank, project_row, project_row_to_send
from nsss.stages.table import COLUMNS, Row

THREADS = TUNING.component_threads
SUM_FLOATS = floats_for(GradientSums)
UNSEEN = -1


class Visibility(NamedTuple):
    """Which views saw which components, and where those splats' sums lie.

    With one view, `visible` is each component's count of tiles, and its own number is its slot. In a shard,
    a warp's visible components have consecutive slots.
    """

    parameters: Floats
    components: int
    last_view: Viewpoint
    sums: Floats  # (slots, SUM_FLOATS)
    visible: Ints  # in a shard (views, warps): a bit per lane
    # Only a shard uses the rest.
    ends: Ints  # (views, warps): the slot after each warp's last
    viewpoints: Floats  # (views, numbers)
    views: int
    warps: int


def warps_for(components: int) -> int:
    """Those of a launch with a thread for each component, the spare ones included."""
    return ceil_div(components, THREADS) * (THREADS // WARP)


def row_of(table: Memory, component: Integer, columns: int = COLUMNS) -> Row:
    return Row.of_component(table, component.converted(LONG), columns)  # a table can pass 2³¹ numbers


@formula
def no_sums() -> GradientSums:
    return unflatten(GradientSums, itertools.repeat(0.0))


@formula
def _is_visible(variant: Variant, table: Memory, component: Integer, view: Viewpoint) -> Mask:
    """The colour goes unused here, so the compiler drops it, and the reading of the harmonics too."""
    return project_row(variant, row_of(table, component), view)[1]


@formula
def _project(variant: Variant, table: Memory, component: Integer, view: Viewpoint) -> Projected:
    return project_row(variant, row_of(table, component), view)[0]


@formula
def _depth_key(projected: Projected) -> Integer:
    """Positive floats are in the same order as their bits."""
    return projected.splat.depth.reinterpreted(INT)


@device
def _enter(index: int, tiles: int, depth: int, tile_counts: Ints, depths: KeyedList) -> None:
    """Put a splat down for sorting."""
    tile_counts[index] = tiles
    depths.keys[index], depths.values[index] = depth if tiles > 0 else DROPPED, index


@specialised(THREADS)
def project(
    variant: Variant,
    table: Floats,
    count: int,
    view: Viewpoint,
    splats: Floats,
    tile_counts: Ints,
    depths: KeyedList,
) -> None:
    component = grid_index()
    if component == 0:
        depths.length[0] = count
    if component >= count:
        return
    tiles, depth = int32(0), int32(0)
    if _is_visible(variant, table, component, view):
        projected = _project(variant, table, component, view)
        store(splats, component, projected)
        tiles, depth = tiles_at_most(projected), _depth_key(projected)
    _enter(component, tiles, depth, tile_counts, depths)


@formula
def viewpoint_of(seen: Visibility, view: Integer) -> Viewpoint:
    return unflatten(Viewpoint, seen.viewpoints.at(view * size_of(Viewpoint)))


@device
def warp_row(seen: Visibility, view: int) -> int:
    return int32(view * seen.warps + (grid_index() >> WARP_BITS))


@device
def packed_slot(seen: Visibility, view: int) -> int:
    """Where this thread's component lies among a shard's splats, and so among their sums."""
    row = warp_row(seen, view)
    from_here = int32((seen.visible[row] & 0xFFFFFFFF) >> lane_index())
    return int32(seen.ends[row] - cuda.popc(from_here)) if from_here & 1 else int32(UNSEEN)


@specialised(THREADS)
def find_visible(variant: Variant, seen: Visibility) -> None:
    """Leaves each warp's count in `ends`, for the caller to add up."""
    component = grid_index()
    for view in range(seen.views):
        visible = ballot(
            component < seen.components
            and _is_visible(variant, seen.parameters, component, viewpoint_of(seen, view))
        )
        if lane_index() == 0:
            seen.visible[warp_row(seen, view)] = visible
            seen.ends[warp_row(seen, view)] = cuda.popc(visible)


@formula
def _project_to_send(variant: Variant, seen: Visibility, component: Integer, view: Integer) -> Projected:
    return project_row_to_send(variant, row_of(seen.parameters, component), viewpoint_of(seen, view))


@specialised(THREADS)
def pack(variant: Variant, seen: Visibility, splats: Floats) -> None:
    for view in range(seen.views):
        slot = packed_slot(seen, view)
        if slot != UNSEEN:
            store(splats, slot, _project_to_send(variant, seen, grid_index(), view))


@kernel(THREADS)
def adopt(splats: Floats, count: int, tile_counts: Ints, depths: KeyedList) -> None:
    """All of `project` but the projection."""
    index = grid_index()
    if index == 0:
        depths.length[0] = count
    if index < count:
        projected = load_projected(splats, index)
        tiles = int32(0) if is_blank(projected) else tiles_at_most(projected)
        _enter(index, tiles, _depth_key(projected), tile_counts, depths)
