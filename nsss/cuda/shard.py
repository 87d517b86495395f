"""Splats that travel between ranks: pack a shard's, take in a view's, and update a shard from many views."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

from numba import cuda

from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import ViewGradient, Viewpoint
from nsss.cuda.components import (
    THREADS,
    VIEW_FLOATS,
    History,
    Scene,
    depth_key,
    enter,
    gradients_of,
    is_visible,
    load_moments,
    move_body,
    move_colour,
    no_gradients,
    no_view_gradient,
    row_of,
    store_warp_sum,
    warps_for,
)
from nsss.cuda.kernel import kernel
from nsss.cuda.language import WARP_BITS, Floats, Ints, ballot, device, grid_index, int32, lane_index
from nsss.cuda.records import store
from nsss.cuda.sort import KeyedList
from nsss.cuda.tiles import load_projected, tiles_at_most
from nsss.optim.philox import standard_normal
from nsss.parameters import Array
from nsss.primitives import Integer, Real, flatten, formula, size_of, unflatten
from nsss.stages.backend import MOMENT_FLOATS, SPLAT_FLOATS
from nsss.stages.footprint import Projected
from nsss.stages.projection import is_blank, project_row_to_send
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings, colour_moves

NOT_SENT = -1


class Sightings(NamedTuple):
    """Which of the views saw which components. A warp's visible components have consecutive slots."""

    parameters: Floats
    components: int
    viewpoints: Floats  # (views, numbers)
    views: int
    warps: int
    visible: Ints  # (views, warps): a bit per lane
    ends: Ints  # (views, warps): the slot after each warp's last


class CudaShard:
    """See `nsss.stages.backend.Shard`. `buffer(name, shape, dtype)` lends memory on the device."""

    def __init__(self, xp: ModuleType, buffer: Callable[..., Array]) -> None:
        self._xp, self._buffer = xp, buffer
        self._seen: Sightings

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> tuple[Array, list[int]]:
        viewpoints = self._xp.asarray([flatten(view) for view in views], "float32")
        shape = len(views), warps_for(count)
        visible, counts = (self._buffer(name, shape, "int32") for name in ("visible", "visible_counts"))
        seen = Sightings(table, count, viewpoints, *shape, visible, counts)
        find_visible.launch_over(count, seen)
        self._seen = seen._replace(ends=counts.cumsum(dtype="int32").reshape(shape))
        totals = counts.sum(axis=1).tolist()
        splats = self._buffer("outgoing", (sum(totals), SPLAT_FLOATS))
        pack.launch_over(count, self._seen, splats)
        self._moments = self._buffer("outgoing", (len(splats), MOMENT_FLOATS))
        return splats, totals

    def returned_moments(self) -> Array:
        return self._moments

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        seen, history = self._seen, History(tables.first, tables.second, tables.momentum)
        self._d_views = self._buffer("d_views", (seen.views, seen.warps, VIEW_FLOATS))
        arguments = seen, self._moments, history, settings, step, seed, self._d_views
        update_shard.launch_over(seen.components, *arguments)

    def view_gradients(self) -> Array:
        return self._d_views.sum(axis=1)


@formula
def _viewpoint(seen: Sightings, view: Integer) -> Viewpoint:
    return unflatten(Viewpoint, seen.viewpoints.at(view * size_of(Viewpoint)))


@device
def _scene_of(seen: Sightings, view: int) -> Scene:
    return Scene(seen.parameters, seen.components, _viewpoint(seen, view))


@device
def _warp_row(seen: Sightings, view: int) -> int:
    return int32(view * seen.warps + (grid_index() >> WARP_BITS))


@device
def _slot(seen: Sightings, view: int) -> int:
    """Where this thread's component lies among the splats, and so among their moments."""
    row = _warp_row(seen, view)
    from_here = int32((seen.visible[row] & 0xFFFFFFFF) >> lane_index())
    return int32(seen.ends[row] - cuda.popc(from_here)) if from_here & 1 else int32(NOT_SENT)


@kernel(THREADS)
def find_visible(seen: Sightings) -> None:
    """Leaves each warp's count in `ends`, for the caller to add up."""
    component = grid_index()
    for view in range(seen.views):
        visible = ballot(component < seen.components and is_visible(_scene_of(seen, view), component))
        if lane_index() == 0:
            seen.visible[_warp_row(seen, view)] = visible
            seen.ends[_warp_row(seen, view)] = cuda.popc(visible)


@formula
def _project(scene: Scene, component: Integer) -> Projected:
    return project_row_to_send(row_of(scene.parameters, component), scene.view)


@kernel(THREADS)
def pack(seen: Sightings, splats: Floats) -> None:
    for view in range(seen.views):
        slot = _slot(seen, view)
        if slot != NOT_SENT:
            store(splats, slot, _project(_scene_of(seen, view), grid_index()))


@kernel(THREADS)
def adopt(splats: Floats, count: int, tile_counts: Ints, depths: KeyedList) -> None:
    """All of `project` but the projection."""
    index = grid_index()
    if index == 0:
        depths.length[0] = count
    if index < count:
        projected = load_projected(splats, index)
        tiles = int32(0) if is_blank(projected) else tiles_at_most(projected)
        enter(index, tiles, depth_key(projected), tile_counts, depths)


@formula
def _add_view(
    scene: Scene, component: Integer, sums: Moments, earlier: tuple[Real, ...]
) -> tuple[tuple[Real, ...], ViewGradient]:
    gradients, d_view = gradients_of(scene, component, sums)
    return tuple(a + b for a, b in zip(earlier, gradients, strict=True)), d_view


@kernel(THREADS)
def update_shard(
    seen: Sightings,
    moments: Floats,
    history: History,
    settings: StepSettings,
    step: int,
    seed: int,
    d_views: Floats,
) -> None:
    """The views' gradients add up in registers."""
    component, gradients, ever_visible = grid_index(), no_gradients(), False
    for view in range(seen.views):
        slot, d_view = _slot(seen, view), no_view_gradient()
        if slot != NOT_SENT:
            sums, ever_visible = load_moments(moments, slot), True
            gradients, d_view = _add_view(_scene_of(seen, view), component, sums, gradients)
        store_warp_sum(d_views, _warp_row(seen, view), d_view)
    if component < seen.components:
        if colour_moves(ever_visible, settings):
            move_colour(seen.parameters, history, component, gradients, settings)
        noise = standard_normal(component, step, seed)
        move_body(seen.parameters, history, component, gradients, noise, settings)
