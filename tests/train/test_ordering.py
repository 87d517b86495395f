"""Reordering moves whole components, and brings neighbours together."""

import numpy as np
import pytest

from nsss.config import Config
from nsss.normalisation import Normalisation
from nsss.parameters import on_host
from nsss.stages.ordering import morton_order
from nsss.stages.table import rows
from nsss.train.preparing import state_of
from tests.scenes import random_model, tilted_camera


def test_neighbours_end_up_together_in_spite_of_a_far_point():
    points = np.random.default_rng(0).random((4096, 3))
    points[0] = 1e7
    order = morton_order(points, np)
    assert sorted(order) == list(range(4096))
    assert np.median(np.linalg.norm(np.diff(points[order], axis=0), axis=1)) < 0.1  # it was 0.66


def state_with_history(device, count=70):
    model = random_model(tilted_camera(), count)
    state = state_of(
        Config(device=device, components=100, preset="paper"), model, Normalisation((0, 0, 0), 1, 0.2)
    )
    for table in state.tables[1:]:
        history = np.zeros(table.shape, np.float32)
        history[rows(np.arange(count))] = np.random.default_rng(1).random((count, table.shape[1]))
        table[...] = state.xp.asarray(history)
    return state


@pytest.mark.parametrize("count", [1, 16, 37, 70, 96, 100])
def test_keeping_moves_every_table_alike_and_spare_rows_stay_zero(device, count):
    state, kept = state_with_history(device), np.random.default_rng(0).integers(0, 70, count)
    before = [on_host(table)[rows(np.arange(70))] for table in state.tables]
    state.keep(kept)
    assert state.count == count
    for old, table in zip(before, state.tables, strict=True):
        np.testing.assert_array_equal(on_host(table)[rows(np.arange(count))], old[kept])
        assert not on_host(table)[rows(np.arange(count, 112))].any()


def test_a_gpu_finds_the_order_that_the_cpu_does(cuda_device):
    xp, points = state_with_history(cuda_device).xp, np.random.default_rng(0).random((300, 3), np.float32)
    np.testing.assert_array_equal(on_host(morton_order(xp.asarray(points), xp)), morton_order(points, np))


@pytest.mark.parametrize("indices", [[], [0] * 101, [70], [-1], [False] * 70, [0.0]])
def test_what_cannot_be_kept_is_refused_before_anything_moves(indices):
    state = state_with_history("cpu")
    with pytest.raises((ValueError, IndexError)):
        state.keep(indices)
    assert state.whole and state.count == 70
