"""Relocation and growth follow the paper's rules, and nsss's additions where those are set."""

from dataclasses import replace

import numpy as np
import pytest

from nsss.normalisation import Normalisation
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.optim.split import MAX_COPIES
from nsss.optim.streams import Uniforms
from nsss.parameters import Parameters
from nsss.stages.table import rows, unpack
from nsss.train import preparing
from nsss.train.presets import PAPER
from nsss.train.relocation import Relocation, draw_targets

PAPER = replace(PAPER, steps=100, device="cpu")


@pytest.fixture
def random():
    return Uniforms(np, seed=0, step=1)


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
    state = preparing.state_of(
        replace(PAPER, components=budget or count), parameters, Normalisation((0, 0, 0), 1, 0.2)
    )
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
    Relocation(PAPER).grow(state, copies, random)
    assert state.count == copies
    np.testing.assert_allclose(components(state).opacities, shared, atol=1e-5)
    np.testing.assert_allclose(components(state).scales, factor, atol=1e-5)


def test_the_faintest_five_percent_move_and_forget_their_momentum(random):
    state = state_of([*np.linspace(-0.004, 0.004, 41), *[0.5] * 59])
    Relocation(PAPER).relocate(state, random)
    places = components(state).means[:, 0].astype(int)
    movers = np.flatnonzero(places != np.arange(100))
    assert movers.tolist() == [18, 19, 20, 21, 22] and (places[movers] > 40).all()
    assert not state.tables.momentum[rows(movers)].any()
    assert not state.tables.first[rows(places[movers])].any()
    assert not state.tables.second[rows(places[movers])].any()
    untouched = np.setdiff1d(np.arange(100), [*movers, *places[movers]])
    assert all(table[rows(untouched)].all() for table in state.tables[1:])


def test_targets_are_drawn_in_proportion_to_their_weight(random):
    arrivals = draw_targets(np, np.tile([0.0, 0.2, 0.6], 2000), 8000, 50, random).reshape(-1, 3).sum(axis=0)
    assert arrivals.tolist() == pytest.approx([0, 2000, 6000], abs=150)


def test_with_room_for_one_each_target_is_drawn_once_at_most(random):
    arrivals = draw_targets(np, np.tile([0.0, 0.2, 0.6], 20_000), 800, 1, random)
    assert arrivals.max() == 1
    assert arrivals.reshape(-1, 3).sum(axis=0).tolist() == pytest.approx([0, 200, 600], abs=40)


def test_no_place_gets_more_copies_than_the_sum_can_bear(random):
    state = state_of([0.99, -0.006], budget=200)
    Relocation(PAPER).grow(state, 200, random)
    assert np.bincount(components(state).means[:, 0].astype(int)).tolist() == [MAX_COPIES, MAX_COPIES]
    assert np.abs(components(state).opacities).min() == pytest.approx(DEAD_OPACITY)


def test_with_every_component_dead_nothing_moves(random):
    state = state_of([0.001] * 30, budget=60)
    before = state.tables.parameters.copy()
    Relocation(PAPER).relocate(state, random)
    Relocation(PAPER).grow(state, 60, random)
    assert state.count == 30
    np.testing.assert_array_equal(state.tables.parameters, before)


def test_churn_moves_the_live_components_that_matter_least(random):
    state = state_of([0.5] * 100)
    state.tables.second[rows(np.array([7, 40, 93]))] = 1e-6
    Relocation(replace(PAPER, churn=0.03)).relocate(state, random)
    places = components(state).means[:, 0].astype(int)
    assert np.flatnonzero(places != np.arange(100)).tolist() == [7, 40, 93]
    assert not {7, 40, 93} & set(places)


def test_focus_draws_targets_by_their_influence(random):
    state = state_of([0.5] * 2000, budget=6000)
    state.tables.second[rows(np.arange(1000))] = 81  # nine times the influence
    Relocation(replace(PAPER, focus=0.5)).grow(state, 6000, random)
    assert np.mean(components(state).means[2000:, 0] < 1000) == pytest.approx(0.75, abs=0.03)


def test_spread_copies_lie_along_the_longest_axis_and_keep_its_variance(random):
    together, apart = state_of([0.8], budget=2), state_of([0.8], budget=2)
    for state, spread in ((together, 0.0), (apart, 0.6)):
        state.tables.parameters[0, 3:10, 0] = [1, 0, 0, 1, 0, 0, 1]  # long in x, then turned to y
        Relocation(replace(PAPER, spread=spread)).grow(state, 2, random)
    length, model = components(together).scales[0, 0], components(apart)
    np.testing.assert_allclose(model.means, [[0, -0.6 * length, 0], [0, 0.6 * length, 0]], atol=1e-6)
    np.testing.assert_allclose(model.scales, components(together).scales * [0.8, 1, 1], rtol=1e-6)


def test_draws_are_uniform_and_differ_by_seed_step_and_turn():
    draw = Uniforms(np, 0, 1)
    draws = np.array([draw(9999), draw(9999), Uniforms(np, 1, 1)(9999), Uniforms(np, 0, 2)(9999)])
    np.testing.assert_array_equal(draws[0], Uniforms(np, 0, 1)(9999))
    assert np.abs(np.sort(draws) - np.linspace(0, 1, 9999)).max() < 0.02
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.04
