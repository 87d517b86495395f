"""Reordering moves whole components, and brings neighbours together."""

import numpy as np

from nsss.devices import open_backend
from nsss.parameters import on_host
from nsss.stages.table import rows
from nsss.train.normalising import NormalisedFrame
from nsss.train.ordering import morton_order, reorder
from nsss.train.state import first_state
from tests.scenes import random_model, tilted_camera


def test_neighbours_end_up_together_in_spite_of_a_far_point():
    points = np.random.default_rng(0).random((4096, 3))
    points[0] = 1e7
    order = morton_order(points)
    assert sorted(order) == list(range(4096))
    assert np.median(np.linalg.norm(np.diff(points[order], axis=0), axis=1)) < 0.1  # it was 0.66


def test_every_table_moves_alike_and_spare_rows_stay_zero(device):
    backend, model, count = open_backend(device), random_model(tilted_camera(), 70), 70
    state = first_state(backend, model, NormalisedFrame((0, 0, 0), 1, 0.2), 100)
    used, spare = rows(np.arange(count)), rows(np.arange(count, 112))
    for table in state.tables[1:]:
        history = np.zeros(table.shape, np.float32)
        history[used] = np.random.default_rng(1).random((count, table.shape[1]))
        table[...] = backend.xp.asarray(history)
    before = [on_host(table)[used] for table in state.tables]
    reorder(state, backend.xp)
    for old, table in zip(before, state.tables, strict=True):
        np.testing.assert_array_equal(on_host(table)[used], old[morton_order(model.means)])
        assert not on_host(table)[spare].any()
