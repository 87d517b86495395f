"""One optimiser step for one component or one block of them: the penalties, Adam and SGHMC."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from nsss.autodiff.component import Geometry, Quaternion, principal_axes, signed_opacity
from nsss.autodiff.loss import Penalties, penalty_backward
from nsss.autodiff.variant import Variant
from nsss.optim.adam import Averages, Factors, adam, finite, step_scale
from nsss.optim.sghmc import Dynamics, sghmc
from nsss.parameters import MAX_LOG_NU
from nsss.primitives import Mask, Real, Vec3, clamp, exp, flatten, formula, log, maximum, select, unflatten
from nsss.stages.table import COLUMNS, GEOMETRY, HARMONICS, MEAN, Row, Tables

# In normalised coordinates nothing useful lies beyond these, and within them nothing overflows.
MAX_MEAN = 1e7
MIN_LOG_SCALE, MAX_LOG_SCALE = -20.0, 10.0
MAX_RAW_OPACITY = 7.0
MIN_POSITIVE_OPACITY = 1e-4

USUAL_SIZE, MAX_LOG_SIZE_FACTOR = 0.1, 3.0
MAX_LEAN_STEP = 6.0  # rates: no momentum softens the first gradients after a split
BATCH = 6  # columns read before any is written: loads cannot pass stores, and a GPU needs many in flight

Gradients: TypeAlias = Row | Sequence[Real]  # of the image's loss, by column


class BandRates(NamedTuple):
    """A band that is not yet switched on has a rate of 0."""

    degree0: Real
    degree1: Real
    degree2: Real
    degree3: Real


class Rates(NamedTuple):
    scale: Real
    rotation: Real
    opacity: Real
    nu: Real
    colour: BandRates


class StepSettings(NamedTuple):
    """All that changes from one step to the next. Every field is a float; switches are 1 or 0."""

    rates: Rates
    adam: Factors
    dynamics: Dynamics
    penalties: Penalties
    scoop: Real
    linear_nu: Real  # the rate of ν applies to ν itself, as in the paper
    lazy_colour: Real = 0.0  # the colour of a component that the camera does not see stays as it is
    size_power: Real = 0.0  # a centre's rate goes with this power of the component's size
    crossing_rate: Real = 1.0  # the least share of its rate that a signed opacity keeps near 0


@formula
def colour_moves(visible: Mask, settings: StepSettings) -> Mask:
    """Where it does not, a back end can skip `update_colour`, and with it four fifths of the memory."""
    return visible | (settings.lazy_colour == 0)


def update_colour(
    variant: Variant, rows: Tables, gradients: Gradients, visible: Mask, settings: StepSettings
) -> None:
    """Adam on the harmonics or, in a lean variant, on the constant colour alone.

    A higher harmonic's gradient is the constant's times a function with the same mean square over the
    sphere. So the constant's second moment can scale it too, and two thirds of the traffic go.
    """
    moves, constant = colour_moves(visible, settings), range(HARMONICS.start, HARMONICS.start + 3)
    _step_colour(rows, constant, _directions(rows, constant, gradients, moves, settings), settings)
    scales = [select(moves, step_scale(rows.second[column], settings.adam), 0.0) for column in constant]
    for start in range(constant.stop, COLUMNS, BATCH):
        columns = range(start, min(start + BATCH, COLUMNS))
        if variant.lean_colour:
            scaled = (finite(gradients[at]) * scales[(at - constant.start) % 3] for at in columns)
            directions = [clamp(each, -MAX_LEAN_STEP, MAX_LEAN_STEP) for each in scaled]
        else:
            directions = _directions(rows, columns, gradients, moves, settings)
        _step_colour(rows, columns, directions, settings)


def _step_colour(rows: Tables, columns: range, directions: Sequence[Real], settings: StepSettings) -> None:
    values = [rows.parameters[column] for column in columns]
    for column, value, direction in zip(columns, values, directions, strict=True):
        degree = math.isqrt((column - HARMONICS.start) // 3)
        rows.parameters[column] = value - settings.rates.colour[degree] * direction


def update_geometry(rows: Tables, gradients: Gradients, normal: Vec3, settings: StepSettings) -> None:
    """The penalties, SGHMC on the centre with the noise `normal`, and Adam on the rest."""
    geometry = unflatten(Geometry, (rows.parameters[column] for column in GEOMETRY))
    d_geometry = unflatten(Geometry, (gradients[column] for column in GEOMETRY))
    d_raw_opacity, d_log_scale = penalty_backward(
        geometry.raw_opacity, geometry.log_scale, settings.penalties
    )
    d_geometry = d_geometry._replace(
        raw_opacity=d_geometry.raw_opacity + d_raw_opacity, log_scale=d_geometry.log_scale + d_log_scale
    )
    momentum = Vec3(*(rows.momentum[column] for column in MEAN))
    direction = unflatten(Geometry, _directions(rows, GEOMETRY, flatten(d_geometry), True, settings))

    opacity, axes = (
        signed_opacity(geometry.raw_opacity),
        principal_axes(geometry.log_scale, geometry.quaternion),
    )
    pull = direction.mean * _size_factor(geometry, settings)
    move, momentum = sghmc(pull, momentum, opacity, axes, normal, settings.dynamics)
    log_scale = geometry.log_scale - direction.log_scale * settings.rates.scale
    turns = (settings.rates.rotation * part for part in direction.quaternion)
    moved = Geometry(
        Vec3(*(clamp(coordinate, -MAX_MEAN, MAX_MEAN) for coordinate in geometry.mean + move)),
        Vec3(*(clamp(value, MIN_LOG_SCALE, MAX_LOG_SCALE) for value in log_scale)),
        Quaternion(*(part - turn for part, turn in zip(geometry.quaternion, turns, strict=True))),
        _next_raw_opacity(geometry.raw_opacity, direction.raw_opacity, settings),
        _next_log_nu(geometry.log_nu, direction.log_nu, settings),
    )
    for column, value in zip(GEOMETRY, flatten(moved), strict=True):
        rows.parameters[column] = value
    for column, value in zip(MEAN, momentum, strict=True):
        rows.momentum[column] = value


def _directions(
    rows: Tables, columns: range, gradients: Gradients, moves: Mask, settings: StepSettings
) -> list[Real]:
    """Advance Adam's averages for some columns, and return its normalised direction for each."""
    before = [Averages(rows.first[column], rows.second[column]) for column in columns]
    directions = []
    for column, old in zip(columns, before, strict=True):
        direction, new = adam(gradients[column], old, settings.adam)
        rows.first[column] = select(moves, new.first, old.first)
        rows.second[column] = select(moves, new.second, old.second)
        directions.append(select(moves, direction, 0.0))
    return directions


def _size_factor(geometry: Geometry, settings: StepSettings) -> Real:
    """A factor on the centre's rate. A step that suits a pebble would never move a cloud."""
    log_size = maximum(maximum(geometry.log_scale.x, geometry.log_scale.y), geometry.log_scale.z) - math.log(
        USUAL_SIZE
    )
    return exp(clamp(settings.size_power * log_size, -MAX_LOG_SIZE_FACTOR, MAX_LOG_SIZE_FACTOR))


def _next_raw_opacity(raw: Real, direction: Real, settings: StepSettings) -> Real:
    """The step is that on the opacity's logit, which slows towards 0, down to a least share for a signed one.

    So noise alone does not make scoops. Without them, a mere clamp at 0 would kill components.
    """
    signed, opacity = settings.scoop > 0, abs(signed_opacity(raw))
    rate = settings.rates.opacity * maximum(
        2 * opacity / (1 + opacity), settings.scoop * settings.crossing_rate
    )
    return clamp(
        raw - rate * direction, select(signed, -MAX_RAW_OPACITY, MIN_POSITIVE_OPACITY), MAX_RAW_OPACITY
    )


def _next_log_nu(log_nu: Real, direction: Real, settings: StepSettings) -> Real:
    step = settings.rates.nu * direction
    linear = log(maximum(exp(log_nu) - step, 1.0))
    return clamp(select(settings.linear_nu > 0, linear, log_nu - step), 0.0, MAX_LOG_NU)
