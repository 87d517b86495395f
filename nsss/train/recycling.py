"""Move faded components, and new ones, onto components that matter."""

from types import ModuleType

import numpy as np

from nsss.optim.sghmc import DEAD_OPACITY
from nsss.optim.split import MAX_COPIES, split
from nsss.parameters import on_host
from nsss.stages.table import LOG_NU, LOG_SCALE, RAW_OPACITY, blocks_for, rows
from nsss.train.state import State

MAX_RECYCLED = 0.05  # of all components, in one round


def recycle(state: State, xp: ModuleType, random: np.random.Generator) -> None:
    """Relocate the faintest of the dead components."""
    strengths = np.abs(_opacities(state))
    dead = np.flatnonzero(strengths < DEAD_OPACITY)
    faintest = dead[np.argsort(strengths[dead], kind="stable")][: int(np.ceil(MAX_RECYCLED * state.count))]
    _relocate(state, faintest, xp, random)


def grow(state: State, count: int, xp: ModuleType, random: np.random.Generator) -> None:
    """Add components until there are `count`, or as many as the live ones can share their places with."""
    state.count += _relocate(state, np.arange(state.count, count), xp, random)


def draw_targets(weights: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """How many movers each component gets: in proportion to its weight, drawing again when one is full."""
    room = MAX_COPIES - 1
    arrivals = np.zeros(len(weights), np.int64)
    while (missing := draws - arrivals.sum()) and (open_weights := weights * (arrivals < room)).any():
        drawn = random.choice(len(weights), missing, p=open_weights / open_weights.sum())
        arrivals = np.minimum(arrivals + np.bincount(drawn, minlength=len(weights)), room)
    return arrivals


def _column(state: State, column: int) -> np.ndarray:
    values = state.tables.parameters[: blocks_for(state.count), column]
    return on_host(values).ravel()[: state.count].astype(np.float64)


def _opacities(state: State) -> np.ndarray:
    return np.tanh(_column(state, RAW_OPACITY))


def _relocate(state: State, movers: np.ndarray, xp: ModuleType, random: np.random.Generator) -> int:
    """Make `movers` copies of live components, which share out their opacity. Returns how many moved."""
    if not len(movers):
        return 0
    opacities = _opacities(state)
    arrivals = draw_targets(
        np.where(np.abs(opacities) >= DEAD_OPACITY, np.abs(opacities), 0), len(movers), random
    )
    targets = np.flatnonzero(arrivals)
    shared, factors = split(
        opacities[targets], np.exp(_column(state, LOG_NU)[targets]), arrivals[targets] + 1
    )

    sources = np.repeat(np.arange(len(targets)), arrivals[targets])
    target_rows, mover_rows = rows(xp.asarray(targets)), rows(xp.asarray(movers[: len(sources)]))
    parameters, first, second, momentum = state.tables
    copies = parameters[target_rows]
    copies[:, RAW_OPACITY] = xp.asarray(np.arctanh(shared), np.float32)
    copies[:, LOG_SCALE.start : LOG_SCALE.stop] += xp.asarray(np.log(factors)[:, None], np.float32)
    parameters[mover_rows] = copies[xp.asarray(sources)]
    parameters[target_rows] = copies
    first[target_rows] = second[target_rows] = momentum[mover_rows] = 0
    return len(sources)
