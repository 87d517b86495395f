"""Densification by MCMC relocation: idle components, and new ones, move onto components that matter."""

import math
from types import ModuleType
from typing import Protocol

from nsss.autodiff.component import Quaternion, rotation_matrix
from nsss.config import Config
from nsss.families import family_named
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.optim.split import MAX_COPIES, split
from nsss.optim.streams import Uniforms
from nsss.parameters import Array
from nsss.stages.ordering import morton_order
from nsss.stages.table import LOG_NU, LOG_SCALE, MEAN, QUATERNION, RAW_OPACITY, rows
from nsss.train import schedule
from nsss.train.state import State

MAX_RELOCATED = 0.05  # the dead that move in one round, as a share of all components


class Strategy(Protocol):
    """What adds, moves and removes components."""

    def before_step(self, state: State, step: int) -> None:
        """Called once for each `step`, the number of photos seen so far."""


class Relocation:
    """The default `Strategy`. All its arrays stay on the device."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._rounds, self._reorderings = (
            schedule.relocation_rounds(config),
            schedule.reordering_rounds(config),
        )
        self._room = 1 if config.spread else MAX_COPIES - 1  # the movers that one target takes

    def before_step(self, state: State, step: int) -> None:
        if step in self._rounds:
            uniforms = Uniforms(state.xp, state.team.own_seed(self.config.seed), step)
            total = schedule.count_after(self.config, step, state.total)
            if total < state.total:
                state.keep(most_influential(state.xp, self._scores(state)[1], state.team.portion(total)))
                state.total = total
            self.relocate(state, uniforms)
            self.grow(state, total, uniforms)
        if step in self._reorderings:
            state.keep(morton_order(state.read(state.tables.parameters, MEAN), state.xp))

    def relocate(self, state: State, uniforms: Uniforms) -> None:
        """Move the faintest of the dead components, and the live ones that would be missed least."""
        strengths, influences, weights = self._scores(state)
        dead = strengths < DEAD_OPACITY
        faintest = _least(state.xp, strengths, dead, math.ceil(MAX_RELOCATED * state.count))
        idlest = _least(state.xp, influences, ~dead, int(self.config.churn * state.count))
        weights[idlest] = 0
        self._move(state, state.xp.concatenate([faintest, idlest]), weights, uniforms)

    def grow(self, state: State, total: int, uniforms: Uniforms) -> None:
        """Add components until there are `total`, or as many as the live ones can share their places with.

        No shard grows past its portion of what the others can reach, so shards never differ by more than one.
        """
        if total > state.total:
            team, weights = state.team, self._scores(state)[2]
            most = state.count + int(state.xp.count_nonzero(weights)) * self._room
            total = min(total, *team.allgather(most * team.size + team.rank))
            self._move(state, state.xp.arange(state.count, team.portion(total)), weights, uniforms)
            state.total = total

    def _scores(self, state: State) -> tuple[Array, Array, Array]:
        """Each |opacity|, its influence, and its weight as a target."""
        strengths, influences = strengths_and_influences(state.xp, *state.tables[::2], state.count)
        return strengths, influences, (strengths >= DEAD_OPACITY) * strengths * influences**self.config.focus

    def _move(self, state: State, movers: Array, weights: Array, uniforms: Uniforms) -> None:
        """Make `movers` copies of live components, which share out their opacity."""
        xp, (parameters, first, second, momentum) = state.xp, state.tables
        arrivals = draw_targets(xp, weights, len(movers), self._room, uniforms)
        targets = xp.flatnonzero(arrivals)
        if not len(targets):
            return
        originals, copies = parameters[rows(targets)], arrivals[targets] + 1
        opacities, log_nus = (
            xp.tanh(originals[:, RAW_OPACITY.start].astype("float64")),
            originals[:, LOG_NU.start],
        )
        opacities, factors = split(family_named(self.config.kernel), opacities, log_nus, copies, xp)
        originals[:, RAW_OPACITY.start] = xp.arctanh(opacities)
        originals[:, LOG_SCALE.start : LOG_SCALE.stop] += xp.log(factors)[:, None].astype("float32")

        ends = (copies - 1).cumsum()
        movers = movers[: int(ends[-1])]
        clones = originals[xp.searchsorted(ends, xp.arange(len(movers)), side="right")]
        if self.config.spread:
            _move_apart(xp, originals, clones, self.config.spread)
        state.whole = False
        parameters[rows(targets)], parameters[rows(movers)] = originals, clones
        first[rows(targets)] = second[rows(targets)] = momentum[rows(movers)] = 0
        state.whole = True


def strengths_and_influences(
    xp: ModuleType, parameters: Array, second: Array, count: int
) -> tuple[Array, Array]:
    """Each |opacity|, and the RMS of ∂L/∂ln|opacity| over recent photos, which Adam keeps anyway.

    That influence is large for a component that covers much, stands out from what lies behind it, and does
    not yet fit. It is small for one that is hidden, redundant or hardly ever seen.
    """
    raw, mean_squares = (table[:, RAW_OPACITY.start].reshape(-1)[:count] for table in (parameters, second))
    strengths = abs(xp.tanh(raw.astype("float64")))
    return strengths, xp.sqrt(abs(mean_squares)) * strengths / (1 - strengths**2 + 1e-5)


def most_influential(xp: ModuleType, influences: Array, count: int) -> Array:
    return _least(xp, -influences, xp.ones(len(influences), bool), count)


def draw_targets(xp: ModuleType, weights: Array, draws: int, room: int, uniforms: Uniforms) -> Array:
    """How many movers each component gets: in proportion to its weight, drawing again when one is full."""
    arrivals = xp.zeros(len(weights), "int64")
    if room == 1:  # the same draw in one pass: the winners of a race in which each runs at its weight
        arrivals[_least(xp, -xp.log(uniforms(len(weights))) / (weights + 1e-300), weights > 0, draws)] = 1
        return arrivals
    while (missing := draws - int(arrivals.sum())) and (ends := (weights * (arrivals < room)).cumsum())[-1]:
        drawn = xp.searchsorted(ends, uniforms(missing) * ends[-1])
        arrivals = xp.minimum(arrivals + xp.bincount(drawn, minlength=len(weights)), room)
    return arrivals


def _least(xp: ModuleType, values: Array, among: Array, most: int) -> Array:
    """The indices of the `most` smallest values where `among` is set, in ascending order of index."""
    indices = xp.flatnonzero(among)
    if most >= len(indices):
        return indices
    return xp.sort(indices[values[indices].argpartition(most)[:most]])


def _move_apart(xp: ModuleType, originals: Array, clones: Array, spread: float) -> None:
    """Move each pair of copies to either side along their longest axis, and shorten it to match.

    Copies in one place get almost the same gradients, and take many steps to part.
    """
    each = xp.arange(len(clones))
    axis = originals[:, LOG_SCALE.start : LOG_SCALE.stop].argmax(axis=1)
    rotations = rotation_matrix(Quaternion(*originals[:, QUATERNION.start : QUATERNION.stop].T))
    directions = xp.stack([xp.stack(list(row))[axis, each] for row in rotations], axis=1)
    offsets = directions * (spread * xp.exp(originals[each, LOG_SCALE.start + axis]))[:, None]
    for copies, side in ((originals, -1), (clones, 1)):
        copies[:, MEAN.start : MEAN.stop] += side * offsets
        copies[each, LOG_SCALE.start + axis] += math.log(1 - spread**2) / 2
