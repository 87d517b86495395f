"""The kernels with a thread for each component: the first stage of a step, and the last."""

from typing import NamedTuple

from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import ViewGradient, Viewpoint
from nsss.cuda.kernel import blocks_for, kernel
from nsss.cuda.language import WARP, WARP_BITS, Floats, Ints, device, grid_index, int32, lane_index
from nsss.cuda.records import loader, store
from nsss.cuda.sort import DROPPED, KeyedList
from nsss.cuda.tiles import tiles_at_most
from nsss.cuda.tuning import TUNING
from nsss.cuda.warp import NO_SUM, warp_sums
from nsss.optim.philox import standard_normal
from nsss.primitives import Integer, Mask, Memory, Real, Vec3, formula, size_of, unflatten
from nsss.primitives.traced import INT, LONG
from nsss.stages.backend import MOMENT_FLOATS
from nsss.stages.footprint import Projected
from nsss.stages.projection import project_row, project_row_backward
from nsss.stages.table import BODY, COLUMNS, TABLE_COLUMNS, Row, Tables
from nsss.stages.update import Gradients, StepSettings, colour_moves, update_body, update_colour

THREADS = TUNING.component_threads
VIEW_FLOATS = size_of(ViewGradient)
load_moments = loader(Moments)


class Scene(NamedTuple):
    """What was projected."""

    parameters: Floats
    components: int
    view: Viewpoint


class History(NamedTuple):
    """The `Tables` that the optimiser keeps beside the parameters."""

    first: Floats
    second: Floats
    momentum: Floats


def row_of(table: Memory, component: Integer, columns: int = COLUMNS) -> Row:
    return Row.of_component(table, component.converted(LONG), columns)  # a table can pass 2³¹ numbers


@formula
def is_visible(scene: Scene, component: Integer) -> Mask:
    """The colour goes unused here, so the compiler drops it, and the reading of the harmonics too."""
    return project_row(row_of(scene.parameters, component), scene.view)[2]


@formula
def _project(scene: Scene, component: Integer) -> Projected:
    splat, footprint, _ = project_row(row_of(scene.parameters, component), scene.view)
    return Projected(splat, footprint)


@formula
def depth_key(projected: Projected) -> Integer:
    """Positive floats are in the same order as their bits."""
    return projected.footprint.depth.reinterpreted(INT)


@device
def enter(index: int, tiles: int, depth: int, tile_counts: Ints, depths: KeyedList) -> None:
    """Put a splat down for binning."""
    tile_counts[index] = tiles
    depths.keys[index], depths.values[index] = depth if tiles > 0 else DROPPED, index


@kernel(THREADS)
def project(scene: Scene, splats: Floats, tile_counts: Ints, depths: KeyedList) -> None:
    component = grid_index()
    if component == 0:
        depths.length[0] = scene.components
    if component >= scene.components:
        return
    tiles, depth = int32(0), int32(0)
    if is_visible(scene, component):
        projected = _project(scene, component)
        store(splats, component, projected)
        tiles, depth = tiles_at_most(projected), depth_key(projected)
    enter(component, tiles, depth, tile_counts, depths)


@formula
def no_moments() -> Moments:
    return unflatten(Moments, [0.0] * MOMENT_FLOATS)


@formula
def no_view_gradient() -> ViewGradient:
    return unflatten(ViewGradient, [0.0] * VIEW_FLOATS)


@device
def store_warp_sum(d_views: Floats, row: int, d_view: ViewGradient) -> None:
    """Each warp has a row of its own, so nothing is cleared or contended for. Every lane must call this."""
    which, total = warp_sums(d_view, lane_index())
    if which != NO_SUM:
        d_views[row * VIEW_FLOATS + which] = total


def gradients_of(scene: Scene, component: Integer, sums: Moments) -> tuple[list[Real], ViewGradient]:
    """Of a visible component."""
    return project_row_backward(row_of(scene.parameters, component), scene.view, sums, True)


@formula
def _write_gradients(scene: Scene, component: Integer, sums: Moments, table: Memory) -> ViewGradient:
    row, (gradients, d_view) = row_of(table, component), gradients_of(scene, component, sums)
    for column, gradient in enumerate(gradients):
        row[column] = gradient
    return d_view


@kernel(THREADS)
def project_backward(
    scene: Scene, moments: Floats, tile_counts: Ints, gradients: Floats, d_views: Floats
) -> None:
    """`gradients` starts as zeros."""
    component, d_view = grid_index(), no_view_gradient()
    if component < scene.components and tile_counts[component] > 0:
        d_view = _write_gradients(scene, component, load_moments(moments, component), gradients)
    store_warp_sum(d_views, component >> WARP_BITS, d_view)


def rows_of(parameters: Memory, history: History, component: Integer) -> Tables:
    tables = zip((parameters, *history), TABLE_COLUMNS, strict=True)
    return Tables(*(row_of(table, component, columns) for table, columns in tables))


@formula
def _move_seen_colour(
    scene: Scene, history: History, component: Integer, sums: Moments, settings: StepSettings
) -> tuple[tuple[Real, ...], ViewGradient]:
    """Returns the other gradients. The colour's are used as they arise, or they would fill the registers."""
    gradients, d_view = gradients_of(scene, component, sums)
    move_colour(scene.parameters, history, component, gradients, settings)
    return tuple(gradients[column] for column in BODY), d_view


@formula
def move_colour(
    table: Memory, history: History, component: Integer, gradients: Gradients, settings: StepSettings
) -> None:
    update_colour(rows_of(table, history, component), gradients, True, settings)


@formula
def no_gradients() -> tuple[Real, ...]:
    return (0.0,) * COLUMNS


@formula
def _no_body_gradients() -> tuple[Real, ...]:
    return (0.0,) * len(BODY)


@formula
def move_body(
    table: Memory,
    history: History,
    component: Integer,
    d_body: Gradients,
    noise: Vec3,
    settings: StepSettings,
) -> None:
    update_body(rows_of(table, history, component), d_body, noise, settings)


@kernel(THREADS, TUNING.update_registers)
def update(
    scene: Scene,
    moments: Floats,
    tile_counts: Ints,
    history: History,
    settings: StepSettings,
    step: int,
    seed: int,
    d_views: Floats,
) -> None:
    """Leaves the moments zero, ready for the next step."""
    component, d_body, d_view = grid_index(), _no_body_gradients(), no_view_gradient()
    exists = component < scene.components
    if exists and tile_counts[component] > 0:
        sums = load_moments(moments, component)
        store(moments, component, no_moments())
        d_body, d_view = _move_seen_colour(scene, history, component, sums, settings)
    elif exists and colour_moves(False, settings):
        move_colour(scene.parameters, history, component, no_gradients(), settings)
    store_warp_sum(d_views, component >> WARP_BITS, d_view)
    if exists:
        noise = standard_normal(component, step, seed)
        move_body(scene.parameters, history, component, d_body, noise, settings)


def warps_for(components: int) -> int:
    """Those of a launch with a thread for each component, the spare ones included."""
    return blocks_for(components, THREADS) * (THREADS // WARP)
