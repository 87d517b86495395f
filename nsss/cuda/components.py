"""The kernels with a thread for each component: the first stage of a step, and the last."""

from typing import NamedTuple

from nsss.autodiff.blending import Moments
from nsss.autodiff.projection import Viewpoint
from nsss.cuda.kernel import kernel
from nsss.cuda.language import Floats, Ints, device, grid_index, int32
from nsss.cuda.records import floats_for, loader, store
from nsss.cuda.sort import DROPPED, KeyedList
from nsss.cuda.tiles import Projected, tiles_at_most
from nsss.optim.philox import standard_normal
from nsss.primitives import Integer, Mask, Memory, Real, Vec3, formula, unflatten
from nsss.primitives.traced import INT, LONG
from nsss.stages.projection import project_row, project_row_backward
from nsss.stages.table import COLUMNS, TABLE_COLUMNS, Row, Tables
from nsss.stages.update import StepSettings, update_body, update_colour

THREADS = 128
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
def _project(scene: Scene, component: Integer) -> tuple[Projected, Mask]:
    splat, footprint, visible = project_row(_row(scene.parameters, component), scene.view)
    return Projected(splat, footprint), visible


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
    projected, visible = _project(scene, component)
    tiles = int32(0)
    if visible:
        store(splats, component, projected)
        tiles = tiles_at_most(projected)
    tile_counts[component] = tiles
    depths.keys[component] = _depth_key(projected) if tiles > 0 else DROPPED
    depths.values[component] = component


@formula
def no_moments() -> Moments:
    return unflatten(Moments, [0.0] * MOMENT_FLOATS)


@device
def _moments_of(moments: Floats, tile_counts: Ints, component: int) -> tuple[Moments, bool]:
    visible = tile_counts[component] > 0
    return load_moments(moments, component) if visible else no_moments(), visible


def _gradients(scene: Scene, component: Integer, sums: Moments, visible: Mask) -> list[Real]:
    return project_row_backward(_row(scene.parameters, component), scene.view, sums, visible)


@formula
def _write_gradients(scene: Scene, component: Integer, seen: tuple[Moments, Mask], table: Memory) -> None:
    row = _row(table, component)
    for column, gradient in enumerate(_gradients(scene, component, *seen)):
        row[column] = gradient


@kernel(THREADS)
def project_backward(scene: Scene, moments: Floats, tile_counts: Ints, gradients: Floats) -> None:
    component = grid_index()
    if component < scene.components:
        _write_gradients(scene, component, _moments_of(moments, tile_counts, component), gradients)


@formula
def _move(
    scene: Scene,
    component: Integer,
    seen: tuple[Moments, Mask],
    history: History,
    noise: Vec3,
    settings: StepSettings,
) -> None:
    tables = zip((scene.parameters, *history), TABLE_COLUMNS, strict=True)
    rows = Tables(*(_row(table, component, columns) for table, columns in tables))
    gradients = _gradients(scene, component, *seen)
    update_colour(rows, gradients, seen[1], settings)
    update_body(rows, gradients, noise, settings)


@kernel(THREADS)
def update(
    scene: Scene,
    moments: Floats,
    tile_counts: Ints,
    history: History,
    settings: StepSettings,
    step: int,
    seed: int,
) -> None:
    component = grid_index()
    if component < scene.components:
        seen = _moments_of(moments, tile_counts, component)
        _move(scene, component, seen, history, standard_normal(component, step, seed), settings)
