"""Move components that earn nothing, and new ones, onto components that matter."""

import math
from types import ModuleType

import numpy as np

from nsss.autodiff.component import Body, principal_axes
from nsss.config import Config
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.optim.split import MAX_COPIES, split
from nsss.parameters import on_host
from nsss.primitives import unflatten
from nsss.ranks.team import ALONE, Team
from nsss.stages.table import BODY, LOG_NU, LOG_SCALE, MEAN, RAW_OPACITY, rows
from nsss.train.state import State

MAX_RECYCLED = 0.05  # the dead that move in one round, as a share of all components


def recycle(state: State, config: Config, xp: ModuleType, random: np.random.Generator) -> None:
    """Relocate the faintest of the dead components, and the live ones that would be missed least."""
    strengths, influences = _strengths_and_influences(state)
    dead = strengths < DEAD_OPACITY
    faintest = _least(strengths, dead, math.ceil(MAX_RECYCLED * state.count))
    idlest = _least(influences, ~dead, int(config.churn * state.count))
    weights = _target_weights(strengths, influences, config)
    weights[idlest] = 0
    _relocate(state, np.concatenate([faintest, idlest]), weights, config.spread, xp, random)


def grow(
    state: State, total: int, config: Config, xp: ModuleType, random: np.random.Generator, team: Team = ALONE
) -> None:
    """Add components until the team has `total`, or as many as the live ones can share their places with.

    No shard grows past its portion of what the others can reach, so shards never differ by more than one.
    """
    if total > sum(team.gather(state.count)):
        weights = _target_weights(*_strengths_and_influences(state), config)
        most = state.count + int(np.count_nonzero(weights)) * _room(config.spread)
        count = team.portion(min(total, *team.gather(most * team.size + team.rank)))
        state.count += _relocate(state, np.arange(state.count, count), weights, config.spread, xp, random)


def draw_targets(weights: np.ndarray, draws: int, room: int, random: np.random.Generator) -> np.ndarray:
    """How many movers each component gets: in proportion to its weight, drawing again when one is full."""
    arrivals = np.zeros(len(weights), np.int64)
    if room == 1:  # the same draw in one pass: the winners of a race in which each runs at its weight
        arrivals[_least(random.exponential(size=len(weights)) / (weights + 1e-300), weights > 0, draws)] = 1
        return arrivals
    while (missing := draws - arrivals.sum()) and (open_weights := weights * (arrivals < room)).any():
        drawn = random.choice(len(weights), missing, p=open_weights / open_weights.sum())
        arrivals = np.minimum(arrivals + np.bincount(drawn, minlength=len(weights)), room)
    return arrivals


def _room(spread: float) -> int:
    """How many movers one target takes."""
    return 1 if spread else MAX_COPIES - 1


def _strengths_and_influences(state: State) -> tuple[np.ndarray, np.ndarray]:
    """Each |opacity|, and the RMS of ∂L/∂ln|opacity| over recent photos, which Adam keeps anyway.

    That influence is large for a component that covers much, stands out from what lies behind it, and does
    not yet fit. It is small for one that is hidden, redundant or hardly ever seen.
    """
    raw, mean_squares = (
        state.read(table, RAW_OPACITY)[:, 0] for table in (state.tables.parameters, state.tables.second)
    )
    strengths = np.abs(np.tanh(raw.astype(np.float64)))
    return strengths, np.sqrt(np.abs(mean_squares)) * strengths / (1 - strengths**2 + 1e-5)


def _target_weights(strengths: np.ndarray, influences: np.ndarray, config: Config) -> np.ndarray:
    return np.where(strengths >= DEAD_OPACITY, strengths * influences**config.focus, 0.0)


def _least(values: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    """The indices of the `most` smallest values where `among` is set, in ascending order of index."""
    indices = np.flatnonzero(among)
    return (
        indices if most >= len(indices) else np.sort(indices[np.argpartition(values[indices], most)[:most]])
    )


def _relocate(
    state: State,
    movers: np.ndarray,
    weights: np.ndarray,
    spread: float,
    xp: ModuleType,
    random: np.random.Generator,
) -> int:
    """Make `movers` copies of live components, which share out their opacity. Returns how many moved."""
    arrivals = draw_targets(weights, len(movers), _room(spread), random)
    targets = np.flatnonzero(arrivals)
    if not len(targets):
        return 0
    parameters, first, second, momentum = state.tables
    target_rows, copies = rows(xp.asarray(targets)), arrivals[targets] + 1
    originals = parameters[target_rows]

    # Each target is followed by its movers.
    family = np.repeat(np.arange(len(targets)), copies)
    rank = np.arange(len(family)) - (np.cumsum(copies) - copies)[family]
    places, movers = targets[family], movers[: arrivals.sum()]
    places[rank > 0] = movers
    bodies = _shared(on_host(originals[:, : BODY.stop]).astype(np.float64), copies)[family]
    if spread:
        _move_apart(bodies, 2 * rank - 1, spread)
    replacements = originals[xp.asarray(family)]
    replacements[:, : BODY.stop] = xp.asarray(bodies, np.float32)

    parameters[rows(xp.asarray(places))] = replacements
    first[target_rows] = second[target_rows] = momentum[rows(xp.asarray(movers))] = 0
    return len(movers)


def _shared(bodies: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The body that each of a component's copies takes: the Beta-function split."""
    opacities, factors = split(np.tanh(bodies[:, RAW_OPACITY.start]), np.exp(bodies[:, LOG_NU.start]), copies)
    bodies[:, RAW_OPACITY.start] = np.arctanh(opacities)
    bodies[:, LOG_SCALE] += np.log(factors)[:, None]
    return bodies


def _move_apart(bodies: np.ndarray, sides: np.ndarray, spread: float) -> None:
    """Move two copies to either side (−1 or 1) along their longest axis, and shorten it to match.

    Copies in one place get almost the same gradients, and take many steps to part.
    """
    each, longest = np.arange(len(bodies)), bodies[:, LOG_SCALE].argmax(axis=1)
    body = unflatten(Body, bodies.T)
    axes: np.ndarray = np.array(principal_axes(body.log_scale, body.quaternion))
    bodies[:, MEAN] += axes[:, longest, each].T * (spread * sides)[:, None]
    bodies[each, LOG_SCALE.start + longest] += math.log(1 - spread**2) / 2
