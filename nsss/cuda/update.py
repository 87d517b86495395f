"""The last stage of a step: from the splats' gradient sums to the parameters, a thread for each component."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from nsss.autodiff.compositing import GradientSums
from nsss.autodiff.projection import ViewGradient, Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cuda.components import (
    THREADS,
    UNSEEN,
    Visibility,
    no_sums,
    packed_slot,
    row_of,
    viewpoint_of,
    warp_row,
)
from nsss.cuda.kernel import specialised
from nsss.cuda.language import Floats, device, grid_index, int32, lane_index
from nsss.cuda.records import loader, store
from nsss.cuda.tuning import TUNING
from nsss.cuda.warp import NO_SUM, warp_sums
from nsss.optim.philox import standard_normal
from nsss.primitives import Integer, Mask, Memory, Real, formula, unflatten
from nsss.stages.projection import VIEW_FLOATS, project_row_backward
from nsss.stages.table import COLUMNS, GEOMETRY, TABLE_COLUMNS, Tables
from nsss.stages.update import StepSettings, colour_moves, update_colour, update_geometry

load_sums = loader(GradientSums)


class Optimiser(NamedTuple):
    """The `Tables` that it keeps beside the parameters, and what this step asks of it."""

    first: Floats
    second: Floats
    momentum: Floats
    settings: StepSettings
    step: int
    seed: int


@formula
def _switches(variant: Variant) -> tuple[Mask, Mask]:
    return variant.sharded, variant.view_gradients


@formula
def _no_gradients() -> tuple[tuple[Real, ...], ViewGradient]:
    """Adding −0 compiles to nothing."""
    return (-0.0,) * COLUMNS, unflatten(ViewGradient, itertools.repeat(0.0))


@device
def _slot(variant: Variant, seen: Visibility, view: int) -> int:
    if _switches(variant)[0]:
        return packed_slot(seen, view)
    component = grid_index()
    return component if component < seen.components and seen.visible[component] > 0 else int32(UNSEEN)


@device
def _store_warp_sum(
    variant: Variant, seen: Visibility, view: int, d_view: ViewGradient, d_views: Floats
) -> None:
    """Each warp has a row of its own, so nothing is cleared or contended for. Every lane must call this."""
    if _switches(variant)[1]:
        which, total = warp_sums(d_view, lane_index())
        if which != NO_SUM:
            d_views[warp_row(seen, view) * VIEW_FLOATS + which] = total


@formula
def _add_view(
    variant: Variant,
    seen: Visibility,
    view: Viewpoint,
    component: Integer,
    slot: Integer,
    earlier: Sequence[Real],
) -> tuple[tuple[Real, ...], ViewGradient]:
    """Leaves the sums zero, ready for the next step."""
    sums = load_sums(seen.sums, slot)
    store(seen.sums, slot, no_sums())
    gradients, d_view = project_row_backward(variant, row_of(seen.parameters, component), view, sums, True)
    return tuple(a + b for a, b in zip(gradients, earlier, strict=True)), d_view


@formula
def _write_gradients(table: Memory, component: Integer, gradients: Sequence[Real]) -> None:
    row = row_of(table, component)
    for column, gradient in enumerate(gradients):
        row[column] = gradient


@specialised(THREADS)
def project_backward(variant: Variant, seen: Visibility, table: Floats, d_views: Floats) -> None:
    """Of one view. `table` starts as zeros."""
    component, slot, (gradients, d_view) = grid_index(), _slot(variant, seen, 0), _no_gradients()
    if slot != UNSEEN:
        gradients, d_view = _add_view(variant, seen, seen.last_view, component, slot, gradients)
        _write_gradients(table, component, gradients)
    _store_warp_sum(variant, seen, 0, d_view, d_views)


def _rows(seen: Visibility, optimiser: Optimiser, component: Integer) -> Tables:
    tables = seen.parameters, optimiser.first, optimiser.second, optimiser.momentum
    return Tables(*map(row_of, tables, itertools.repeat(component), TABLE_COLUMNS))


@formula
def _move_colour(
    variant: Variant, seen: Visibility, optimiser: Optimiser, component: Integer, gradients: Sequence[Real]
) -> None:
    update_colour(variant, _rows(seen, optimiser, component), gradients, True, optimiser.settings)


@formula
def _of_geometry(gradients: Sequence[Real]) -> tuple[Real, ...]:
    return tuple(gradients[column] for column in GEOMETRY)


@formula
def _move_geometry(
    seen: Visibility, optimiser: Optimiser, component: Integer, gradients: Sequence[Real]
) -> None:
    noise = standard_normal(component, optimiser.step, optimiser.seed)
    update_geometry(_rows(seen, optimiser, component), gradients, noise, optimiser.settings)


@specialised(THREADS, TUNING.update_registers)
def update(variant: Variant, seen: Visibility, optimiser: Optimiser, d_views: Floats) -> None:
    """A shard's earlier views add up in registers. The last one's colour gradients are used as they arise."""
    component, last = grid_index(), int32(seen.views - 1 if _switches(variant)[0] else 0)
    earlier, seen_earlier = _no_gradients()[0], False
    for view in range(last):
        slot, d_view = _slot(variant, seen, view), _no_gradients()[1]
        if slot != UNSEEN:
            earlier, d_view = _add_view(variant, seen, viewpoint_of(seen, view), component, slot, earlier)
            seen_earlier = True
        _store_warp_sum(variant, seen, view, d_view, d_views)

    slot, d_geometry, d_view = _slot(variant, seen, last), _of_geometry(earlier), _no_gradients()[1]
    exists = component < seen.components
    if slot != UNSEEN:
        gradients, d_view = _add_view(variant, seen, seen.last_view, component, slot, earlier)
        _move_colour(variant, seen, optimiser, component, gradients)
        d_geometry = _of_geometry(gradients)
    elif exists and colour_moves(seen_earlier, optimiser.settings):
        _move_colour(variant, seen, optimiser, component, earlier)
    _store_warp_sum(variant, seen, last, d_view, d_views)
    if exists:
        _move_geometry(seen, optimiser, component, d_geometry)
