"""The kernels with a thread for each component: the first stage of a step, and the last."""

from typing import NamedTuple

from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import Viewpoint
from nsss.cuda.kernel import kernel
from nsss.cuda.language import Floats, Ints, grid_index, int32
from nsss.cuda.records import floats_for, loader, store
from nsss.cuda.sort import DROPPED, KeyedList
from nsss.cuda.tiles import tiles_at_most
from nsss.cuda.tuning import TUNING
from nsss.optim.philox import standard_normal
from nsss.primitives import Integer, Mask, Memory, Real, Vec3, formula, unflatten
from nsss.primitives.traced import INT, LONG
from nsss.stages.footprint import Projected
from nsss.stages.projection import project_row, project_row_backward
from nsss.stages.table import BODY, COLUMNS, TABLE_COLUMNS, Row, Tables
from nsss.stages.update import Gradients, StepSettings, colour_moves, update_body, update_colour

THREADS = TUNING.component_threads
MOMENT_FLOATS = floats_for(Moments)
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


def _row(table: Memory, component: Integer, columns: int = COLUMNS) -> Row:
    return Row.of_component(table, component.converted(LONG), columns)  # a table can pass 2³¹ numbers


@formula
def _is_visible(scene: Scene, component: Integer) -> Mask:
    """The colour goes unused here, so the compiler drops it, and the reading of the harmonics too."""
    return project_row(_row(scene.parameters, component), scene.view)[2]


@formula
def _project(scene: Scene, component: Integer) -> Projected:
    splat, footprint, _ = project_row(_row(scene.parameters, component), scene.view)
    return Projected(splat, footprint)


@formula
def _depth_key(projected: Projected) -> Integer:
    """Positive floats are in the same order as their bits."""
    return projected.footprint.depth.reinterpreted(INT)


@kernel(THREADS)
def project(scene: Scene, splats: Floats, tile_counts: Ints, depths: KeyedList) -> None:
    component = grid_index()
    if component == 0:
        depths.length[0] = scene.components
    if component >= scene.components:
        return
    tiles, depth = int32(0), int32(0)
    if _is_visible(scene, component):
        projected = _project(scene, component)
        store(splats, component, projected)
        tiles, depth = tiles_at_most(projected), _depth_key(projected)
    tile_counts[component] = tiles
    depths.keys[component] = depth if tiles > 0 else DROPPED
    depths.values[component] = component


@formula
def no_moments() -> Moments:
    return unflatten(Moments, [0.0] * MOMENT_FLOATS)


def _gradients(scene: Scene, component: Integer, sums: Moments) -> list[Real]:
    """Of a visible component."""
    return project_row_backward(_row(scene.parameters, component), scene.view, sums, True)


@formula
def _write_gradients(scene: Scene, component: Integer, sums: Moments, table: Memory) -> None:
    row = _row(table, component)
    for column, gradient in enumerate(_gradients(scene, component, sums)):
        row[column] = gradient


@kernel(THREADS)
def project_backward(scene: Scene, moments: Floats, tile_counts: Ints, gradients: Floats) -> None:
    """`gradients` starts as zeros."""
    component = grid_index()
    if component < scene.components and tile_counts[component] > 0:
        _write_gradients(scene, component, load_moments(moments, component), gradients)


def _rows(scene: Scene, history: History, component: Integer) -> Tables:
    tables = zip((scene.parameters, *history), TABLE_COLUMNS, strict=True)
    return Tables(*(_row(table, component, columns) for table, columns in tables))


@formula
def _move_seen_colour(
    scene: Scene, history: History, component: Integer, sums: Moments, settings: StepSettings
) -> tuple[Real, ...]:
    """Returns the body's gradients. The colour's are used as they arise, or they would fill the registers."""
    gradients = _gradients(scene, component, sums)
    update_colour(_rows(scene, history, component), gradients, True, settings)
    return tuple(gradients[column] for column in BODY)


@formula
def _move_unseen_colour(scene: Scene, history: History, component: Integer, settings: StepSettings) -> None:
    update_colour(_rows(scene, history, component), [0.0] * COLUMNS, True, settings)


@formula
def _no_gradients() -> tuple[Real, ...]:
    return (0.0,) * len(BODY)


@formula
def _move_body(
    scene: Scene, history: History, component: Integer, d_body: Gradients, noise: Vec3, settings: StepSettings
) -> None:
    update_body(_rows(scene, history, component), d_body, noise, settings)


@kernel(THREADS, TUNING.update_registers)
def update(
    scene: Scene,
    moments: Floats,
    tile_counts: Ints,
    history: History,
    settings: StepSettings,
    step: int,
    seed: int,
) -> None:
    """Leaves the moments zero, ready for the next step."""
    component = grid_index()
    if component >= scene.components:
        return
    d_body = _no_gradients()
    if tile_counts[component] > 0:
        sums = load_moments(moments, component)
        store(moments, component, no_moments())
        d_body = _move_seen_colour(scene, history, component, sums, settings)
    elif colour_moves(False, settings):
        _move_unseen_colour(scene, history, component, settings)
    _move_body(scene, history, component, d_body, standard_normal(component, step, seed), settings)
