"""Recycling and growth follow the paper's rules."""

import numpy as np
import pytest

from nsss.cpu.backend import CpuBackend
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.optim.split import MAX_COPIES
from nsss.parameters import Parameters
from nsss.stages.table import rows, unpack
from nsss.train.frame import Frame
from nsss.train.recycling import draw_targets, grow, recycle
from nsss.train.state import first_state


@pytest.fixture
def random():
    return np.random.default_rng(0)


def state_of(opacities, nu=1.0, budget=None):
    """Component i stands at x = i, and all of its history is ones."""
    count = len(opacities)
    parameters = Parameters(
        means=np.arange(count)[:, None] * [1.0, 0, 0],
        log_scales=np.zeros((count, 3)),
        quaternions=np.tile([1.0, 0, 0, 0], (count, 1)),
        raw_opacities=np.arctanh(opacities),
        log_nus=np.full(count, np.log(nu)),
        harmonics=np.zeros((count, 1, 3)),
    )
    state = first_state(CpuBackend(), parameters, Frame((0, 0, 0), 1, 0.2), budget or count)
    for table in state.tables[1:]:
        table[rows(np.arange(count))] = 1
    return state


def components(state):
    return unpack(state.tables.parameters, state.count, 0)


@pytest.mark.parametrize(
    ("opacity", "nu", "copies", "shared", "factor"),
    [(0.9, 1, 2, 0.683772, 0.836953), (-0.6, 3, 4, -0.124683, 1.063621), (0.99, 100, 20, 0.205672, 0.648586)],
)
def test_copies_share_the_opacity_and_scale_the_covariance(random, opacity, nu, copies, shared, factor):
    state = state_of([opacity], nu, budget=copies)
    grow(state, copies, np, random)
    assert state.count == copies
    np.testing.assert_allclose(components(state).opacities, shared, atol=1e-5)
    np.testing.assert_allclose(components(state).scales, factor, atol=1e-5)


def test_the_faintest_five_percent_move_and_forget_their_momentum(random):
    state = state_of([*np.linspace(-0.004, 0.004, 41), *[0.5] * 59])
    recycle(state, np, random)
    places = components(state).means[:, 0].astype(int)
    movers = np.flatnonzero(places != np.arange(100))
    assert movers.tolist() == [18, 19, 20, 21, 22] and (places[movers] > 40).all()
    assert not state.tables.momentum[rows(movers)].any()
    assert not state.tables.first[rows(places[movers])].any()
    assert not state.tables.second[rows(places[movers])].any()
    untouched = np.setdiff1d(np.arange(100), [*movers, *places[movers]])
    assert all(table[rows(untouched)].all() for table in state.tables[1:])


def test_targets_are_drawn_in_proportion_to_their_weight(random):
    arrivals = draw_targets(np.tile([0.0, 0.2, 0.6], 2000), 8000, random).reshape(-1, 3).sum(axis=0)
    assert arrivals.tolist() == pytest.approx([0, 2000, 6000], abs=150)


def test_no_place_gets_more_copies_than_the_sum_can_bear(random):
    state = state_of([0.99, -0.006], budget=200)
    grow(state, 200, np, random)
    assert np.bincount(components(state).means[:, 0].astype(int)).tolist() == [MAX_COPIES, MAX_COPIES]
    assert np.abs(components(state).opacities).min() == pytest.approx(DEAD_OPACITY)


def test_with_every_component_dead_nothing_moves(random):
    state = state_of([0.001] * 30, budget=60)
    before = state.tables.parameters.copy()
    recycle(state, np, random)
    grow(state, 60, np, random)
    assert state.count == 30
    np.testing.assert_array_equal(state.tables.parameters, before)
