"""One optimiser step for one component or one block of them: the penalties, Adam and SGHMC."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nsss.autodiff.component import Body, principal_axes, signed_opacity
from nsss.autodiff.loss import Penalties, penalty_backward
from nsss.optim.adam import Averages, Debias, adam
from nsss.optim.sghmc import Dynamics, sghmc
from nsss.parameters import MAX_LOG_NU
from nsss.primitives import Real, Vec3, clamp, exp, log, maximum, select, unflatten
from nsss.stages.table import COLUMNS, HARMONICS, LOG_NU, LOG_SCALE, MEAN, QUATERNION, RAW_OPACITY, Tables

# In the normalised frame nothing useful lies beyond these, and within them nothing overflows.
MAX_COORDINATE = 1e7
MIN_LOG_SCALE, MAX_LOG_SCALE = -20.0, 10.0
MAX_RAW_OPACITY = 7.0
MIN_POSITIVE_OPACITY = 1e-4

BATCH = 6  # columns read before any is written: loads cannot pass stores, and a GPU needs many in flight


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
    nu: Real  # on log ν
    colour: BandRates


class StepSettings(NamedTuple):
    """All that changes from one step to the next. Every field is a float; switches are 1 or 0."""

    rates: Rates
    debias: Debias
    dynamics: Dynamics
    penalties: Penalties
    scoop: Real
    linear_nu: Real  # the rate of ν applies to ν itself, as in the paper


def update_row(rows: Tables, gradients: Sequence[Real], normal: Vec3, settings: StepSettings) -> None:
    """Move a component against the image's `gradients` and the penalties'. `normal` is SGHMC's noise."""
    body = unflatten(Body, (rows.parameters[column] for column in range(HARMONICS.start)))
    opacity, rates = signed_opacity(body.raw_opacity), settings.rates

    gradients = list(gradients)
    d_raw_opacity, d_log_scale = penalty_backward(body.raw_opacity, body.log_scale, settings.penalties)
    for column, gradient in zip((RAW_OPACITY, *LOG_SCALE), (d_raw_opacity, *d_log_scale), strict=True):
        gradients[column] = gradients[column] + gradient

    def directions(columns: range) -> list[Real]:
        """Advance Adam's averages for some columns, and return its normalised direction for each."""
        before = [Averages(rows.first[column], rows.second[column]) for column in columns]
        after = [adam(gradients[c], old, settings.debias) for c, old in zip(columns, before, strict=True)]
        for column, (_, averages) in zip(columns, after, strict=True):
            rows.first[column], rows.second[column] = averages
        return [direction for direction, _ in after]

    for start in range(HARMONICS.start, COLUMNS, BATCH):
        columns = range(start, start + BATCH)
        values = [rows.parameters[column] for column in columns]
        for column, value, direction in zip(columns, values, directions(columns), strict=True):
            degree = math.isqrt((column - HARMONICS.start) // 3)
            rows.parameters[column] = value - rates.colour[degree] * direction

    momentum = Vec3(*(rows.momentum[column] for column in MEAN))
    direction = unflatten(Body, directions(range(HARMONICS.start)))
    axes = principal_axes(body.log_scale, body.quaternion)
    move, momentum = sghmc(direction.mean, momentum, opacity, axes, normal, settings.dynamics)
    for column, coordinate, part in zip(MEAN, body.mean + move, momentum, strict=True):
        rows.parameters[column] = clamp(coordinate, -MAX_COORDINATE, MAX_COORDINATE)
        rows.momentum[column] = part
    for column, value in zip(LOG_SCALE, body.log_scale - direction.log_scale * rates.scale, strict=True):
        rows.parameters[column] = clamp(value, MIN_LOG_SCALE, MAX_LOG_SCALE)
    for column, value, towards in zip(QUATERNION, body.quaternion, direction.quaternion, strict=True):
        rows.parameters[column] = value - rates.rotation * towards
    rows.parameters[RAW_OPACITY] = _next_raw_opacity(body.raw_opacity, direction.raw_opacity, settings)
    rows.parameters[LOG_NU] = _next_log_nu(body.log_nu, direction.log_nu, settings)


def _next_raw_opacity(raw: Real, direction: Real, settings: StepSettings) -> Real:
    """Without scoops the step is taken on the opacity's logit, which slows towards 0 as a sigmoid's does.

    Merely clamping at 0 would kill components that the signed model keeps, and flatter the scoops.
    """
    signed, opacity = settings.scoop > 0, abs(signed_opacity(raw))
    rate = settings.rates.opacity * select(signed, 1.0, 2 * opacity / (1 + opacity))
    return clamp(
        raw - rate * direction, select(signed, -MAX_RAW_OPACITY, MIN_POSITIVE_OPACITY), MAX_RAW_OPACITY
    )


def _next_log_nu(log_nu: Real, direction: Real, settings: StepSettings) -> Real:
    step = settings.rates.nu * direction
    linear = log(maximum(exp(log_nu) - step, 1.0))
    return clamp(select(settings.linear_nu > 0, linear, log_nu - step), 0.0, MAX_LOG_NU)
